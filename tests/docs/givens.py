"""The files that a page takes its reader to have. Each is made just before the first example to name it."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

import h5py
import numpy as np
import openpyxl
from PIL import Image, ImageDraw

import proctor
from proctor.datasets.recorder import Recorder
from proctor.sim.splat.gaussians import Gaussians
from tests.api.cityarena.test_import import ROWS, save
from tests.datasets.recordings import SPEC, stage, step
from tests.sim.splat.made_files import ply, ply_columns, random_scene, sog_members, zipped

OUTCOMES = "task,episode,condition,paired_with,pi05,act\ncounting,0,ood,,0,0\ncounting,1,direct,0,1,0\n"


def text(content):
    return lambda path: path.write_text(content)


def workbook(*rows):
    def make(path):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)

    return make


def imported_study(path):
    Path("outcomes.csv").write_text(OUTCOMES)
    proctor.import_results(path, "outcomes.csv")


def dataset(episodes):
    def make(path):
        recorder, staging = Recorder(path, SPEC), Path(mkdtemp(dir="."))
        for attempt in range(episodes):
            recorder.commit(stage(staging, attempt, steps=[step(attempt, tick) for tick in range(12)]))

    return make


def aloha_episodes(path):
    proctor.export_hdf5("more-demos", path)
    for file in path.glob("*.hdf5"):
        with h5py.File(file, "r+") as episode:
            for name in set(episode.attrs) - {"sim"}:
                del episode.attrs[name]


def upstream_results(path):
    path = Path(str(path).replace("*", "run_1"))
    path.parent.mkdir(parents=True)
    save(path, ROWS)


def yard(path):
    """A square of ground six units wide, with four posts."""
    across = np.linspace(-3, 3, 120)
    ground = [(x, y, 0) for x in across for y in across]
    posts = [(x, y, z) for x in (-2, 2) for y in (-2, 2) for z in np.linspace(0, 1, 100)]
    count = len(ground + posts)
    scales = [(0.04, 0.04, 0.002)] * len(ground) + [(0.03, 0.03, 0.03)] * len(posts)
    arrays = (ground + posts, [(1, 0, 0, 0)] * count, scales, [0.95] * count, np.zeros((count, 1, 3)))
    path.write_bytes(ply(ply_columns(Gaussians(*(np.array(array, np.float32) for array in arrays)))))


def painted_mask(path):
    mask = Image.open("yard.scene/mask.png").convert("RGB")
    ImageDraw.Draw(mask).circle((mask.width / 2, mask.height / 2), mask.width / 20, "black")
    mask.save(path)


def prepared_yard(courtyard):
    return lambda path: shutil.copytree(courtyard().parent, ".", dirs_exist_ok=True)


_COUNTING = workbook(["Episode", "Condition", "Status"], [0, "ood", "Failure"], [1, "direct", "Success"])


def givens(page, courtyard):
    """`courtyard()` gives the folder of a prepared scene."""
    return {
        "README": {"results.xlsx": workbook(*(line.split(",") for line in OUTCOMES.splitlines()))},
        "campus-questions": {"yard.scene": prepared_yard(courtyard)},
        "cityarena-run": {"outputs/*/results.csv": upstream_results},
        "dataset-tools": {
            "demos": dataset(2),
            "more-demos": dataset(2),
            "masks.csv": text("episode,new_instruction\n0,Put a brown cup into the bowl.\n"),
            "my-study": lambda path: proctor.plan(path, overrides=["protocol.fraction=0.01"]),
            "aloha-episodes": aloha_episodes,
        },
        "episodes": {"STUDY/episodes": dataset(8)},
        "import": {
            "outcomes.csv": text(OUTCOMES),
            "counting.xlsx": _COUNTING,
            "labels.csv": text("Episode,Primary Failure Mode\n0,No action\n"),
            "rollouts/pi05_counting": dataset(2),
        },
        "report": dict.fromkeys(("STUDY", "OLD", "NEW"), imported_study),
        "splat-files": {
            "scene.ply": lambda path: path.write_bytes(ply(ply_columns(random_scene()))),
            "scene.sog": lambda path: path.write_bytes(zipped(sog_members(random_scene()))),
        },
        "splat-scenes": {"yard.ply": yard, "painted.png": painted_mask},
    }.get(page, {})
