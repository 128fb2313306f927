"""What can be wrong with an arm, in the same words for a run and for `proctor doctor`."""

from collections.abc import Iterable
from typing import NamedTuple

from proctor.core.errors import ProctorError


class Problem(NamedTuple):
    """Something that is wrong with an arm, and how to fix it."""

    cause: str
    cure: str

    def __str__(self) -> str:
        return f"{self.cause} {self.cure}"


def refuse(problems: Iterable[Problem]) -> None:
    if message := "\n".join(map(str, problems)):
        raise ProctorError(message)
