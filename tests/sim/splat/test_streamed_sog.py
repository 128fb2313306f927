"""Streamed SOGs: which level is read, that all of it is, and that a part is never taken for the whole."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import proctor
from proctor import ProctorError
from proctor.core import limits
from proctor.sim.splat.formats import load
from proctor.sim.splat.scene.folder import load_scene, read_record
from proctor.sim.splat.source import source_of
from proctor.sim.splat.walking.site import files_of
from tests.fuzz.mutations import altered, from_file, readings
from tests.sim.splat import made_files as made
from tests.sim.splat.made_files import assert_same_scene, joined, random_scene, sog_members, streamed_sog

LEVELS = [random_scene(count, seed=count) for count in (600, 450, 300)]
SKY = random_scene(40, seed=1)


@pytest.fixture
def folder(tmp_path):
    return streamed_sog(tmp_path / "park", LEVELS, leaves=3)


def edit_index(folder, change):
    index = json.loads((folder / "lod-meta.json").read_text())
    change(index)
    (folder / "lod-meta.json").write_text(json.dumps(index))


def last_leaf(index):
    return index["tree"]["children"][1]["lods"]


@pytest.mark.parametrize(("name", "level"), [("", None), ("lod-meta.json", None), ("", 2)])
def test_every_folder_of_one_level_is_read(folder, name, level):
    loaded, number = load(folder / name, level=level), level or 0
    assert_same_scene(loaded.gaussians, LEVELS[number], 0.03)
    assert f"Read level {number} of a streamed SOG: {len(LEVELS[number])} Gaussians" in loaded.notes[0]
    assert source_of(folder / name).name == "park"


@pytest.mark.parametrize("listed", ["env/meta.json", "sky.sog", None])
def test_the_environment_is_added(folder, listed):
    made.unzipped(sog_members(SKY), folder / "env")
    (folder / ("sky.sog" if listed else "environment.sog")).write_bytes(made.zipped(sog_members(SKY)))
    edit_index(folder, lambda index: index.update(environment=listed))
    loaded = load(folder)
    assert_same_scene(loaded.gaussians, joined(LEVELS[0], SKY), 0.03)
    assert "adds 40 Gaussians" in loaded.notes[-1]


def test_an_environment_with_fewer_colour_coefficients_and_the_scenes_model(tmp_path):
    scene = random_scene(100, degree=1)
    streamed_sog(tmp_path, [scene], model="antialiased")
    (tmp_path / "environment.sog").write_bytes(made.zipped(made.sog_3_members(SKY)))
    loaded = load(tmp_path).gaussians
    assert_same_scene(loaded, joined(scene, replace(SKY, sh=np.pad(SKY.sh, ((0, 0), (0, 3), (0, 0))))), 0.03)
    assert loaded.antialiased


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda folder, _: shutil.rmtree(folder / "0_1"), "lacks 0_1/meta.json"),
        (lambda folder, _: (folder / "0_2/sh0.webp").unlink(), "lacks 0_2/sh0.webp"),
        (lambda folder, _: edit_index(folder, lambda index: last_leaf(index).pop("0")), "covers only 73%"),
        (
            lambda _, patch: patch.setattr(limits, "GAUSSIANS", replace(limits.GAUSSIANS, number=500)),
            "has 600 Gaussians, and the limit is 500",
        ),
    ],
)
def test_a_level_that_is_not_whole_or_is_too_large_is_passed_over(folder, monkeypatch, spoil, reason):
    spoil(folder, monkeypatch)
    loaded = load(folder)
    assert_same_scene(loaded.gaussians, LEVELS[1], 0.03)
    assert loaded.notes[1].startswith(f"Level 0 {reason}")
    with pytest.raises(ProctorError, match=reason):
        load(folder, level=0)


@pytest.mark.parametrize("name", ["0_1", "0_1/meta.json"])
def test_one_folder_is_said_to_be_a_part(folder, name):
    (note,) = load(folder / name).notes
    assert "only a PART of the scene: 200 of the 600 Gaussians in level 0" in note
    (folder / "lod-meta.json").unlink()
    assert "may be only a part" in load(folder / name).notes[0]


def test_the_only_folder_of_a_level_is_the_whole_scene_but_for_its_environment(tmp_path):
    streamed_sog(tmp_path, LEVELS[:1], leaves=1)
    assert load(tmp_path / "0_0").notes == ()
    (tmp_path / "environment.sog").write_bytes(made.zipped(sog_members(SKY)))
    assert "without the environment" in load(tmp_path / "0_0").notes[0]
    assert "PART of the scene: its environment" in load(tmp_path / "environment.sog").notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.update(version=2), "streamed SOG version 2"),
        (lambda index: index.update(tree={}), "holds no Gaussians"),
        (lambda index: index.update(environment="env/meta.json"), "env/meta.json is missing"),
        (lambda index: index.update(environment="../sky.sog"), "outside its folder"),
        (lambda index: index["filenames"].append("/meta.json"), "outside its folder"),
        (lambda index: index["filenames"].pop(), "has no file 8"),
        (lambda index: index.update(filenames=["gone/meta.json"] * 9), "no level is whole"),
        (lambda index: last_leaf(index)["0"].update(count=201), "has 200 Gaussians, and .* says 201"),
        (lambda index: last_leaf(index)["0"].update(count="many"), "count is missing or wrong"),
    ],
)
def test_a_wrong_index_is_refused(folder, change, message):
    edit_index(folder, change)
    with pytest.raises(ProctorError, match=message):
        load(folder)


def test_a_damaged_index_is_read_or_refused(folder):
    index = json.loads((folder / "lod-meta.json").read_text())
    texts = [json.dumps(each).encode() for each in (index, *altered(index, 60))]
    readings(from_file(folder / "lod-meta.json", load), texts)


@pytest.mark.parametrize(("name", "message"), [("", "one of 0, 1, 2"), ("0_0", "not a streamed SOG")])
def test_a_level_that_does_not_exist_is_refused(folder, name, message):
    with pytest.raises(ProctorError, match=message):
        proctor.render_splat(folder / name, eye=(0, 0, -3), target=(0, 0, 0), level=5)


def test_a_prepared_scene_keeps_its_level_and_notices_a_changed_chunk(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("proctor.api.splat_prepare.draw_preview_map", lambda *_: Figure((1, 1)))
    monkeypatch.setattr("proctor.sim.splat.scene.overhead._LONGER_SIDE_PX", 40)
    out, file = tmp_path / "park.scene", folder / "lod-meta.json"
    (folder / "0_1").rename(tmp_path / "late")
    proctor.prepare_splat(file, out=out, up=(0, 0, 1), between=[(-0.5, 0), (0.5, 0)], metres=2)
    (tmp_path / "late").rename(folder / "0_1")  # The download finishes.
    proctor.prepare_splat(file, out=out)
    assert (len(load_scene(out).gaussians), files_of(str(out))) == (450, [out, folder])

    frame = read_record(out).frame
    proctor.prepare_splat(file, out=out, level=2)
    assert (len(load_scene(out).gaussians), read_record(out).frame) == (300, frame)
    shutil.copy(folder / "2_0/sh0.webp", folder / "2_1/sh0.webp")
    with pytest.raises(ProctorError, match="has changed"):
        load_scene(out)
