"""What a command reports as it goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Safe to show to a blind operator."""

    done: int
    total: int
    notice: str = ""
