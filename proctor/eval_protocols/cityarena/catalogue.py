"""Loads the benchmark's own tasks and reference images, from a folder or from the Hub."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from proctor.core import limits
from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.utils.files import read_bytes
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.core.values import Frozen
from proctor.eval_protocols.cityarena.hub import HubDataset, download, parquet_files, read_rows
from proctor.eval_protocols.cityarena.sheets import read_tasks, task_files
from proctor.eval_protocols.cityarena.tasks import FAMILIES, CityTask

HUB = "hub"

WORLD_SIDE_M = 1000
"""Akihabara is about 650 m by 750 m."""
_OLD_UNITS_PER_DEGREE = 400_000
_METRES_PER_DEGREE_EAST, _METRES_PER_DEGREE_NORTH = 90_508, 110_953


class CatalogueContents(Frozen):
    """A summary of a catalogue, which a study stores so that it can detect later changes."""

    tasks: str
    """A digest of all the tasks."""
    images: dict[str, str]
    """The digest of each reference image that was found."""
    worded: bool
    """Whether the tasks come with their own text."""
    world: str
    """The name of the embedded town that the tasks were exported from, if any."""


class Catalogue:
    """A `TaskSource` of tasks and reference images that were read from files."""

    def __init__(
        self,
        found: Iterable[tuple[CityTask, str]],
        assets: Path | None,
        embedded: Mapping[str, bytes],
        world: str = "",
    ) -> None:
        places: dict[int, str] = {}
        self._tasks = []
        for task, where in found:
            if task.id in places:
                raise ProctorError(
                    f"{where}: task {task.id} is also at {places[task.id]}. Give each its own id."
                )
            places[task.id] = where
            self._tasks.append(_with_repaired_goal(task))
        if not self._tasks:
            raise ProctorError("The tasks' files have headers but no rows. Fetch them again.")
        self._assets, self._embedded, self._world = assets, embedded, world
        # Cached, so that a file that is edited during a run changes nothing.
        self._pictures: dict[str, Picture | None] = {}

    def tasks(self) -> Sequence[CityTask]:
        return self._tasks

    def reference(self, task: CityTask) -> Picture | None:
        if task.reference and task.reference not in self._pictures:
            self._pictures[task.reference] = self._open(task.reference)
        return self._pictures.get(task.reference)

    def contents(self) -> CatalogueContents:
        text = "\n".join(sorted(task.model_dump_json(exclude_defaults=True) for task in self._tasks))
        images = {task.reference: found.name for task in self._tasks if (found := self.reference(task))}
        return CatalogueContents(
            tasks=hashlib.sha256(text.encode()).hexdigest()[:20],
            images=images,
            worded=all(task.text for task in self._tasks),
            world=self._world,
        )

    def refuse_changes(self, frozen: CatalogueContents) -> None:
        now = self.contents()
        changed = [
            key for key in sorted(frozen.images | now.images) if frozen.images.get(key) != now.images.get(key)
        ]
        if now.tasks != frozen.tasks:
            raise ProctorError(
                "The tasks are not those that this study was planned with. "
                "Point protocol.tasks at the ones it began with, or start a new study."
            )
        if changed:
            raise ProctorError(
                f"These reference images were changed, added or removed after the study was planned: "
                f"{', '.join(changed[:5])}{', ...' if changed[5:] else ''}. "
                "Point protocol.assets at the ones it began with, or start a new study."
            )

    def _open(self, key: str) -> Picture | None:
        path = self._assets / key if self._assets else None
        on_disk = path and path.is_file()
        data = read_bytes(path, limits.PICTURE_BYTES) if path and on_disk else self._embedded.get(key)
        if data is None:
            return None
        try:
            image = decoded(data, path if on_disk else key)
        except DamagedPictureError as error:
            raise ProctorError(f"{error}. Fetch it again.") from None
        if image.format not in ("PNG", "JPEG"):
            return Picture.of(image, "png")
        return Picture(data, "png" if image.format == "PNG" else "jpeg")


def open_catalogue(tasks: str, assets: Path | None, hub: HubDataset) -> Catalogue:
    """`tasks` is `hub`, a copy of that dataset, a folder of CSV files or the checkout that holds one."""
    if assets and not assets.is_dir():
        raise ProctorError(f"{assets} is not a folder. Name the benchmark's `assets` folder.")
    place = download(hub) if tasks == HUB else Path(tasks)
    if folder := sheets_folder(place):
        label = folder / "world.txt"
        world = label.read_text("utf-8-sig", "replace").strip() if label.is_file() else ""
        return Catalogue(read_tasks(folder), assets or folder.parent / "assets", {}, world)
    rows = sorted(read_rows(parquet_files(place, hub)), key=lambda row: row[0].id)
    if not rows:
        lacks = "holds no tasks" if place.exists() else "does not exist"
        raise ProctorError(
            f"{hub.repo if tasks == HUB else place} {lacks}. "
            f"Name a folder with files such as {next(iter(FAMILIES))}.csv, or with the Parquet files of the "
            f"config {hub.config!r} and the split {hub.split!r}."
        )
    embedded = {task.reference: image for task, _, image in rows if image}
    return Catalogue(((task, where) for task, where, _ in rows), assets, embedded)


def sheets_folder(place: Path) -> Path | None:
    return next(filter(task_files, (place, place / "tasks", place / "benchmark" / "tasks")), None)


def _with_repaired_goal(task: CityTask) -> CityTask:
    """Adds a `repaired_goal` if the goal is outside the world, assuming the Unity project's old units."""
    if task.goal is None or max(task.goal.x_m, task.goal.y_m) <= WORLD_SIDE_M:
        return task
    repaired = Pose2D(
        x_m=round(task.goal.x_m * _METRES_PER_DEGREE_EAST / _OLD_UNITS_PER_DEGREE, 2),
        y_m=round(task.goal.y_m * _METRES_PER_DEGREE_NORTH / _OLD_UNITS_PER_DEGREE, 2),
    )
    return task.model_copy(update={"repaired_goal": repaired})
