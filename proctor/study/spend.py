"""The tokens and money that attempts used."""

from dataclasses import dataclass
from typing import Self

from proctor.study.records import Recording


@dataclass(frozen=True)
class Spend:
    """The tokens and money used by one or more attempts."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None where no prices were given."""

    @classmethod
    def of(cls, recording: Recording | None, prefix: str = "") -> Self:
        """What one attempt used. The prefix `judge_` selects what its judge used."""
        metrics = recording.metrics if recording else {}
        tokens = (int(metrics.get(f"{prefix}{side}_tokens", 0)) for side in ("input", "output"))
        return cls(next(tokens), next(tokens), metrics.get(f"{prefix}cost"))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spend") -> "Spend":
        cost = None if self.cost is None and other.cost is None else (self.cost or 0) + (other.cost or 0)
        return Spend(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens, cost)
