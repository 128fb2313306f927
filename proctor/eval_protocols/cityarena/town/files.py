"""The town's tasks, laid out as in a checkout of 360CityArena, for any runner to read."""

import csv
import io
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.eval_protocols.cityarena.tasks import FAMILIES, CityTask, FamilyId
from proctor.eval_protocols.cityarena.town.backend import TownBackend

_COLUMNS: dict[FamilyId, tuple[str, ...]] = {
    "localization": ("gt_grid_x", "gt_grid_y"),
    "landmark_search_language": ("landmark", "gt_x", "gt_y"),
    "landmark_search_image": ("landmark_name", "gt_x", "gt_y", "photo_id"),
    "counting": ("range", "object", "gt"),
    "map_navigation": ("gt_x", "gt_y", "map_id"),
    "language_guided_navigation": ("gt_x", "gt_y", "directions"),
    "relational_spatial_reasoning": ("landmark_name", "relation", "gt"),
}
_PICTURES = {
    "localization": "localization/map_localization.png",
    "landmark_search_image": "landmark_images/{}.png",
    "map_navigation": "navigation_maps/{}.png",
}


def write_tasks(town: TownBackend, folder: Path) -> Path:
    """Writes the tasks and images, and returns the folder of CSV files.

    The files have the same names as the real benchmark's, so `folder` must be empty.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ProctorError(f"{folder} is not an empty folder. Give a new one for the town's tasks.")
    tasks = town.tasks()
    files = {"tasks/world.txt": f"{town.name}\n".encode()}
    for family in FAMILIES:
        files[f"tasks/{family}.csv"] = _table(family, [task for task in tasks if task.family == family])
    for name, task in {_PICTURES[t.family].format(t.id): t for t in tasks if t.reference}.items():
        if picture := town.reference(task):
            files[f"assets/{name}"] = picture.data
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder / "tasks"


def _table(family: FamilyId, tasks: list[CityTask]) -> bytes:
    text = io.StringIO()
    columns = ("task_id", "initial_index", *_COLUMNS[family], "difficulty")
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(map(_cells, tasks))
    return text.getvalue().encode()


def _cells(task: CityTask) -> dict[str, object]:
    return {
        "task_id": task.id,
        "initial_index": task.start_index,
        "difficulty": task.difficulty,
        "landmark": task.landmark,
        "landmark_name": task.landmark,
        "photo_id": task.id,
        "map_id": task.map_id,
        "range": task.area,
        "object": task.counted,
        "directions": task.directions,
        "relation": task.relation,
        "gt": task.expected,
        **({"gt_x": task.goal.x_m, "gt_y": task.goal.y_m} if task.goal else {}),
        **({"gt_grid_x": task.cell[0], "gt_grid_y": task.cell[1]} if task.cell else {}),
    }
