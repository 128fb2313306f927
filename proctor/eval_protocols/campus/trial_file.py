"""What a user's file of cases and one of questions have in common. Both are in the format of an export."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.utils.files import read_bytes, typed_path
from proctor.core.utils.json_lines import read_json_lines
from proctor.core.utils.spreadsheets import spelling_key
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen
from proctor.eval_protocols.campus.scene_settings import SceneSettings, StudyScene
from proctor.scoring.importing.aliases import UserNames
from proctor.scoring.importing.messages import ImportMessages
from proctor.sim.splat.walking.site import Site

_EXPORTED_FILE = "trials.jsonl"
_LONGEST_NAME = 60
_BEYOND_ANY_SCENE_M = 1e6
_FILE_HELP = "Nothing was planned. Put this right and plan again:"


def _fit_for_a_file(name: str) -> str:
    """An export makes a folder of each trial's id, and a file of each picture's name."""
    if name and not (name[0].isalnum() and all(c.isalnum() or c in "_-+. " for c in name)):
        raise ValueError("begin it with a letter or a digit, and use no sign but _ - + and a full stop")
    if len(name.encode()) > 3 * _LONGEST_NAME:
        raise ValueError(f"keep it to {_LONGEST_NAME} characters")
    return name


type FileName = Annotated[str, AfterValidator(_fit_for_a_file)]


class TrialLine(Frozen):
    """The fields that every line may have."""

    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True, str_strip_whitespace=True)
    other_protocol: ClassVar[str]
    """The campus protocol whose lines these are not."""
    derived: ClassVar[tuple[str, ...]] = ()
    """Fields that an export writes, and that are worked out again when it is read."""

    format_version: Annotated[int, up_to(1, "The line")] = 1
    protocol: str = ""
    trial: FileName = Field("", validation_alias=AliasChoices("trial", "trial_id", "id"))
    task: str = ""
    condition: str = ""
    family: str = ""
    scene: str = ""
    scene_fingerprint: str = ""


class FileSummary(Frozen):
    """What a study must know about its file once that is gone. The trials themselves are in the plan."""

    fingerprint: str
    trials: int
    conditions: tuple[str, ...] = ()
    uses_a_scene: bool = True
    characters: int = 0
    """Of the longest instruction or question."""
    pictures_px: tuple[tuple[int, int], ...] = ()
    """The sizes of the pictures of the question that has most."""


class FileSettings(SceneSettings):
    """The settings of a protocol whose trials may come from a file."""

    file: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """As it was typed, so that the same command resumes a copy of the study."""
    file_summary: FileSummary | None = None
    """Filled in when the plan is frozen."""

    def notes_on_its_file(self) -> list[str]:
        if not (self.file and self.file_summary and (path := _located(self.file)).is_file()):
            return []
        if _fingerprint(path) == self.file_summary.fingerprint:
            return []
        return [
            f"{path} has changed since the study was planned. The study keeps the trials that it froze. To "
            "use the new ones, start another study, or give --replan if this one has no attempts."
        ]


@dataclass(frozen=True)
class TrialFile[Line: TrialLine]:
    """A file's lines, each with the place to name in a message. Every line has an id."""

    path: Path
    fingerprint: str
    lines: Sequence[tuple[str, Line]]
    notes: Sequence[str]

    @property
    def methods(self) -> dict[str, str]:
        return {"Trials": f"From {self.path.name} ({self.fingerprint[:19]})"}


def read_trial_file[Line: TrialLine](setting: str, model: type[Line], noun: str) -> TrialFile[Line]:
    """Reads a file, or an export's folder. A line with no id gets `noun` and its number."""
    path, messages = _located(setting), ImportMessages()
    if not (objects := read_json_lines(path)):
        raise ProctorError(f"{path} is empty. Write a JSON object for each {noun}.")
    if len(objects) > limits.MOST_PLANNED:
        raise ProctorError(
            f"{path} has over {limits.MOST_PLANNED:,} {noun}s, the limit for a study. Split it."
        )
    lines, ids, first_at = [], UserNames(()), dict[str, int]()
    for number, (at, fields) in enumerate(objects):
        with messages.at(where := f"{path}, line {at}"):
            line = _parsed(model, fields)
            line = line.model_copy(update={"trial": line.trial or f"{noun}-{number:04d}"})
            if (earlier := ids.canonical(line.trial)) in first_at:
                raise ProctorError(f"Line {first_at[earlier]} has the id {earlier!r} too. Give each its own.")
            first_at[earlier] = at
            lines.append((where, line))
    stop_at_problems(messages)
    known = {*model.model_fields, *model.derived}
    for field in model.model_fields.values():
        known.update(_spellings(field))
    unread = dict.fromkeys(key for _, fields in objects for key in fields if key not in known)
    notes = [f"Fields of {path.name} that are not read: {', '.join(unread)}."] if unread else []
    return TrialFile(path, _fingerprint(path), lines, notes)


