"""What the preview and an agent's map show under a roof, and that older folders keep the maps they had."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

import proctor
from proctor.core.navigation import Pose2D
from proctor.sim.splat.gaussians import SH_DC
from proctor.sim.splat.scene.folder import load_scene
from proctor.sim.splat.scene.preview_map import draw_preview_map
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.site import fingerprint, open_site
from tests.sim.splat.made_files import joined, ply, ply_columns
from tests.sim.splat.test_traversability import block, scene

RED, GREEN, BLUE, DARK = range(4)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("proctor.api.splat_prepare.draw_preview_map", lambda *_: Figure((1, 1)))
    monkeypatch.setattr("proctor.sim.splat.scene.overhead._LONGER_SIDE_PX", 120)


def coloured(channel, *blocks, size=0.12):
    gaussians = scene(*blocks, scales=(size, size, 0.1))
    return replace(gaussians, sh=gaussians.sh + np.float32((np.eye(3)[channel] - 0.5) / SH_DC))


def prepared(*parts, metres=None):
    Path("place.ply").write_bytes(ply(ply_columns(joined(*parts))))
    between = metres and [(-2, 0), (2, 0)]
    return proctor.prepare_splat("place.ply", up=(0, 0, 1), between=between, metres=metres)


def colours_on_the_agents_map(*places):
    birds_eye = BirdsEye.of(open_site("place.scene"))
    pixels = [tuple(map(int, birds_eye.pixel(Pose2D(x_m=x, y_m=y)))) for x, y in places]
    return colours_of(np.array([birds_eye.image.getpixel(pixel) for pixel in pixels]))


def colours_of(pixels):
    return np.where(pixels.max(axis=1) < 80, DARK, pixels.argmax(axis=1)).tolist()


def hall(half_length):
    """A green floor, a red wall across it, and a blue ceiling."""
    x, y = (-half_length, half_length), (-3, 3)
    wall = block(0.0, (-3, 1), (0, 2.6), 0.2)
    return coloured(GREEN, block(x, y, 0.0, 0.2)), coloured(RED, wall), coloured(BLUE, block(x, y, 2.6, 0.2))


def test_indoors_the_maps_show_the_floor_and_walls_and_have_a_scale():
    assert "indoors" in prepared(*hall(5), metres=4).notes[-1]
    assert colours_on_the_agents_map((-3, 0), (0, -1), (0, 2), (3, 0)) == [GREEN, DARK, GREEN, GREEN]
    stored = load_scene(Path("place.scene"))
    for scaled in (True, False):
        figure = draw_preview_map(stored.overhead, stored.ground, stored.frame, "", scaled)
        assert any(text.get_text() == "2 m" for text in figure.findobj(Text)) == scaled


@pytest.mark.parametrize("half_length", [3, 30])
def test_the_ceiling_is_cut_away_however_wrong_the_guessed_scale_is(half_length):
    prepared(*hall(half_length))
    with np.load("place.scene/ground.npz") as layers:
        pixels = layers["overhead"].reshape(-1, 3)
    shown = colours_of(pixels[pixels.min(axis=1) < 80])  # Without the background.
    assert shown.count(GREEN) > 0.8 * len(shown)
    assert {RED, DARK} & set(shown)


def test_outdoors_a_tree_stays_on_the_map_and_a_wide_roof_does_not():
    ground = coloured(GREEN, block((-12, 12), (-5, 5), 0.0, 0.2))
    tree, roof = block((-9, -7), (-1, 1), 3.0, 0.2), block((3, 10), (-3.5, 3.5), 3.0, 0.2)
    assert not prepared(ground, coloured(RED, tree), coloured(BLUE, roof), metres=4).notes
    assert colours_on_the_agents_map((-8, 0), (6.5, 0), (3.5, 3)) == [RED, GREEN, GREEN]


def test_a_large_scene_gets_a_finer_map_and_the_same_mask():
    parts = coloured(GREEN, block((-12, 12), (-5, 5), 0.0, 0.2)), coloured(RED, block((4, 6), (1, 3), 0.5))
    prepared(*parts)
    size = Image.open("place.scene/mask.png").size
    prepared(*parts, metres=1.6)
    assert BirdsEye.of(open_site("place.scene")).image.size == size
    prepared(*parts, metres=4)
    assert BirdsEye.of(open_site("place.scene")).image.size == (3 * size[0], 3 * size[1])
    assert Image.open("place.scene/mask.png").size == size
    assert colours_on_the_agents_map((4.2, 1.2), (5.8, 2.8), (3.5, 2), (5, 3.5)) == [RED, RED, GREEN, GREEN]


def test_a_folder_of_the_last_release_is_the_same_when_prepared_again():
    """That is how the manual says to follow a file that has moved, and its studies must still run."""
    with tarfile.open(Path(__file__).parents[2] / "promises/version_1/scene.tar.xz") as archive:
        archive.extractall(filter="data")
    folder = Path("scene/yard.scene")
    (folder / "mask.png").unlink(missing_ok=True)  # It is larger than these tests' pictures.
    before, file = fingerprint(str(folder)), folder / json.loads((folder / "scene.json").read_text())["file"]
    moved = file.rename(f"moved{file.suffix}")
    assert "earlier release" in " ".join(proctor.prepare_splat(moved, out=folder).notes)
    assert fingerprint(str(folder)) == before
    assert load_scene(folder).overhead is None
