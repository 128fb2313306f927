"""The results of the doctor's checks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from proctor.core.errors import FaultError, ProctorError

type Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    """The result of one check: its subject, how serious it is, and what to do."""

    subject: str
    level: Level
    """A study can run despite a warning."""
    text: str
    cure: str = ""
    """Empty where there is nothing to cure, or where the text is an error that ends with its cure."""

    def __str__(self) -> str:
        text = "\n".join(filter(None, [f"{self.level.upper():8} {self.subject}: {self.text}", self.cure]))
        return text.replace("\n", "\n" + " " * 9)


@dataclass(frozen=True)
class Checkup:
    """All the findings of one run of `proctor doctor`."""

    findings: tuple[Finding, ...]

    @property
    def healthy(self) -> bool:
        return all(finding.level != "problem" for finding in self.findings)


def errors_as_findings(subject: str, check: Iterable[Finding]) -> Iterator[Finding]:
    """Run a check, and turn any error into a finding, so that the other checks still run."""
    try:
        yield from check
    except (ProctorError, FaultError) as error:
        yield Finding(subject, "problem", str(error))
    except OSError as error:
        yield Finding(subject, "problem", f"{error}.", "Check the path, its permissions and the cables.")