def stop_at_problems(messages: ImportMessages) -> None:
    messages.stop_at_problems(_FILE_HELP)


def scene_of(line: TrialLine, scenes: Sequence[StudyScene], otherwise: str = "") -> str:
    """The name of the study's scene that a line is in. `otherwise` is one more cure."""
    names = ", ".join(scene.name for scene in scenes)
    if line.scene_fingerprint:
        for scene in scenes:
            if scene.fingerprint == line.scene_fingerprint:
                return scene.name
        raise ProctorError(
            f"Its poses were exported from another scene ({line.scene or 'unnamed'}) than the study's "
            f"({names}). Give that scene as protocol.scene{otherwise}. If it was only prepared again, and "
            "the poses still hold, remove `scene_fingerprint`."
        )
    if not line.scene and len(scenes) == 1:
        return scenes[0].name
    for scene in scenes:
        if spelling_key(line.scene.removesuffix(".scene")) == spelling_key(scene.name):
            return scene.name
    if not line.scene:
        raise ProctorError(f"It names no scene. Add `scene`, with one of: {names}.")
    raise ProctorError(
        f"Its scene is {line.scene!r}, and the study has {names}. Correct it, or give it as protocol.scene."
    )


def check_pose(site: Site, place: Pose2D, what: str) -> None:
    """Refuses a pose that has no heading, or at which the agent could not stand."""
    if place.heading_deg is None:
        raise ProctorError(f"{what} has no `heading_deg`. Give it anticlockwise from east.")
    if max(abs(place.x_m), abs(place.y_m), abs(place.heading_deg)) > _BEYOND_ANY_SCENE_M:
        raise ProctorError(f"{what} has a number over a million. Give metres and degrees.")
    if not site.area.holds(place):
        nearest, away_m = nearest_walkable(site, place)
        raise ProctorError(
            f"{what}, at x {place.x_m:g} and y {place.y_m:g}, is outside the walkable area. The nearest "
            f"walkable place is {away_m:.1f} m away, at x {nearest.x_m:.2f} and y {nearest.y_m:.2f}."
        )


def nearest_walkable(site: Site, place: Pose2D) -> tuple[Pose2D, float]:
    """The centre of the nearest walkable cell, and the distance to it."""
    ground = site.scene.ground
    cells_m = (np.argwhere(ground.walkable)[:, ::-1] + 0.5) * ground.grid.cell_m + ground.grid.corner_m
    away_m = np.hypot(*(cells_m - (place.x_m, place.y_m)).T)
    x_m, y_m = cells_m[away_m.argmin()].tolist()
    return Pose2D(x_m=x_m, y_m=y_m), float(away_m.min())


def _located(setting: str) -> Path:
    path = typed_path(setting)
    return path / _EXPORTED_FILE if path.is_dir() else path


def _fingerprint(path: Path) -> str:
    return f"sha256:{hashlib.sha256(read_bytes(path, limits.JSON_BYTES)).hexdigest()}"


def _spellings(field: FieldInfo) -> list[str]:
    return list(map(str, getattr(field.validation_alias, "choices", ())))


def _parsed[Line: TrialLine](model: type[Line], fields: dict[str, Any]) -> Line:
    if str(fields.get("protocol")).startswith(model.other_protocol):
        raise ProctorError(f"It was exported from {fields['protocol']}. Give protocol={fields['protocol']}.")
    for name, field in model.model_fields.items():
        given = [key for key in _spellings(field) if key in fields]
        if name != "trial" and any(fields[key] != fields[given[0]] for key in given):
            raise ProctorError(f"It has both `{given[0]}` and `{given[1]}`, and only one is read. Keep one.")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise ProctorError(" ".join(_problems(error))) from None


def _problems(error: ValidationError) -> Iterator[str]:
    for problem in error.errors():
        field, given = ".".join(map(str, problem["loc"])), problem["input"]
        if problem["type"] == "missing":
            yield f"It has no `{field}`."
        else:
            shown = f" is {str(given)[:60]!r}" if isinstance(given, str | int | float) else ""
            yield f"`{field}`{shown}: {problem['msg'].removeprefix('Value error, ')}."
