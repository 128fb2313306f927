"""A question as the plan stores it: text and poses. Its pictures are rendered when it is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import not_
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import Field

from proctor.core.navigation import Pose2D
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen


class Marker(Frozen):
    """A marked spot on the ground. On a map, a marker with a heading is drawn as an arrow."""

    place: Pose2D
    label: str = ""


class Figure(Frozen):
    """One picture of a question, described by poses: a camera view or a map, with its markers."""

    kind: Literal["view", "map"] = "view"
    place: Pose2D
    """The camera pose of a view, or the centre of a map."""
    side_m: float = 0
    """The side length of a map."""
    obstacles: bool = False
    """Whether a map shades the ground that is not walkable."""
    marks: tuple[Marker, ...] = ()


class Question(Frozen):
    """A multiple-choice question, with its figures and its answer."""

    format_version: Annotated[int, up_to(1, "A question in this study")] = 1
    text: str
    figures: tuple[tuple[str, Figure], ...]
    """Each figure with its name, in the order shown."""
    options: tuple[str, ...]
    answer: str
    """The right option's letter."""
    # Only a question from a user's file has these, and they are stored only when set.
    captions: tuple[tuple[str, str], ...] = Field((), exclude_if=not_)
    """A picture's name, and the words that go before it in place of the usual ones."""
    preamble: str = Field("", exclude_if=not_)
    """What is said of plain images before the question, as a camera's details are of rendered views."""
    images_px: tuple[tuple[int, int], ...] = Field((), exclude_if=not_)
    """The size of each plain image. The images themselves are the trial's `pictures`."""

    def caption_of(self, name: str) -> str:
        return dict(self.captions).get(name) or caption(name)

    @property
    def lettered(self) -> dict[str, str]:
        return dict(zip(ascii_uppercase, self.options, strict=False))

    @property
    def listed_options(self) -> str:
        return "\n".join(f"{letter}. {option}" for letter, option in self.lettered.items())


def frames(places: Sequence[Pose2D]) -> dict[str, Figure]:
    return {f"frame-{number}": Figure(place=place) for number, place in enumerate(places, 1)}


def caption(name: str) -> str:
    """`picture-a` is "Picture A"."""
    first, *rest = name.split("-")
    return " ".join([first.title(), *(word.upper() if len(word) == 1 else word for word in rest)])


@dataclass(frozen=True)
class QuestionVariant:
    """One option, with the text and figures that would make it the correct answer.

    A template makes a variant for every option, and never knows which will be asked. So nothing in the
    options' words or pictures can reveal the correct one.
    """

    option: str | Figure | Pose2D
    """A pose becomes a lettered marker on the last figure."""
    text: str
    figures: Mapping[str, Figure]


def assemble(variants: Sequence[QuestionVariant], right: int) -> Question:
    """The question whose answer is variant `right`. Its options are in the order of the variants."""
    figures, options = dict(variants[right].figures), []
    last = list(figures)[-1]
    for letter, variant in zip(ascii_uppercase, variants, strict=False):
        match variant.option:
            case Figure() as figure:
                figures[f"picture-{letter.lower()}"] = figure
                options.append(f"Picture {letter}")
            case Pose2D() as place:
                marks = (*figures[last].marks, Marker(place=place, label=letter))
                figures[last] = figures[last].model_copy(update={"marks": marks})
                options.append(f"{'Marker' if place.heading_deg is None else 'Arrow'} {letter}")
            case words:
                options.append(words)
    return Question(
        text=variants[right].text,
        figures=tuple(figures.items()),
        options=tuple(options),
        answer=ascii_uppercase[right],
    )
