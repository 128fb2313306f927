"""What the doctor has to say."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from proctor.core.errors import FaultError, ProctorError


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "problem"]
    """A study can run despite a warning."""
    text: str
    cure: str = ""
    """Empty where there is nothing to cure, or where the text is an error that ends with its cure."""


@dataclass(frozen=True)
class Checkup:
    findings: tuple[Finding, ...]

    @property
    def healthy(self) -> bool:
        return all(finding.level != "problem" for finding in self.findings)


def contained(subject: str, check: Iterable[Finding]) -> Iterator[Finding]:
    """A check that raises becomes a finding, so that it hides no other."""
    try:
        yield from check
    except (ProctorError, FaultError) as error:
        yield Finding(subject, "problem", str(error))
    except OSError as error:
        yield Finding(subject, "problem", f"{error}.", "Check the path, its permissions and the cables.")
