"""Merging and comparing nested settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_LONGEST_VALUE_SHOWN = 80
_MOST_DIFFERENCES_SHOWN = 12


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key. Anything else, lists included, is replaced whole."""
    result = dict(base)
    for key, value in changes.items():
        both_nest = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_nest else value
    return result


def differences(old: object, new: object, path: str = "") -> Iterator[str]:
    """A line, `key: old -> new`, for each setting that differs."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in dict.fromkeys([*old, *new]):
            yield from differences(old.get(key), new.get(key), f"{path}.{key}" if path else str(key))
    elif old != new:
        yield f"{path}: {_shortened(old)} -> {_shortened(new)}"


def listed(lines: Sequence[str]) -> str:
    """The first few differences, indented for a message."""
    more = len(lines) - _MOST_DIFFERENCES_SHOWN
    shown = [*lines[:_MOST_DIFFERENCES_SHOWN], *([f"and {more} more"] if more > 0 else [])]
    return "\n".join(f"  {line}" for line in shown)


def _shortened(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}..."
