"""A question as the plan stores it: words and poses, from which its pictures are drawn when it is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Annotated, Literal

from proctor.core.navigation import Pose2D
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen


class Mark(Frozen):
    """A spot on the ground. On a map, one with a heading is an arrow."""

    place: Pose2D
    label: str = ""


class Figure(Frozen):
    kind: Literal["view", "map"] = "view"
    place: Pose2D
    """Where a view is seen from, or a map's middle."""
    side_m: float = 0
    """Of a map."""
    obstacles: bool = False
    """The map shades where one cannot walk."""
    marks: tuple[Mark, ...] = ()


class Question(Frozen):
    format_version: Annotated[int, up_to(1, "A question in this study")] = 1
    text: str
    figures: tuple[tuple[str, Figure], ...]
    """With their names, in the order shown."""
    options: tuple[str, ...]
    answer: str
    """The right option's letter."""

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_uppercase, self.options, strict=False))

    @property
    def listed_options(self) -> str:
        return "\n".join(f"{letter}. {option}" for letter, option in self.lettered.items())


def marked_view(place: Pose2D, *spots: Pose2D) -> dict[str, Figure]:
    return {"view": Figure(place=place, marks=tuple(Mark(place=spot) for spot in spots))}


def frames(places: Sequence[Pose2D]) -> dict[str, Figure]:
    return {f"frame-{number}": Figure(place=place) for number, place in enumerate(places, 1)}


def caption(name: str) -> str:
    """`picture-a` is "Picture A"."""
    first, *rest = name.split("-")
    return " ".join([first.title(), *map(str.upper, rest)])


@dataclass(frozen=True)
class Version:
    """An option, with the words and figures that would make it the right one.

    A template makes a version for every option, and never learns which will be asked. So nothing about the
    options, in words or in pictures, can tell the right one from the rest.
    """

    option: str | Figure | Pose2D
    """A place becomes a lettered mark on the last figure."""
    text: str
    figures: Mapping[str, Figure]


def assemble(versions: Sequence[Version], right: int) -> Question:
    """The options are listed in the order of the versions."""
    figures, options = dict(versions[right].figures), []
    last = list(figures)[-1]
    for letter, version in zip(ascii_uppercase, versions, strict=False):
        match version.option:
            case Figure() as figure:
                figures[f"picture-{letter.lower()}"] = figure
                options.append(f"Picture {letter}")
            case Pose2D() as place:
                marks = (*figures[last].marks, Mark(place=place, label=letter))
                figures[last] = figures[last].model_copy(update={"marks": marks})
                options.append(f"{'Marker' if place.heading_deg is None else 'Arrow'} {letter}")
            case words:
                options.append(words)
    return Question(
        text=versions[right].text,
        figures=tuple(figures.items()),
        options=tuple(options),
        answer=ascii_uppercase[right],
    )
