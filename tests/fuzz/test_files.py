"""Files that other programs wrote are read, or refused in words."""

import io
import json
import shutil
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from PIL import Image

import proctor
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.core.utils.spreadsheets import read_sheet
from proctor.datasets import layout
from proctor.datasets.clips import read_clips
from proctor.datasets.recorder import Recorder
from proctor.datasets.tools.hdf5_importing import survey_files
from proctor.datasets.tools.source import Dataset
from proctor.eval_protocols.cityarena.hub import read_rows
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.sim.splat.formats import load
from tests.datasets.recordings import SPEC, stage, step
from tests.datasets.tools.test_hdf5 import write_aloha
from tests.fuzz.mutations import ODD_VALUES, altered, flipped, from_file, readings, retyped, sampled
from tests.sim.splat.made_files import ply, ply_columns, random_scene, sog_members, spz, zipped

STORABLE = [value for value in ODD_VALUES if value not in (10**400, {}, {"x": {}})]
TASK = {
    "task_id": 1,
    "task_type": "landmark_search_image",
    "prompt": "Go.",
    "initial_index": 0,
    "answer": "x:1.5 y:2",
    "reference_image_path": "assets/1.png",
    "reference_image": {"bytes": b"png"},
}


def as_json(values):
    return (json.dumps(value).encode() for value in values)


def as_parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), file)
    return file.getvalue()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    Recorder(folder / "dataset", SPEC).commit(stage(folder, 0, SPEC, [step(0, tick) for tick in range(3)]))
    return folder / "dataset"


def test_a_worksheets_xml(tmp_path):
    book, file = Workbook(), io.BytesIO()
    for row in (["name", "count"], ["pen", 1.5], [None, True]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(file)
    archive, name = zipfile.ZipFile(file), "xl/worksheets/sheet1.xml"
    members = {member: archive.read(member) for member in archive.namelist()}
    books = (zipped(members | {name: xml}) for xml in retyped(members[name], 25))
    readings(from_file(tmp_path / "book.xlsx", lambda path: read_sheet(path, ["name", "count"])), books)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_pictures(kind):
    image, file = Image.effect_mandelbrot((16, 16), (-2, -1, 1, 1), 20), io.BytesIO()
    image.save(file, kind)
    refusals = DamagedPictureError, proctor.ProctorError
    found = readings(
        lambda data: decoded(data, "it"), [file.getvalue(), *flipped(file.getvalue(), 50)], refusals
    )
    assert kind != "PNG" or all(picture.tobytes() == image.tobytes() for picture in found)


def test_city_tasks_in_parquet(tmp_path):
    rows = [row for row in altered(TASK, 100, STORABLE) if isinstance(row, dict) and {} not in row.values()]
    files = [*(as_parquet([row]) for row in rows), *flipped(as_parquet([TASK]), 60)]
    readings(from_file(tmp_path / "test.parquet", lambda path: list(read_rows([path]))), files)


@pytest.mark.parametrize("name", ["config.json", "policy_preprocessor.json"])
def test_a_checkpoints_json(tmp_path, name):
    def read(path):
        return Checkpoint.find(str(path.parent), None).check(SPEC, spare_cameras=False)

    files = {
        "config.json": {
            "input_features": {"observation.images.top": {"type": "VISUAL", "shape": [3, 8, 8]}},
            "output_features": {"action": {"type": "ACTION", "shape": [3]}},
            "action_feature_names": list(SPEC.joint_names),
        },
        "policy_preprocessor.json": {
            "steps": [{"config": {"rename_map": {"observation.images.wrist": "observation.images.top"}}}]
        },
    }
    for file, content in files.items():
        (tmp_path / file).write_text(json.dumps(content))
    readings(from_file(tmp_path / name, read), as_json([files[name], *altered(files[name], 100)]))


def use(root):
    """Labelling reads a dataset without verifying it."""
    if errors := proctor.verify_dataset(root).errors:
        with suppress(proctor.ProctorError):
            read_clips(Dataset.open(root))
        raise proctor.ProctorError(errors)
    return read_clips(Dataset.open(root))


@pytest.mark.parametrize("name", [layout.INFO, layout.STATS, layout.MANIFEST])
def test_a_datasets_json(dataset, tmp_path, name):
    root = shutil.copytree(dataset, tmp_path / "copy")
    whole = json.loads((root / name).read_text())
    if name == layout.STATS:
        whole = {key: whole[key] for key in (layout.ACTION, layout.STATE)}
    readings(from_file(root / name, lambda _: use(root)), [b"[", *as_json([whole, *altered(whole, 15)])])


@pytest.mark.parametrize("name", [layout.listing_path(0), layout.data_path(0)])
def test_a_datasets_tables(dataset, tmp_path, name):
    root = shutil.copytree(dataset, tmp_path / "copy")
    rows = pq.read_table(root / name).to_pylist()
    keys = [key for key in rows[0] if not key.startswith("stats/")]
    changes = sampled([(key, odd) for key in keys for odd in STORABLE], 15)
    tables = [rows, *([row | {key: odd} for row in rows] for key, odd in changes)]
    tables += [[{key: row[key] for key in row.keys() - {gone}} for row in rows] for gone in sampled(keys, 3)]
    files = [*map(as_parquet, tables), *flipped((root / name).read_bytes(), 10)]
    readings(from_file(root / name, lambda _: use(root)), files)


def test_hdf5_episodes(tmp_path):
    def survey(change):
        name, value = change
        path = write_aloha(tmp_path, 0)
        with h5py.File(path, "r+") as file:
            group = (
                file.attrs if name.startswith("@") else file["action"].attrs if name == "feature" else file
            )
            group.pop(name.lstrip("@"), None)
            group[name.lstrip("@")] = value
        return survey_files([path], 50, "Go.")

    names = ["@fps", "@sim", "@format_version", "@instruction", "@robot_type", "feature", "instructions"]
    names += ["action", "observations/qpos", "observations/images", "observations/images/cam_high"]
    values = [0, np.nan, np.inf, "[]", '{"units": 1, "names": 2}', np.bytes_(b"\xff"), h5py.Empty("f")]
    values += [
        np.ones(6),
        np.ones((6, 0)),
        np.ones((6, 0, 0, 3), "u1"),
        np.ones((0, 2)),
        np.array([b"a"] * 6),
    ]
    readings(survey, sampled([(name, value) for name in names for value in values], 40))


def test_a_plys_header(tmp_path):
    header, end, body = ply(ply_columns(random_scene(5, degree=0))).partition(b"end_header\n")
    readings(from_file(tmp_path / "scene.ply", load), (text + end + body for text in retyped(header, 150)))


@pytest.mark.parametrize("version", [3, 4])
def test_spz(tmp_path, version):
    whole = spz(random_scene(5), version)
    readings(from_file(tmp_path / "scene.spz", load), [whole, *flipped(whole, 100)])


def test_a_sogs_json(tmp_path):
    members = sog_members(random_scene(5))
    meta = json.loads(members["meta.json"])
    for part in ("scales", "sh0"):
        del meta[part]["codebook"][2:]  # Or nearly every change would fall on these.
    scenes = (zipped(members | {"meta.json": text}) for text in as_json(altered(meta, 60)))
    readings(from_file(tmp_path / "scene.sog", load), [zipped(members), *scenes])
