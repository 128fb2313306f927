"""A report's content, before it becomes a page, LaTeX or PDF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from proctor.scoring.analysis import Group
from proctor.scoring.policy_results import TrialResult
from proctor.study.measures import Metric
from proctor.study.trajectory import AgentTrajectory


@dataclass(frozen=True)
class LinkedTrials:
    """The attempts behind a number."""

    title: str
    groups: tuple[Group, ...]
    metrics: tuple[Metric, ...] = ()
    """The metrics whose values are listed with each attempt."""


@dataclass(frozen=True)
class TableCell:
    """One cell of a report's table."""

    text: str = ""
    details: tuple[str, ...] = ()
    """Smaller print, such as a count and an interval."""
    evidence: LinkedTrials | None = None
    rate: float | None = None
    """In a matrix, the rate that sets the cell's shade."""
    status: str = ""
    """In a matrix, the cell's status, such as `withheld`."""
    bar: tuple[float, float, float] | None = None
    """An interval to draw in the cell: its low end, its value and its high end, as shares of the width."""
    bold: bool = False


@dataclass(frozen=True)
class TableRow:
    """One row of a report's table."""

    cells: Sequence[TableCell]
    total: bool = False
    heading: str = ""
    """Consecutive rows with the same heading show it once."""


@dataclass(frozen=True)
class ReportTable:
    """A table, for the page and for LaTeX."""

    name: str
    """The name of its LaTeX file. A table without a name appears only on the page."""
    caption: str
    header: Sequence[str]
    rows: Sequence[TableRow]
    note: str = ""
    labels: int = 1
    """How many leading columns hold words rather than numbers."""
    folded: bool = False
    groups: Sequence[str] = ()
    """A heading above each column's title, or none at all. Neighbours with the same heading share it."""
    has_csv: bool = False
    """Whether it is also written as CSV, in the same layout."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each of `groups` with the number of columns that it covers."""
        return [(heading, len(list(columns))) for heading, columns in groupby(self.groups)]


@dataclass(frozen=True)
class Point:
    """A value and its interval, in a figure."""

    row: str
    series: int
    """The policy's index in the report, or -1 if the point is not about a single policy."""
    value: float
    low: float
    high: float
    evidence: LinkedTrials


@dataclass(frozen=True)
class IntervalFigure:
    """A figure of points with intervals, in one or more panels."""

    name: str
    caption: str
    panels: Sequence[tuple[str, Sequence[Point]]]
    rows: Mapping[str, bool]
    """The rows' labels from the top down, each with whether the row is a total."""
    policies: Sequence[str]
    differences: bool = False
    metrics: Sequence[Metric] = ()
    """Each panel's metric. If empty, every panel shows success on the same scale."""


@dataclass(frozen=True)
class RadarFigure:
    """A radar chart, with a spoke for each task and a ring for each policy. A point's row is its spoke."""

    name: str
    caption: str
    metric: Metric
    spokes: Sequence[str]
    points: Sequence[Point]
    policies: Sequence[str]
    chance: Sequence[float]
    """The chance level on every spoke, or empty."""


type TrendAxis = Literal["Training step", "Date", "Stage"]


@dataclass(frozen=True)
class TrendFigure:
    """A figure of lines through points with intervals, against training step, date or a task's stages."""

    name: str
    caption: str
    metric: Metric
    lines: Sequence[str]
    points: Sequence[tuple[float, Point]]
    """Each point after its training step, its date as an ordinal or its stage. Its series is its line."""
    axis: TrendAxis
    stages: Sequence[str] = ()
    """The labels along the axis of stages, from 0."""
    highlighted: Sequence[int] = ()
    """If any line is listed, only these have a name, a colour and intervals."""


@dataclass(frozen=True)
class HistoryFigure:
    """A figure of how a study that can stop early went: a line for each test or policy, family by family."""

    name: str
    caption: str
    lines: Sequence[tuple[str, Sequence[float | None]]]
    """Each line's label and its value after each family. Of many, the first few are named."""
    families: str
    """The word for them, in the plural."""
    metric: Metric | None = None
    """Of running means. None for the evidence of tests, which is drawn on a log scale."""
    threshold: float | None = None


@dataclass(frozen=True)
class Route:
    """One attempt's trajectory, to draw on a map."""

    series: int
    outcome: TrialResult
    trajectory: AgentTrajectory


@dataclass(frozen=True)
class RoutesFigure:
    """A figure of routes on maps."""

    name: str
    caption: str
    panels: Sequence[tuple[str, Sequence[Route]]]
    """The routes of a panel lie on the same map."""
    policies: Sequence[str]
    close_up: bool
    """If true, each panel is one trial with every policy. If false, it is one policy with many trials."""


@dataclass(frozen=True)
class ShareFigure:
    """A table of counts drawn as stacked bars: the columns after the label and the total are the parts."""

    table: ReportTable
    colours: Sequence[int]
    """Each part's index in the palette, so that a failure mode looks the same in every figure."""

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def caption(self) -> str:
        return f"{self.table.caption}, as shares of the failures."


@dataclass(frozen=True)
class MatrixFigure:
    """A task's concept matrix, with each policy's success in every cell."""

    name: str
    caption: str
    panels: Sequence[ReportTable]
    """One table per policy, captioned with its name."""


@dataclass(frozen=True)
class Conclusion:
    """One sentence of the report's conclusions, with its evidence."""

    text: str
    support: str = ""
    """The interval and the test behind it."""
    evidence: LinkedTrials | None = None


type Figure = (
    IntervalFigure | ShareFigure | MatrixFigure | RadarFigure | RoutesFigure | TrendFigure | HistoryFigure
)
type Block = str | ReportTable | Figure


@dataclass(frozen=True)
class Section:
    """A titled part of the report, made of paragraphs, tables and figures."""

    id: str
    title: str
    text: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    """The whole content of a report."""

    title: str
    subtitle: str
    badges: Sequence[str]
    introduction: str
    warnings: Sequence[str]
    """The protocol's own caveats."""
    findings: Sequence[Conclusion]
    """The first is shown above the ranking, and the rest below it."""
    ranking: ReportTable | None
    pick: ReportTable | None
    """Takes the ranking's place for a study that only picks a policy."""
    caveats: Sequence[str]
    sections: Sequence[Section]
