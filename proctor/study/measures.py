"""What a protocol measures beside success, and the maps that its routes lie on."""

from typing import Literal, Self

from pydantic import Field, model_validator

from proctor.core.values import Frozen


class Metric(Frozen):
    """A number that attempts store in `Recording.metrics` or `Verdict.metrics`, reported as a mean."""

    id: str = Field(pattern=r"^[a-z0-9_.]+$")
    title: str
    kind: Literal["rate", "bounded", "unbounded"]
    """A rate's values are 0 or 1. A bounded metric's lie within `limits`."""
    limits: tuple[float, float] = (0, 1)
    signed: bool = True
    """If not, an unbounded metric is never negative, as a length or a count is not."""
    unit: str = ""
    """`%` shows fractions as percentages, as every rate is shown."""
    better: Literal["higher", "lower", "neither"] = "higher"
    meaning: str = ""
    of: str = ""
    """The stored metric that it reads, or `success`, if that is not its own id."""
    unfinished_as_zero: bool = False
    """Every scheduled trial counts, and one with no result counts 0."""

    @property
    def worst(self) -> float | None:
        """What a trial counts as when it is failed for having no result."""
        if self.unfinished_as_zero:
            return 0.0
        if self.kind == "unbounded" or self.better == "neither":
            return None
        return self.limits[self.better == "lower"]

    @model_validator(mode="after")
    def _limits_are_usable(self) -> Self:
        low, high = self.limits
        if low >= high or (self.kind != "bounded" and self.limits != (0, 1)):
            raise ValueError("only a bounded metric has limits, and the lower comes first")
        if self.unfinished_as_zero and not low <= 0 <= high:
            raise ValueError("an unfinished trial cannot count 0 if that is outside the limits")
        return self


SUCCESS = Metric(id="success", title="Success", kind="rate")


class MetricChange(Frozen):
    """Within one attempt: the metric `first`, minus the metric `second`."""

    id: str
    title: str
    first: str
    second: str


class Flag(Frozen):
    """An attempt carries it if its verdict lists `id` in `flags`, or if its metric `id` is not 0."""

    id: str
    title: str
    meaning: str


class Map(Frozen):
    """A picture with north at the top, and where its edges lie in the frame of a `Place`."""

    id: str
    """With several maps, a trial's tag `map` names its own."""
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
