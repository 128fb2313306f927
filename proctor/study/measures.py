"""What a protocol measures besides success, and the maps that its routes are drawn on."""

from operator import not_
from typing import Literal, Self

from pydantic import Field, model_validator

from proctor.core.values import Frozen


class Metric(Frozen):
    """A number for each attempt, reported as a mean.

    Unless it is `computed`, attempts store it in `Recording.metrics` or `Verdict.metrics`.
    """

    id: str = Field(pattern=r"^[a-z0-9_.]+$")
    title: str
    kind: Literal["rate", "bounded", "unbounded"]
    """A rate's values are 0 or 1. A bounded metric's lie within `limits`."""
    limits: tuple[float, float] = (0, 1)
    signed: bool = True
    """False for an unbounded metric that is never negative, such as a length or a count."""
    unit: str = ""
    """`%` shows fractions as percentages, as every rate is shown."""
    better: Literal["higher", "lower", "neither"] = "higher"
    meaning: str = ""
    of: str = ""
    """The stored metric that it reads, or `success`, if that is not its own id."""
    unfinished_as_zero: bool = False
    """Every scheduled trial counts, and one with no result counts 0."""
    # These are stored only when set, so that a study without them stays in format version 1.
    computed: Literal["", "progress", "time_to_success", "stage"] = Field("", exclude_if=not_)
    """How it follows from the verdict. In `time_to_success`, a failure counts as the upper limit."""
    stage: int = Field(0, ge=0, exclude_if=not_)
    """A `stage` metric is 1 for an attempt that completed at least this many stages."""
    tasks: tuple[str, ...] = Field((), exclude_if=not_)
    """The tasks in which a `stage` metric has a value."""

    @property
    def worst(self) -> float | None:
        """The value of a trial that has no result and is counted as a failure.

        None if there is no worst value.
        """
        if self.unfinished_as_zero:
            return 0.0
        if self.kind == "unbounded" or self.better == "neither":
            return None
        return self.limits[self.better == "lower"]

    @property
    def falls_back_on_success(self) -> bool:
        """Whether a result that was imported without this metric counts 1 for a success and 0 for a failure.

        A score from 0 to 1 that counts every trial cannot leave such a result out.
        """
        is_a_score = self.kind != "unbounded" and self.limits == (0, 1) and self.better == "higher"
        return self.unfinished_as_zero and is_a_score

    @model_validator(mode="after")
    def _limits_are_usable(self) -> Self:
        low, high = self.limits
        if low >= high or (self.kind != "bounded" and self.limits != (0, 1)):
            raise ValueError("only a bounded metric has limits, and the lower comes first")
        if self.unfinished_as_zero and not low <= 0 <= high:
            raise ValueError("an unfinished trial cannot count 0 if that is outside the limits")
        if self.computed == "time_to_success" and self.kind != "bounded":
            raise ValueError("time to success is a bounded metric, from 0 to the time limit")
        return self


SUCCESS = Metric(id="success", title="Success", kind="rate")


class MetricChange(Frozen):
    """A difference within one attempt: the metric `first` minus the metric `second`."""

    id: str
    title: str
    first: str
    second: str


class Flag(Frozen):
    """A mark on an attempt, which the report counts.

    An attempt has it if its verdict lists `id` in `flags`, or if its metric `id` is not 0.
    """

    id: str
    title: str
    meaning: str


class Map(Frozen):
    """A map image with north at the top, and the positions of its edges in the frame of a `Pose2D`."""

    id: str
    """If there are several maps, a trial's `map` tag, or else its `scene` tag, holds the id of its map."""
    picture: str = Field(pattern=r"^[0-9a-f]+\.(png|jpeg)$")
    """The name of a `Picture` that the plan stores in the study."""
    west_m: float
    east_m: float
    south_m: float
    north_m: float

    @model_validator(mode="after")
    def _has_an_area(self) -> Self:
        if self.west_m >= self.east_m or self.south_m >= self.north_m:
            raise ValueError("west_m must be less than east_m, and south_m less than north_m")
        return self
