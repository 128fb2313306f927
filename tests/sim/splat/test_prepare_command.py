import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter
from typer.testing import CliRunner

import proctor
from proctor import ProctorError
from proctor.cli import app
from proctor.sim.splat.scene.folder import load_scene, read_record
from proctor.sim.splat.scene.frame import SceneFrame
from proctor.sim.splat.scene.ground import Grid, Ground
from proctor.sim.splat.scene.mask import draw_mask, no_strokes, read_mask
from proctor.sim.splat.scene.overhead import Overhead
from proctor.sim.splat.scene.preview_map import draw_preview_map
from tests.sim.splat.made_files import ply, ply_columns
from tests.sim.splat.phone_capture import phone_capture

ENDS_M = np.array([(-10, -6, 0), (6, 6, 0)])  # 20 m apart.


def prepare(*words):
    done = CliRunner().invoke(app, ["splat", "prepare", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture(scope="module", autouse=True)
def small_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proctor.sim.splat.scene.overhead._LONGER_SIDE_PX", 300)
        yield


def skip_the_preview_map(patch):
    """It is the slowest part of a run."""
    patch.setattr("proctor.api.splat_prepare.draw_preview_map", lambda *_: Figure((1, 1)))


@pytest.fixture(scope="module")
def capture():
    capture = phone_capture(3)
    full = capture.gaussians
    thinned = {name: getattr(full, name)[::2] for name in ("means", "quats", "scales", "opacities", "sh")}
    return replace(capture, gaussians=replace(full, **thinned))


@pytest.fixture(scope="module")
def runs(capture, tmp_path_factory):
    """A user's first run, and their second with a scale and a black stroke on the mask."""
    home = tmp_path_factory.mktemp("home")
    (home / "yard.ply").write_bytes(ply(ply_columns(capture.gaussians)))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        first = prepare("yard.ply")
        skip_the_preview_map(patch)
        shutil.copytree("yard.scene", "unscaled.scene")
        frame = read_record(home / "yard.scene").frame
        with Image.open("yard.scene/mask.png") as mask:
            per_unit = mask.width / (frame.high[0] - frame.low[0])
            x, y, _ = frame.to_world(capture.to_file((3, 0, 0))) / frame.metres_per_unit
            middle = (x - frame.low[0]) * per_unit, (frame.high[1] - y) * per_unit
            ImageDraw.Draw(mask).circle(middle, per_unit * capture.units_per_m, "black")
            mask.save("yard.scene/mask.png")
        ends = frame.to_world(capture.to_file(ENDS_M))[:, :2] / frame.metres_per_unit
        start, end = (f"{x:.4g},{y:.4g}" for x, y in ends)
        return home, first, prepare("yard.ply", "--from", start, "--to", end, "--metres", 20)


@pytest.fixture
def home(runs, tmp_path, monkeypatch):
    """A copy, which shows too that a folder and its file can move together."""
    skip_the_preview_map(monkeypatch)
    monkeypatch.chdir(shutil.copytree(runs[0], tmp_path / "moved"))
    return tmp_path / "moved"


@pytest.mark.slow
def test_a_scene_is_unscaled_until_two_points_from_its_first_map_are_given(runs, home, capture):
    assert "UNSCALED" in runs[1]
    assert "UNSCALED" not in runs[2]
    with pytest.raises(ProctorError, match=r"unscaled.*--metres"):
        load_scene(home / "unscaled.scene")
    scene, before = load_scene(home / "yard.scene"), read_record(home / "unscaled.scene").frame
    assert scene.frame.metres_per_unit * capture.units_per_m == pytest.approx(1, abs=0.005)
    assert scene.frame.model_dump(exclude="metres_per_unit") == before.model_dump(exclude="metres_per_unit")
    np.testing.assert_allclose(scene.gaussians.means, capture.gaussians.means)
    assert capture.figures(scene.frame, scene.ground)["height_rms_m"] < 0.03


@pytest.mark.slow
def test_paint_lands_where_it_was_put_and_later_runs_keep_it(runs, home, capture):
    assert "takes away 3." in runs[2] or "takes away 4." in runs[2]
    before = load_scene(home / "yard.scene")
    places = before.frame.to_world(capture.to_file([(3, 0, 0), (1, 0, 0), (3, 2, 0), (3, -2, 0)]))[:, :2]
    assert before.ground.walkable[before.ground.grid.cells(places)].tolist() == [False, True, True, True]

    with Image.open("yard.scene/mask.png") as mask:
        hole_m = before.frame.to_world(capture.to_file((*capture.holes[0].centre, 0)))[:2]
        low_m, high_m = before.frame.box_m[:, :2]
        right, up = (hole_m - low_m) / (high_m - low_m) * mask.size
        ImageDraw.Draw(mask).circle((right, mask.height - up), mask.width / 10, "white")
        mask.save("painted.jpg")
    (home / "yard.ply").rename("renamed.ply")
    up_as_printed = np.round(before.frame.up, 4)
    proctor.prepare_splat("renamed.ply", out="yard.scene", mask="painted.jpg", up=up_as_printed)
    after = load_scene(home / "yard.scene")
    assert after.frame == before.frame
    hole = after.ground.grid.cells(hole_m)
    assert (before.ground.walkable[hole], after.ground.walkable[hole]) == (False, True)
    assert not after.ground.trusted[hole]
    assert not after.ground.walkable[after.ground.grid.cells(places[0])]


@pytest.mark.slow
def test_a_given_up_replaces_the_estimate_and_keeps_the_scale(home, capture):
    with pytest.raises(ProctorError, match="would not fit"):
        proctor.prepare_splat("yard.ply", up=capture.up)
    (home / "yard.scene/mask.png").unlink()
    prepared = proctor.prepare_splat("yard.ply", up=3 * capture.up)
    np.testing.assert_allclose(prepared.up, capture.up)
    assert prepared.metres_per_unit * capture.units_per_m == pytest.approx(1, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"up": (0, 0, 0)}, "Give a direction"),
        ({"metres": 3}, "two points and their distance"),
        ({"between": [(0, 0)], "metres": 3}, "two points and their distance"),
        ({"between": [(0, 0), (1, 1)], "metres": float("nan")}, "above 0"),
        ({"between": [(0, 0), (900, 700)], "metres": 3}, "not in pixels"),
        ({"out": "."}, "not a prepared scene"),
        ({"spz_axes": "rdf"}, "other SPZ axes"),
    ],
)
def test_mistakes_are_named_and_change_nothing(home, options, message):
    before = read_record(home / "yard.scene")
    with pytest.raises(ProctorError, match=message):
        proctor.prepare_splat("yard.ply", **options)
    assert read_record(home / "yard.scene") == before


