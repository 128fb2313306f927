"""Reads a user's file of questions. Each has poses to render from a scene, or plain images."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated

from PIL import ExifTags, Image, ImageOps
from pydantic import AliasChoices, BeforeValidator, Field, StringConstraints

from proctor.core import limits
from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_bytes
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.core.utils.words import counted
from proctor.eval_protocols.campus.qa.drawing import size
from proctor.eval_protocols.campus.qa.questions import Figure, Question, caption
from proctor.eval_protocols.campus.qa.runner import camera_details, wording
from proctor.eval_protocols.campus.scene_settings import SCENE_TAG, SceneSettings, SceneViewers
from proctor.eval_protocols.campus.trial_file import (
    FileName,
    FileSummary,
    TrialLine,
    check_pose,
    nearest_walkable,
    read_trial_file,
    scene_of,
    stop_at_problems,
)
from proctor.scoring.importing.messages import ImportMessages
from proctor.sim.splat.walking.viewing import Optics, Viewer
from proctor.study.records import Trial
from proctor.study.report_spec import ALL_TASKS, EACH_TASK, MEAN_OF_TASKS
from proctor.study.vocabulary import Term

CONDITION = "question"
_MOST_PICTURES, _WIDEST_MAP_M = 100, 10_000
_LONGEST_PATH_BYTES = 255
_LISTS_OPTIONS = re.compile(r"\nA\. .*\nB\. ")
_OWN_LETTER = r"\(?{}[.):]\s+"
_WITHOUT_A_SCENE = ", or give protocol.scene=null to ask with the images"


def _by_letter(options: object) -> object:
    """A list gets letters. If it has them already, as in `A. left`, they are not repeated."""
    if isinstance(options, dict):
        return dict(
            sorted(((key.strip(" .()").upper(), text) for key, text in options.items()), key=lambda o: o[0])
        )
    if not isinstance(options, list):
        raise ValueError('give a list, as in ["left", "right"]')
    if len(options) > len(ascii_uppercase):
        raise ValueError(f"give at most {len(ascii_uppercase)}")
    lettered = dict(zip(ascii_uppercase, options, strict=False))
    own = {key: re.match(_OWN_LETTER.format(key), str(text), re.IGNORECASE) for key, text in lettered.items()}
    return {k: str(lettered[k])[m.end() :] for k, m in own.items() if m} if all(own.values()) else lettered


def _by_name(images: object) -> object:
    if isinstance(images, str):
        return {"image": images}
    return {f"image-{n}": path for n, path in enumerate(images, 1)} if isinstance(images, list) else images


def _as_text(answer: object) -> object:
    if isinstance(answer, int | float):
        raise ValueError("a number could count from 0 or from 1, so give the right option's letter")
    return answer


type _Text = Annotated[str, StringConstraints(min_length=1)]
type _Name = Annotated[FileName, Field(min_length=1)]


class QuestionLine(TrialLine):
    """One line of a file of questions."""

    other_protocol = "campus_nav"
    derived = ("paired_with",)

    instruction: str = Field("", validation_alias=AliasChoices("instruction", "question"))
    text: str = ""
    options: Annotated[dict[str, _Text], BeforeValidator(_by_letter)] = Field(
        min_length=2, validation_alias=AliasChoices("options", "choices")
    )
    answer: Annotated[str, BeforeValidator(_as_text)]
    template: str = ""
    images: Annotated[dict[_Name, _Text] | None, BeforeValidator(_by_name)] = Field(
        None, max_length=_MOST_PICTURES, validation_alias=AliasChoices("images", "image")
    )
    captions: dict[str, _Text | None] = {}
    poses: dict[_Name, Figure] = Field({}, max_length=_MOST_PICTURES)


@dataclass(frozen=True)
class _ImageFile:
    path: Path
    name: str
    """The name under which the study stores it."""
    size_px: tuple[int, int]


@dataclass(frozen=True)
class _CheckedQuestion:
    where: str
    line: QuestionLine
    question: Question
    pictures: Mapping[str, str] = field(default_factory=dict)


class QuestionFile:
    """A file of questions, read and checked as far as is possible without loading a scene."""

    def __init__(self, setting: str, settings: SceneSettings) -> None:
        self._file, self._optics = read_trial_file(setting, QuestionLine, "question"), settings.optics
        self._has_a_scene = settings.scene is not None
        self._images: dict[Path, _ImageFile] = {}
        self._entries: list[_CheckedQuestion] = []
        messages = ImportMessages()
        for where, line in self._file.lines:
            with messages.at(where):
                self._entries.append(self._entry(where, line))
        stop_at_problems(messages)

    @property
    def summary(self) -> FileSummary:
        questions = [entry.question for entry in self._entries]
        sizes = (sizes_px(question, self._optics) for question in questions)
        return FileSummary(
            fingerprint=self._file.fingerprint,
            trials=len(questions),
            uses_a_scene=any(question.figures for question in questions),
            characters=max(len(wording(question, self._optics)) for question in questions),
            pictures_px=max(sizes, key=lambda found: (len(found), sum(w * h for w, h in found))),
        )

    @property
    def methods(self) -> dict[str, str]:
        return self._file.methods

    @property
    def notes(self) -> list[str]:
        notes = list(self._file.notes)
        if both := sum(bool(entry.question.figures and entry.line.images) for entry in self._entries):
            notes.append(
                f"The pictures of {counted(both, 'question')} are rendered from their poses, and their image "
                "files are not read. To ask with those files, give protocol.scene=null."
            )
        return notes

    def trials(self, settings: SceneSettings, viewers: SceneViewers, tasks: Sequence[Term]) -> list[Trial]:
        """The questions as trials, with their poses checked. `tasks` are those that the report knows."""
        messages, study_scenes, scenes = ImportMessages(), settings.scenes, []
        for entry in self._entries:
            with messages.at(entry.where):
                scenes.append(entry.line.scene)
                if entry.question.figures:
                    scenes[-1] = scene_of(entry.line, study_scenes, _WITHOUT_A_SCENE)
                    for name, figure in entry.question.figures:
                        _check_figure(viewers.by_name[scenes[-1]], name, figure)
        stop_at_problems(messages)
        is_tagged = len(study_scenes) > 1 or len(set(scenes) - {""}) > 1
        task_ids = {spelling_key(name): task.id for task in tasks for name in (task.title, task.id)}
        families: dict[frozenset[str], str] = {}
        trials = []
        for entry, scene in zip(self._entries, scenes, strict=True):
            line, task = entry.line, entry.line.task or "Questions"
            # Questions about the same images are not independent evidence.
            shown = frozenset(entry.pictures.values())
            family = families.setdefault(shown, line.family or line.trial) if shown else line.trial
            task = task_ids.setdefault(spelling_key(task), task)
            trial = trial_of(line.trial, task, line.template, entry.question)
            tags = trial.tags | ({SCENE_TAG: scene} if is_tagged and scene else {})
            own = {"family": line.family or family, "tags": tags, "pictures": dict(entry.pictures)}
            trials.append(trial.model_copy(update=own))
        return trials

    def pictures(self) -> Iterator[Picture]:
        """The images for the study to keep. They are read again one by one, to save memory."""
        for image in {image.name: image for image in self._images.values()}.values():
            if (picture := _read_image(image.path)).name != image.name:
                raise ProctorError(f"{image.path} changed while the study was planned. Plan it again.")
            yield picture

    def _entry(self, where: str, line: QuestionLine) -> _CheckedQuestion:
        if normalise(line.condition) not in ("", CONDITION):
            raise ProctorError(
                f"Its condition is {line.condition!r}. To group questions, use `task` or `template`."
            )
        if line.task in (ALL_TASKS, EACH_TASK, MEAN_OF_TASKS):
            raise ProctorError(
                f"The report uses the word {line.task!r} for totals. Give the task another name."
            )
        figures = line.poses if self._has_a_scene else {}
        if not figures and line.images is None:
            cure = (
                "Add `images`, or give its scene as protocol.scene"
                if line.poses
                else "Add `images` or `poses`"
            )
            raise ProctorError(f"It has no pictures. {cure}.")
        if figures and (extra := (line.images or {}).keys() - figures.keys()):
            raise ProctorError(
                f"The image {min(extra)!r} has no pose. Give every picture one, or remove `poses`."
            )
        images = {} if figures else {name: self._image(path) for name, path in (line.images or {}).items()}
        if stray := {name for name, text in line.captions.items() if text} - {*figures, *images}:
            raise ProctorError(
                f"The caption {min(stray)!r} is of no picture. Choose from: {', '.join(figures or images)}."
            )
        question = Question(
            text="",
            figures=tuple(figures.items()),
            options=tuple(line.options.values()),
            answer=_right_letter(line),
            captions=tuple((n, text) for n, text in line.captions.items() if text and text != caption(n)),
            images_px=tuple(image.size_px for image in images.values()),
        )
        pictures = {name: image.name for name, image in images.items()}
        return _CheckedQuestion(where, line, self._worded(line, question), pictures)

    def _worded(self, line: QuestionLine, question: Question) -> Question:
        """An export has the question twice: alone in `instruction`, and in `text` as a model is shown it."""
        text = line.text.removesuffix(f"\n{question.listed_options}")
        camera = camera_details(question, self._optics)
        if not (asked := line.instruction or text.removeprefix(camera).strip()):
            raise ProctorError("It has no `instruction`. Add the question to ask.")
        if text and (not text.endswith(asked) or (not line.instruction and _LISTS_OPTIONS.search(text))):
            raise ProctorError(
                "Its `text` disagrees with its `instruction` or its `options`. "
                "If you changed them, remove `text`."
            )
        preamble = text.removesuffix(asked).strip()
        if camera and preamble not in ("", camera):
            raise ProctorError(
                f"Its `text` begins {preamble[:120]!r}, which does not describe this study's camera. Give "
                "the protocol.optics that it was exported with, or remove `text`."
            )
        return question.model_copy(update={"text": asked, "preamble": "" if camera else preamble})

    def _image(self, written: str) -> _ImageFile:
        if "://" in written or len(written.encode()) > _LONGEST_PATH_BYTES:
            raise ProctorError(
                f"The image {written[:40]!r} is a URL, or too long for a path. "
                "Save the picture as a file, and give its path."
            )
        folder = self._file.path.parent
        path = folder / written.replace("\\", "/")
        # The file may come from anyone, and must not choose which of the user's pictures go to a provider.
        if "\0" in written or not path.resolve().is_relative_to(folder.resolve()):
            raise ProctorError(
                f"The image {written!r} is outside {folder.resolve()}. "
                "Copy it there, and give its relative path."
            )
        if path not in self._images:
            picture = _read_image(path)
            self._images[path] = _ImageFile(path, picture.name, picture.image().size)
        return self._images[path]


def trial_of(trial_id: str, task: str, template: str, question: Question) -> Trial:
    tags = {"template": template, "options": " | ".join(question.options), "answer": question.answer}
    return Trial(
        id=trial_id,
        task=task,
        condition=CONDITION,
        family=trial_id,
        instruction=question.text,
        tags={name: text for name, text in tags.items() if text},
        setup=question.model_dump(mode="json"),
    )


def sizes_px(question: Question, optics: Optics) -> tuple[tuple[int, int], ...]:
    return question.images_px or tuple(size(figure, optics) for _, figure in question.figures)


def _right_letter(line: QuestionLine) -> str:
    options = line.options
    if "".join(options) != ascii_uppercase[: len(options)]:
        raise ProctorError(
            f"Its options are lettered {', '.join(options)}. Letter them from A, or give a list."
        )
    if len(set(options.values())) < len(options):
        raise ProctorError("Two of its options are the same. Change one.")
    worded = [key for key, text in options.items() if text.casefold() == line.answer.casefold()]
    if (letter := line.answer.strip(".() ").upper()) in options:
        if worded and letter not in worded and not line.protocol:  # An export always gives the letter.
            raise ProctorError(
                f"Its answer {line.answer!r} is the letter of one option and the words of another. "
                f"Write ({letter}) or ({worded[0]})."
            )
        return letter
    if len(worded) != 1 or line.answer.isdecimal():
        raise ProctorError(
            f"Its answer is {line.answer[:60]!r}. Give one of the letters {', '.join(options)}."
        )
    return worded[0]


def _check_figure(viewer: Viewer, name: str, figure: Figure) -> None:
    site = viewer.site
    if figure.kind == "view":
        check_pose(site, figure.place, f"The camera of {name!r}")
    elif not 1 <= figure.side_m <= _WIDEST_MAP_M:
        raise ProctorError(f"The map {name!r} needs a `side_m` from 1 to {_WIDEST_MAP_M:,}.")
    elif nearest_walkable(site, figure.place)[1] > figure.side_m:
        raise ProctorError(f"The map {name!r} shows none of the walkable area. Check its `place`.")
    for mark in figure.marks:
        place = mark.place
        if figure.kind == "view":
            point_m = place.x_m, place.y_m, site.ground_height_m(place)
            column, row, depth = viewer.camera(figure.place).project(site.scene.frame.to_file(point_m))
            is_shown = depth > 0 and 0 <= column <= viewer.optics.width and 0 <= row <= viewer.optics.height
        else:
            is_shown = (
                max(abs(place.x_m - figure.place.x_m), abs(place.y_m - figure.place.y_m)) <= figure.side_m / 2
            )
        if not is_shown:
            raise ProctorError(
                f"The marker at x {place.x_m:g} and y {place.y_m:g} is outside the picture {name!r}. "
                "Move it, or give the protocol.optics that it was exported with."
            )


def _read_image(path: Path) -> Picture:
    """The image as a viewer shows it. A PNG or a JPEG that needs no change keeps its bytes."""
    if not path.is_file():
        raise ProctorError(f"There is no image {path}. Give its path from the file's own folder.")
    content = read_bytes(path, limits.PICTURE_BYTES)
    try:
        image = decoded(content, path)
    except DamagedPictureError as error:
        raise ProctorError(f"{error}. Save it as a PNG or a JPEG.") from None
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    is_opaque, is_photograph = not image.has_transparency_data, image.format in ("JPEG", "MPO")
    if image.format in ("PNG", "JPEG") and image.mode in ("RGB", "L", "P", "1") and is_upright and is_opaque:
        return Picture(content, "jpeg" if is_photograph else "png")
    if image.mode.startswith(("I", "F")):
        raise ProctorError(
            f"{path} has more than 8 bits in a pixel of grey. Save it as it should be seen, in 8."
        )
    # Providers differ in whether they heed a phone's rotation tag, and in what they put behind transparency.
    upright = ImageOps.exif_transpose(image).convert("RGBA")
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
    return Picture.of(flat, "jpeg" if is_photograph else "png")
