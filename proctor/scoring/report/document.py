"""A report's content, before it becomes a page, LaTeX or PDF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from proctor.scoring.analysis import Group
from proctor.scoring.policy_results import TrialResult
from proctor.study.measures import Metric
from proctor.study.trajectory import AgentTrajectory


@dataclass(frozen=True)
class Evidence:
    """The attempts behind a number."""

    title: str
    groups: tuple[Group, ...]
    metrics: tuple[Metric, ...] = ()
    """Those whose values are listed with each attempt."""


@dataclass(frozen=True)
class TableCell:
    text: str = ""
    details: tuple[str, ...] = ()
    """Smaller print, such as a count and an interval."""
    evidence: Evidence | None = None
    rate: float | None = None
    """Shades the cell, in a matrix."""
    status: str = ""
    """Of a matrix's cell."""


@dataclass(frozen=True)
class TableRow:
    cells: Sequence[TableCell]
    total: bool = False
    heading: str = ""
    """Rows that follow one another under the same heading show it once."""


@dataclass(frozen=True)
class ReportTable:
    name: str
    """Of its LaTeX file. A table without one is for the page alone."""
    caption: str
    header: Sequence[str]
    rows: Sequence[TableRow]
    note: str = ""
    labels: int = 1
    """How many leading columns hold words rather than numbers."""
    folded: bool = False


@dataclass(frozen=True)
class Point:
    row: str
    series: int
    """Which policy, by its place in the report. -1 is no single policy."""
    value: float
    low: float
    high: float
    evidence: Evidence


@dataclass(frozen=True)
class IntervalFigure:
    name: str
    caption: str
    panels: Sequence[tuple[str, Sequence[Point]]]
    rows: Mapping[str, bool]
    """Their labels from the top down, each with whether it is a total."""
    policies: Sequence[str]
    differences: bool = False
    metrics: Sequence[Metric] = ()
    """Each panel's own. With none, all show success on one scale."""


@dataclass(frozen=True)
class RadarFigure:
    """A spoke for each task, and a ring of points for each policy. A point's row is its spoke."""

    name: str
    caption: str
    metric: Metric
    spokes: Sequence[str]
    points: Sequence[Point]
    policies: Sequence[str]
    chance: Sequence[float]
    """For every spoke, or empty."""


@dataclass(frozen=True)
class Route:
    series: int
    outcome: TrialResult
    trajectory: AgentTrajectory


@dataclass(frozen=True)
class RoutesFigure:
    name: str
    caption: str
    panels: Sequence[tuple[str, Sequence[Route]]]
    """The routes of a panel lie on the same map."""
    policies: Sequence[str]
    close_up: bool
    """Each panel is one trial with every policy. Otherwise it is one policy with many trials."""


@dataclass(frozen=True)
class ShareFigure:
    """A table of counts drawn as stacked bars: the columns after the label and the total are the parts."""

    table: ReportTable
    colours: Sequence[int]
    """Each part's place in the palette, so that a failure mode looks the same in every figure."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def caption(self) -> str:
        return f"{self.table.caption}, as shares of the failures."


@dataclass(frozen=True)
class MatrixFigure:
    name: str
    caption: str
    panels: Sequence[ReportTable]
    """One per policy, captioned with its name."""


@dataclass(frozen=True)
class Conclusion:
    text: str
    support: str = ""
    """The interval and the test behind it."""
    evidence: Evidence | None = None


type Figure = IntervalFigure | ShareFigure | MatrixFigure | RadarFigure | RoutesFigure
type Block = str | ReportTable | Figure


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    text: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    badges: Sequence[str]
    introduction: str
    warnings: Sequence[str]
    """The protocol's own caveats."""
    findings: Sequence[Conclusion]
    caveats: Sequence[str]
    sections: Sequence[Section]
