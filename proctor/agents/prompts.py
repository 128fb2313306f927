"""A model's prompt and the length of its history: the protocol's defaults, overridden by the policy."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from proctor.core import limits
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_bytes, read_yaml
from proctor.core.values import Frozen, parse

OWN_PROMPT = "Proctor's own"
PROMPT_KEYS = frozenset({"prompt", "prompt_file", "prompt_source", "history"})


class PromptConfig(Frozen):
    """The texts of a model's prompt, and how much history is sent with each request."""

    prompt: dict[str, str]
    """The parts of the prompt, by name. A policy that gives a single text replaces the first part."""
    history: NonNegativeInt = 0
    """How many earlier steps go with each request."""


class _PromptSettings(Frozen):
    prompt: str | dict[str, str] | None = None
    prompt_file: Path | None = None
    prompt_source: str = ""
    history: NonNegativeInt | None = None


def frozen_prompt_config(settings: Mapping[str, Any], defaults: PromptConfig) -> dict[str, Any]:
    """The prompt settings to store. Every text is in full, so no file or later default can change it."""
    written = parse(
        _PromptSettings, {key: settings[key] for key in PROMPT_KEYS & settings.keys()}, "its YAML"
    )
    if written.prompt is not None and written.prompt_file:
        raise ProctorError("It has both `prompt` and `prompt_file`. Keep one.")
    given = _read(written.prompt_file) if written.prompt_file else written.prompt
    parts = {next(iter(defaults.prompt)): given} if isinstance(given, str) else given or {}
    for name, text in parts.items():
        if name not in defaults.prompt:
            raise unknown("part of the prompt", name, defaults.prompt)
        if not text.strip() and defaults.prompt[name].strip():
            raise ProctorError(f"The `{name}` part of its prompt is empty. Write it, or leave it out.")
    return {
        "prompt": defaults.prompt | parts,
        "prompt_source": written.prompt_source or _source(parts, written.prompt_file, defaults),
        "history": defaults.history if written.history is None else written.history,
    }


def _read(path: Path) -> str | dict[str, str]:
    """Reads a text file, a YAML file of named parts, or a folder with a file for each part."""
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in (".txt", ".md")]
        if not files:
            raise ProctorError(f"{path} holds no prompt. Put each part in a file called PART.txt.")
        return {file.stem.lower(): _text(file) for file in files}
    if path.suffix.lower() in (".yaml", ".yml"):
        return parse(_PromptSettings, {"prompt": read_yaml(path) or ""}, str(path)).prompt or ""
    return _text(path)


def _text(path: Path) -> str:
    try:
        text = read_bytes(path, limits.PROMPT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ProctorError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", text).strip()


def _source(parts: Mapping[str, str], file: Path | None, defaults: PromptConfig) -> str:
    if not parts:
        return OWN_PROMPT
    digest = hashlib.sha256("\0".join(text for _, text in sorted(parts.items())).encode()).hexdigest()
    # A part that is only a placeholder has none of Proctor's words.
    kept = [
        name
        for name, text in defaults.prompt.items()
        if not (name in parts or re.fullmatch(r"\{\w+\}", text))
    ]
    rest = f", with {OWN_PROMPT} for {', '.join(kept)}" if kept else ""
    return f"{file.name if file else 'written in its YAML'} (sha256 {digest[:12]}){rest}"
