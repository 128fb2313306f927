"""The progress event that every command reports."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast


@dataclass(frozen=True)
class Progress:
    """How much of a command's work is done. It is always safe to show to a blind operator."""

    done: int
    total: int
    """0 while it is not known."""
    notice: str = ""
    """A sentence for the user, if there is something to say."""


type OnProgress = Callable[[Progress], None]
type OnCounts = Callable[[int, int], None]


def as_on_progress(callback: OnProgress | OnCounts) -> OnProgress:
    """Adapt a callback for the commands that were released calling it with `(done, total)`.

    Any callback that can take two arguments still gets them. One that cannot gets the `Progress`.
    """
    try:
        inspect.signature(callback).bind(0, 0)
    except TypeError:
        return cast(OnProgress, callback)
    except ValueError:  # Some built-in functions have no signature.
        pass
    return lambda progress: cast(OnCounts, callback)(progress.done, progress.total)
