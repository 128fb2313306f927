"""Notices a reply that does not answer what was asked: the prompt was cut, or another model answered."""

import logging
import re
import threading
from collections import Counter

from PIL import Image

from proctor.core.chat import Prompt, Reply

type _Sizes = frozenset[tuple[tuple[int, int], int]]
"""Each size of picture in a prompt, with how many there are."""

_SMALLEST_CONTEXT_TOKENS = 256
"""A server that reports fewer tokens than this is not counting them, since no context is so short."""
_BYTES_PER_TOKEN, _TEMPLATE_TOKENS, _MARGIN = 3, 30, 0.9
_MOST_SIZES_KEPT = 64
_VERSION = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|\d\d-\d\d(\d\d)?)$")


class CutPromptDetector:
    """Tells from the tokens that a server counted whether it dropped part of a prompt, as Ollama does.

    The tokenizer is unknown, so the count is compared with a lower bound. Every word is at least one token,
    and pictures cost at least what they cost in earlier prompts. A small cut can go unnoticed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._picture_tokens: dict[_Sizes, float] = {}

    def was_cut(self, prompt: Prompt, counted_tokens: int) -> bool:
        try:
            text, sizes = prompt.text, Counter(picture.image().size for picture in prompt.pictures)
        except (OSError, Image.DecompressionBombError):  # A damaged picture must not void the attempt.
            return False
        with self._lock:
            for_pictures = [
                tokens * min(sizes[size] / count for size, count in earlier)
                for earlier, tokens in self._picture_tokens.items()
            ]
            least = len(text.split()) + max([0, *for_pictures])
            if _SMALLEST_CONTEXT_TOKENS <= counted_tokens < _MARGIN * least:
                return True
            if sizes and len(self._picture_tokens) < _MOST_SIZES_KEPT:
                for_text = len(text.encode(errors="replace")) / _BYTES_PER_TOKEN + _TEMPLATE_TOKENS
                self._picture_tokens.setdefault(frozenset(sizes.items()), counted_tokens - for_text)
        return False


def is_same_model(asked: str, answered: str) -> bool:
    """Whether two names are of one model. A name without a date stands for any of its dated versions."""
    asked, answered = _plain_name(asked), _plain_name(answered)
    return answered in (asked, "") or _VERSION.sub("", answered) == asked.removesuffix("-0")


def _plain_name(name: str) -> str:
    """Without the owner or folder before it, or the default tag of Ollama or of the Hub after it."""
    return re.sub(r":latest$|@main$", "", name.casefold().rstrip("/").rpartition("/")[2])


class ReplyChecker:
    """Marks one model's replies that are suspect, and warns once of each kind. Threads may share it."""

    def __init__(self, model: str, *, is_alias: bool, may_cut: bool) -> None:
        """An alias, such as an Azure deployment, does not name its model, so the first reply does."""
        self._model, self._expected = model, "" if is_alias else model
        self._detector = CutPromptDetector() if may_cut else None
        self._warned: set[str] = set()

    def checked(self, prompt: Prompt, reply: Reply) -> Reply:
        self._expected = self._expected or reply.model
        other = not is_same_model(self._expected, reply.model)
        cut = bool(self._detector and self._detector.was_cut(prompt, reply.input_tokens))
        if other:
            self._warn(f"{reply.model[:100]!r} answered in place of {self._expected[:100]!r}.")
        if cut:
            self._warn(f"The server of {self._model} seems to cut long prompts. Give it a longer context.")
        return reply.model_copy(update={"from_other_model": other, "prompt_was_cut": cut})

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logging.getLogger(__name__).warning(text)
