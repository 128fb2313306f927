import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import proctor
from proctor.cli import app
from tests.shipped import SHARED_DATA, needs_shared_data
from tests.sim.splat.made_files import ply, ply_columns, random_scene

PLANT = SHARED_DATA / "splats" / "plant"


def render(file, out, **changes):
    options = {"eye": "0,0,-1", "target": "0,0,0", "up": "0,-1,0", "fov-y": "51.282", "size": "640x480"}
    words = [word for name, value in (options | changes).items() for word in (f"--{name}", value)]
    done = CliRunner().invoke(
        app, ["splat", "render", str(file), *words, "--out", str(out)], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    return done.output


@pytest.fixture
def scene(tmp_path):
    columns = ply_columns(random_scene())
    columns["x"][:3] = np.nan
    (tmp_path / "scene.ply").write_bytes(ply(columns))
    return tmp_path / "scene.ply"


@needs_shared_data
@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ply", "compressed.ply", "splat", "v3.spz", "sog"])
def test_every_format_of_the_plant_matches_another_renderers_picture(tmp_path, ending):
    render(PLANT / f"plant.{ending}", tmp_path / "plant.png")
    ours, theirs = (
        np.array(Image.open(path).convert("RGB"), float)
        for path in (tmp_path / "plant.png", PLANT / "reference-front.png")
    )
    assert 10 * np.log10(255**2 / np.mean((ours - theirs) ** 2)) > 50


@pytest.mark.slow
@pytest.mark.parametrize("eye", ["-1,0.5,-3", "(-1, 0.5, -3)", "-1 .5 \N{MINUS SIGN}3e0"])
def test_the_command_saves_what_the_function_returns(scene, tmp_path, eye):
    output = render(scene, tmp_path / "new/view.PNG", eye=eye, size="48X32")
    picture = proctor.render_splat(scene, eye=(-1, 0.5, -3), target=(0, 0, 0), fov_y=51.282, size=(48, 32))
    np.testing.assert_array_equal(Image.open(tmp_path / "new/view.PNG"), picture.pixels)
    assert 2 < picture.depth[16, 24] < 4
    assert "Dropped 3 of 600" in output


@pytest.mark.slow
def test_an_empty_picture_says_where_the_scene_is(scene, tmp_path):
    assert "Nothing is in view" in render(scene, tmp_path / "view.png", eye="0,0,9", target="0,0,10")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"eye": "1,2"}, "--eye is '1,2'"),
        ({"eye": "1,5 2,5 3"}, "three numbers"),
        ({"eye": "nan,0,1"}, "three finite numbers"),
        ({"eye": "1e30,0,1"}, "three finite numbers"),
        ({"eye": "0,0,0"}, "same point"),
        ({"up": "0,0,2"}, "along the line of sight"),
        ({"up": "0,0,0"}, "Up is zero"),
        ({"fov-y": "180"}, "below 180"),
        ({"size": "640"}, "such as 640x480"),
        ({"size": "0x480"}, "from 1 to 8192"),
        ({"size": "640x0"}, "from 1 to 8192"),
        ({"size": "99999x480"}, "from 1 to 8192"),
        ({"device": "gpu"}, "cpu, cuda"),
        ({"spz-axes": "up"}, "rdf, rub"),
    ],
)
def test_mistakes_are_named(scene, tmp_path, changes, cause):
    with pytest.raises(proctor.ProctorError, match=cause):
        render(scene, tmp_path / "view.png", **changes)


def test_the_picture_cannot_replace_the_scene(scene):
    with pytest.raises(proctor.ProctorError, match=r"ending in \.png"):
        render(scene, scene)
