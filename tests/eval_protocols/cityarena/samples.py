"""Invented tasks in upstream's formats, and a street to walk them on."""

import json
from contextlib import contextmanager

from PIL import Image

from proctor.core.chat import Picture
from proctor.core.navigation import NavObservation, Pose2D
from proctor.eval_protocols.cityarena.hub import HubDataset
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.sim.city.actions import KeyPress

HUB = HubDataset(repo="lab/city", config="default", split="test", revision="a" * 40)
FILES = {
    "localization": "task_id,initial_index,gt_grid_x,gt_grid_y,difficulty\n11,0,1,2,Easy\n",
    "landmark_search_language": "task_id,initial_index,landmark,gt_x,gt_y,difficulty\n"
    "21,1,Café {memory},0.5,30,Hard\n",
    "landmark_search_image": (
        "task_id,initial_index,landmark_name,gt_x,gt_y,photo_id,difficulty\n31,1,Secret Shop,0.5,30,31,Hard\n"
    ),
    "language_guided_navigation": (
        "task_id,initial_index,gt_x,gt_y,directions,difficulty\n"
        '71,2,0,30,"1. Go on.\n2. Stop, and wait.",Easy\n'
    ),
    "relational_spatial_reasoning": (
        "task_id,initial_index,landmark_name,relation,gt,difficulty\n"
        "81,3,the bank,the shop beside it,Blue Fox,Easy\n"
    ),
    "map_navigation": "task_id,initial_index,gt_x,gt_y,map_id,dificulty\n51,4,0,30,51,Medium\n",
    "counting": "task_id,initial_index,range,object,gt,difficulty\n41,5,this street,benches,10,Easy\n",
}
IMAGES = ("localization/map_localization.png", "landmark_images/31.png", "navigation_maps/51.png")
FRONT_PX, MAP_PX, REFERENCE_PX = (32, 18), (16, 16), (8, 8)


def write_benchmark(root, **files):
    """Returns the folder of the tasks."""
    (root / "tasks").mkdir(parents=True, exist_ok=True)
    for name, text in (FILES | files).items():
        (root / "tasks" / f"{name}.csv").write_bytes(text.encode())
    for image in IMAGES:
        (root / "assets" / image).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", REFERENCE_PX).save(root / "assets" / image)
    return root / "tasks"


def at(north_m):
    return Pose2D(x_m=0, y_m=north_m)


def task(family, **fields):
    words = {
        "landmark": "bank",
        "directions": "Go.",
        "relation": "beside",
        "counted": "trees",
        "area": "here",
    }
    return CityTask(id=1, family=family, start_index=0, reference="r.png", **words | fields)


def say(action, answer="", **fields):
    return json.dumps({"thought": "", "action": action, "memory": "", "answer": answer} | fields)


class Street:
    """Stands in for the bridge: 10 m north for each walk, and a map whether asked for or not."""

    def __init__(self):
        self.moves, self.starts = [], []
        self.before_step = lambda move: None

    def __call__(self, settings):
        return self

    @contextmanager
    def episode(self, start_index, **_):
        self.starts.append(start_index)
        yield self

    def reset(self):
        self._north_m = 0
        return self._observation()

    def step(self, move):
        self.before_step(move)
        self.moves.append(move)
        self._north_m += 10 * (isinstance(move, KeyPress) and move.action == "W")
        return self._observation()

    def close(self):
        pass

    def _observation(self):
        front, shown = (Picture.of(Image.new("RGB", size), "png") for size in (FRONT_PX, MAP_PX))
        return NavObservation(at(self._north_m), {"front": front, "map": shown})