@pytest.mark.slow
def test_a_distance_in_centimetres_is_refused(home):
    frame = read_record(home / "yard.scene").frame
    with pytest.raises(ProctorError, match="distance is in metres"):
        proctor.prepare_splat("yard.ply", between=[frame.low[:2], frame.high[:2]], metres=4000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("yard.ply", lambda old: old[:-4] + bytes(4), "has changed"),
        ("yard.scene/ground.npz", lambda old: old[:99], "does not match"),
        ("yard.scene/scene.json", lambda old: old[:99], "damaged"),
        ("yard.scene/scene.json", lambda old: json.dumps({"format_version": 3}).encode(), "Upgrade Proctor"),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused(home, name, spoil, message):
    (home / name).write_bytes(spoil((home / name).read_bytes()))
    with pytest.raises(ProctorError, match=message):
        load_scene(home / "yard.scene")


def test_the_maps_axes_do_not_depend_on_the_scale():
    frame = SceneFrame(up=(0, 0, 1), origin=(0, 0, 0), low=(-1, 2, 0), high=(3, 5, 1), metres_per_unit=5)
    grid = Grid.over(frame)
    cells = np.ones(grid.shape, bool)
    overhead = Overhead(np.zeros((*grid.shape, 3), np.uint8), grid)
    preview_map = draw_preview_map(
        overhead, Ground(grid, cells.astype(np.float32), cells, cells), frame, "$a", True
    )
    for image in (image for panel in preview_map.axes for image in panel.images):
        assert image.get_extent() == pytest.approx((-1, 3, 2, 5))
    assert len(preview_map.axes[0].images) == 1


@pytest.mark.parametrize("high", [(30, 3, 1), (30, 14, 1), (30, 30, 1), (3, 30, 1)])
def test_no_label_of_the_map_is_off_the_page(high):
    frame = SceneFrame(up=(0, 0, 1), origin=(0, 0, 0), low=(0, 0, 0), high=high, metres_per_unit=1)
    grid = Grid.over(frame)
    cells, overhead = np.ones(grid.shape, bool), Overhead(np.zeros((*grid.shape, 3), np.uint8), grid)
    figure = draw_preview_map(overhead, Ground(grid, cells * 1.0, cells, cells), frame, "yard", True)
    drawn = figure.get_tightbbox()
    assert (drawn.min >= 0).all()
    assert (drawn.max <= figure.get_size_inches()).all()


OVERHEAD = Overhead(
    np.random.default_rng(0).integers(0, 256, (30, 30, 3), np.uint8).repeat(8, 0).repeat(8, 1),
    Grid((0, 0), (240, 240), 0.1),
)
BLANK = draw_mask(OVERHEAD, np.tri(240, dtype=bool), no_strokes(OVERHEAD))


def layer(softness=0):
    image = Image.new("RGBA", BLANK.size)
    for middle, colour in (((60, 50), "white"), ((170, 150), "black")):
        brush = Image.new("L", BLANK.size)
        ImageDraw.Draw(brush).circle(middle, 25, 255)
        stroke = Image.new("RGBA", BLANK.size, colour)
        stroke.putalpha(brush.filter(ImageFilter.GaussianBlur(softness)))
        image.alpha_composite(stroke)
    return image


def painted(softness=0, beneath=BLANK):
    return Image.alpha_composite(beneath.convert("RGBA"), layer(softness)).convert("RGB")


def turned_by_exif():
    image = painted().rotate(90)
    image.getexif()[0x0112] = 6
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("plain.png", painted()),
        ("soft.png", painted(softness=4)),
        ("lossy.jpg", painted()),
        ("lossy.webp", painted()),
        ("print.jpg", painted().convert("CMYK")),
        ("grey.bmp", painted().convert("L")),
        ("palette.gif", painted()),
        ("deep.png", Image.fromarray(np.array(painted().convert("L"), np.uint16) * 257)),
        ("float.tif", Image.fromarray(np.array(painted().convert("L"), np.float32) / 255)),
        ("layer.png", layer(softness=4)),
        ("grey layer.png", layer().convert("LA")),
        ("palette layer.png", layer().quantize()),
        ("turned.jpg", turned_by_exif()),
    ],
)
def test_a_mask_reads_the_same_however_it_is_saved(tmp_path, name, image):
    image.save(tmp_path / name, exif=image.getexif() or b"")
    strokes = read_mask(tmp_path / name, OVERHEAD)
    for found, middle in ((strokes.white, (60, 50)), (strokes.black, (170, 150))):
        distances = np.linalg.norm(np.dstack(np.indices((240, 240))[::-1]) - middle, axis=2)[::-1]
        assert found[distances < 22].all()
        assert not found[distances > 28].any()


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (painted().resize((120, 120)), "without cropping or resizing"),
        (painted().rotate(180), "does not line up"),
        (painted().convert("1"), "turned to black and white"),
        (painted(beneath=Image.new("RGB", BLANK.size, "white")), "white background"),
        (Image.composite(Image.new("RGB", BLANK.size, "red"), BLANK, layer()), "in colour"),
    ],
)
def test_a_mask_that_would_be_misread_is_refused(tmp_path, image, message):
    image.save(tmp_path / "mask.png")
    with pytest.raises(ProctorError, match=message):
        read_mask(tmp_path / "mask.png", OVERHEAD)
