"""Finds the design's objects in a prompt, by their names, parts of their names and everyday synonyms."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from proctor.core.tabletop import Item

type Mention = frozenset[str]
"""The names of all the objects that a phrase could mean."""

MARK = "@"
_SYNONYMS = {
    r"(?:aero|air)?planes?": "airplane",
    r"mugs?": "cup",
    r"cubes?": "block",
    r"spice (?:jar|bottle|pot|shaker)s?": "spice container",
    r"(?:coca cola|coke)(?: soda)?(?: cans?)?": "coke can",
    r"pepsi(?: soda)?(?: cans?)?": "pepsi can",
    r"(?:drinks?|pop) can": "soda can",
    r"yellow and white|white and yellow": "yellow white",
    r"stripy|stripey": "striped",
    r"cup with (?:the )?stripes": "striped cup",
    r"upsidedown": "upside down",
    r"right(?= (?:behind|in front|between)\b)": "",
    r"with no|without (?:any|the|a)": "without",
    r"with (?:the|a)": "with",
    r"please|(?:can|could|would) you": "",
}
_QUALIFIERS = (" with ", " without ", " of ", " for ")


def plain(text: str) -> str:
    """Lower-case words between single spaces."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    folded = re.sub(r"['\N{RIGHT SINGLE QUOTATION MARK}]s\b", "", folded)
    return " ".join(re.findall(r"[^\W_]+", folded))


class ObjectNames:
    """Finds the phrases in a prompt that name the design's objects."""

    def __init__(self, items: Iterable[Item]) -> None:
        items = list(items)
        own = " ".join(plain(f"{item.name} {item.category}") for item in items)
        # A lab that has both a mug and a cup does not mean them as synonyms.
        self._synonyms = {
            other: usual
            for other, usual in _SYNONYMS.items()
            if all(found == usual for found in re.findall(rf"\b(?:{other})\b", own))
        }
        self._exact: dict[frozenset[str], set[str]] = {}
        self._partial: list[tuple[set[str], set[str], str]] = []
        for item in items:
            phrases = [self._words(item.name), self._words(item.category)]
            for words in phrases:
                self._exact.setdefault(_stems(words), set()).add(item.name)
            heads = _stems(word for words in phrases for word in _heads(words))
            self._partial.append(({*_stems(phrases[0]), *_stems(phrases[1])}, set(heads), item.name))
        self._longest = max((len(words) for words, _, _ in self._partial), default=0)

    def find(self, prompt: str) -> tuple[str, list[Mention]]:
        """The prompt in plain words with a `MARK` for each mention, and what each could mean."""
        words, marked, mentions = self._words(prompt), [], []
        start = 0
        while start < len(words):
            for stop in range(min(start + self._longest, len(words)), start, -1):
                if meant := self._meant(words[start:stop]):
                    marked.append(MARK)
                    mentions.append(meant)
                    start = stop
                    break
            else:
                marked.append(words[start])
                start += 1
        return " ".join(marked), mentions

    def _meant(self, words: Sequence[str]) -> Mention:
        """The objects that these words could mean.

        The "white cup" is not the "yellow-white striped cup", though "the striped cup" is.
        """
        stems = _stems(words)
        if len(stems) < len(words):
            return frozenset()
        partly = (name for known, heads, name in self._partial if stems <= known and stems & heads)
        return frozenset(self._exact.get(stems) or partly)

    def _words(self, text: str) -> list[str]:
        text = plain(text)
        for other, usual in self._synonyms.items():
            text = re.sub(rf"\b(?:{other})\b", usual, text)
        return text.split()


def _stems(words: Iterable[str]) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in words)


def _heads(words: Sequence[str]) -> list[str]:
    """The noun that a mention must have. An "airplane toy" is as often just an airplane."""
    nouns = re.split("|".join(_QUALIFIERS), " ".join(words))[0].split()
    return nouns[-2:] if nouns[-1:] == ["toy"] else nouns[-1:]
