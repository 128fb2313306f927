"""Choosing one sample of each stream, so that together they show one instant."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Sample[Value]:
    value: Value
    stamp_ns: int
    captured_ns: int
    """On this machine's monotonic clock."""


def nearest[Value](samples: Sequence[Sample[Value]], instant_ns: int, oldest_ns: int) -> Sample[Value]:
    """Nothing from before `oldest_ns`, if there is a choice: one frozen stream must not age the others."""
    recent = [sample for sample in samples if sample.captured_ns >= oldest_ns] or samples[-1:]
    return min(recent, key=lambda sample: abs(sample.captured_ns - instant_ns))
