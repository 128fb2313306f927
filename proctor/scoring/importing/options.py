"""What the user says about an import's files, and what those files show about a new study."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ImportOptions:
    """The options for sheets of a lab's own tasks. `proctor.import_results` explains each."""

    stages: tuple[str, ...] = ()
    success: str = ""
    matched: bool | None = None
    time_limit_s: float | None = None
    columns: tuple[tuple[str, str], ...] = ()
    """Pairs of a field and the header of a column that holds it."""


@dataclass
class SheetContents:
    """What a lab's sheets hold, which decides the report of the study that they create."""

    tasks: dict[str, str] = field(default_factory=dict)
    """Each task's title, by its id. `conditions` and `failure_modes` have the same form."""
    conditions: dict[str, str] = field(default_factory=dict)
    failure_modes: dict[str, str] = field(default_factory=dict)
    """Those that the general codebook lacks."""
    partial_scores: bool = False
    durations: bool = False
    names_scenes: bool = False
