import gzip
import struct
from dataclasses import replace

import numpy as np
import pytest

from proctor import ProctorError
from proctor.core.limits import SPLAT_BYTES
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.formats import load
from proctor.sim.splat.gaussians import SH_DC
from proctor.sim.splat.rendering import open_renderer
from tests.shipped import SHARED_DATA, needs_shared_data
from tests.sim.splat import made_files as made
from tests.sim.splat.made_files import (
    assert_same_scene,
    ply,
    ply_columns,
    random_scene,
    sog_members,
    spz,
    zipped,
)

SCENE = random_scene(300, 1)
COLUMNS = ply_columns(SCENE)


@pytest.fixture
def read(tmp_path):
    def save_and_load(content, name="scene.ply", **options):
        (tmp_path / name).write_bytes(content)
        return load(tmp_path / name, **options)

    return save_and_load


def without(*prefixes):
    return {name: column for name, column in COLUMNS.items() if not name.startswith(prefixes)}


@pytest.mark.slow
@pytest.mark.parametrize("degree", range(5))
@pytest.mark.parametrize(("kind", "tolerance"), [("ply", 1e-5), ("ply_compressed", 0.03)])
def test_gsplats_ply_files_at_every_degree(read, kind, tolerance, degree):
    scene = random_scene(degree=degree)
    loaded = read(made.by_gsplat(scene, kind))
    assert_same_scene(loaded.gaussians, scene, tolerance)
    assert loaded.notes == ()


@pytest.mark.slow
def test_gsplats_splat_file(read):
    scene = random_scene()
    assert_same_scene(read(made.by_gsplat(scene, "splat"), "Scene.SPLAT").gaussians, scene, 0.03)


@pytest.mark.slow
def test_an_old_compressed_ply_has_no_colour_range(read):
    header, body = made.by_gsplat(random_scene(200), "ply_compressed").split(b"end_header\n")
    lines = [line for line in header.splitlines(True) if not line.endswith((b"_r\n", b"_g\n", b"_b\n"))]
    old = read(b"".join(lines) + b"end_header\n" + body[:48] + body[72:]).gaussians
    new = read(header + b"end_header\n" + body[:48] + np.float32([0, 0, 0, 1, 1, 1]).tobytes() + body[72:])
    assert_same_scene(old, new.gaussians, 1e-6)


@pytest.mark.parametrize("degree", range(4))
@pytest.mark.parametrize("version", [3, 4])
def test_gsplys_spz_files_at_every_degree(tmp_path, version, degree):
    scene = random_scene(degree=degree)
    path = made.by_gsply_spz(scene, tmp_path / "scene.spz", version)
    assert_same_scene(load(path, spz_axes="RDF").gaussians, scene, 0.07)


@pytest.mark.parametrize("degree", range(5))
@pytest.mark.parametrize("version", [2, 3, 4])
def test_spz_at_every_version_and_degree(read, version, degree):
    scene = random_scene(degree=degree)
    loaded = read(spz(scene, version, flags=degree % 2), spz_axes="rdf").gaussians
    # Version 2 derives w from the other three, coarsely when it is small.
    assert_same_scene(loaded, scene, 0.12 if version == 2 else 0.035)
    assert loaded.antialiased == degree % 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stated", "signs"),
    [(None, (1, -1, -1)), (6, (1, 1, 1)), (7, (-1, -1, 1)), (8, (1, -1, 1)), (1, (-1, 1, -1))],
)
def test_an_spz_is_turned_to_match_ply_with_its_colours(read, stated, signs):
    scene, version = random_scene(degree=4), 3 if stated == 7 else 4
    extensions = struct.pack("<II2sIII", 1, 2, b"..", 0xADBE0003, 4, stated or 0)
    stored = read(spz(scene, version), spz_axes="rdf").gaussians
    turned = read(spz(scene, version, flags=2, extensions=extensions))
    camera = PinholeCamera.look_at((1, 2, 3), (0, 0, 0), (0, 1, 0), fov_y_deg=40, size=(60, 40))
    moved = replace(camera, eye=camera.eye * signs, rotation=camera.rotation * signs)
    (expected,), (view,) = (
        open_renderer(stored).render([camera]),
        open_renderer(turned.gaussians).render([moved]),
    )
    np.testing.assert_allclose(view.colour, expected.colour, atol=0.005)
    assert ("upside down" in "".join(turned.notes)) == (stated is None)


@pytest.mark.slow
@pytest.mark.parametrize("degree", range(4))
def test_sog_as_a_zip_or_a_folder_at_every_degree(read, tmp_path, degree):
    scene = random_scene(degree=degree)
    members = sog_members(scene)
    for name, content in members.items():
        (tmp_path / name).write_bytes(content)
    by_hand = zipped(members | {"../__MACOSX/._meta.json": b""}, folder="my scene/")
    for loaded in (
        load(tmp_path),
        load(tmp_path / "meta.json"),
        read(zipped(members), "a.sog"),
        read(by_hand),
    ):
        assert_same_scene(loaded.gaussians, scene, 0.02)


@needs_shared_data
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "tolerance"), [("4_0", 1e-4), ("playbot-4.compressed.ply", 0.05), ("playbot-4.v4.spz", 0.07)]
)
def test_a_real_converters_files_with_view_dependent_colour_agree(name, tolerance):
    expected, scene = (
        load(SHARED_DATA / "splats/playbot" / file).gaussians for file in ("playbot-4.ply", name)
    )
    if name.endswith(".spz"):  # It cannot hold larger coefficients.
        expected.sh[:, 0] = expected.sh[:, 0].clip(-0.5 / 0.15, 0.5 / 0.15)
        expected.sh[:, 1:] = expected.sh[:, 1:].clip(-1, 1)
    assert_same_scene(scene, expected, tolerance)


@pytest.mark.parametrize(
    "content",
    [
        ply(dict(sorted(COLUMNS.items()))),
        ply({"label": np.zeros(300, np.uint8)} | COLUMNS | {"nx": COLUMNS["x"]}),
        ply({name: column.astype(float) for name, column in COLUMNS.items()}),
        ply(COLUMNS, "binary_big_endian"),
        b"\xef\xbb\xbf" + ply(COLUMNS, "ascii", newline="\r\n") + b"\r\n",
        ply(COLUMNS, extra="comment Cour d'été\nelement face 0\nproperty list uchar int vertex_indices"),
        ply(COLUMNS, extra="element version 3\nproperty uchar version") + b"\1\5\0",
    ],
    ids=["sorted", "other columns", "doubles", "big-endian", "text", "comment", "more tables"],
)
def test_ply_as_other_tools_save_it(read, content):
    assert_same_scene(read(content, "named wrongly.spz").gaussians, SCENE, 1e-5)


def test_byte_colours_two_scales_and_antialiasing(read):
    colours = dict(zip(("red", "green", "blue"), np.tile(np.uint8([[255], [51], [0]]), 300), strict=True))
    loaded = read(ply(without("f_", "scale_2") | colours, extra="comment SplatRenderMode: mip"))
    assert loaded.gaussians.sh[7, 0] * SH_DC + 0.5 == pytest.approx([1, 0.2, 0], abs=1e-6)
    assert loaded.gaussians.scales[7] == pytest.approx([*SCENE.scales[7, :2], 0], rel=1e-5)
    assert loaded.gaussians.antialiased
    assert "2DGS" in loaded.notes[0]
    assert not read(ply(COLUMNS, extra="comment antialiased 0")).gaussians.antialiased


def test_rows_that_are_not_numbers_are_dropped_and_counted(read):
    columns = {name: column.copy() for name, column in COLUMNS.items()}
    columns["x"][0], columns["opacity"][1], columns["f_rest_8"][2] = np.nan, np.nan, np.inf
    columns["scale_1"][3] = 500
    for part in range(4):
        columns[f"rot_{part}"][4] = 0
    loaded = read(ply(columns))
    np.testing.assert_array_equal(loaded.gaussians.means, SCENE.means[5:])
    assert loaded.notes[0].startswith("Dropped 5 of 300 ")


def test_an_infinite_opacity_logit_is_opaque_or_clear(read):
    loaded = read(ply(COLUMNS | {"opacity": np.tile(np.float32([np.inf, -np.inf]), 150)}))
    assert (loaded.gaussians.opacities.tolist(), loaded.notes) == ([1, 0] * 150, ())


def test_positions_keep_their_frame_and_every_bit(read):
    far = COLUMNS["x"] + np.float32(200)
    loaded = read(ply(COLUMNS | {"x": far}))
    np.testing.assert_array_equal(loaded.gaussians.means, np.c_[far, SCENE.means[:, 1:]])
    assert loaded.notes == ()


def test_doubtful_files_get_a_note(read):
    assert "around the origin" in read(ply(COLUMNS | {"y": COLUMNS["y"].astype(float) + 5e6})).notes[0]
    plain = {f"scale_{axis}": SCENE.scales[:, axis] for axis in range(3)} | {"opacity": SCENE.opacities}
    assert "plain values" in read(ply(COLUMNS | plain)).notes[0]


POINTS = without("f_", "scale", "rot", "opacity")
REFUSED = {
    "a mesh": ply(POINTS, extra="element face 2\nproperty list uchar int vertex_indices"),
    "a point cloud": ply(POINTS),
    "no column opacity": ply(without("opacity")),
    "8 f_rest columns": ply(without("f_rest_8")),
    "299 of its 300 vertex rows": ply(COLUMNS)[:-1],
    "header has no end": ply(COLUMNS)[:56].rpartition(b"\n")[0],
    "none of its Gaussians": ply(COLUMNS | {"z": COLUMNS["z"] * np.nan}),
    "holds no Gaussians": ply(COLUMNS).replace(b"vertex 300", b"vertex 0"),
    "over 60,000,000 Gaussians": ply(COLUMNS).replace(b"vertex 300", b"vertex 60000001"),
    "it is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n",
    "a web page": b"\n<!DOCTYPE html><title>Sign in</title>" * 32,
    "contents are not PLY": np.random.default_rng(0).bytes(3200),
    "not whole rows of 32": (struct.pack("<6f8B", *[1] * 10, 255, 128, 128, 128) * 3)[:-1],
    "gzip archive, but not an SPZ": gzip.compress(ply(COLUMNS)),
    "SPZ version 1": spz(SCENE, 1),
    "SPZ version 5": spz(SCENE, 5),
    "too little data for 301": spz(SCENE, 4, count=301),
    "claims 50,000,000 Gaussians in only": spz(SCENE, 3, count=50_000_000),
    "coordinate system, number 9": spz(SCENE, 4, flags=2, extensions=struct.pack("<III", 0xADBE0003, 4, 9)),
    "zip, but not of one SOG": zipped({"scene.ply": ply(COLUMNS)}),
    "SOG version 4": zipped(sog_members(SCENE, version=4)),
    "claims 9,000,000 Gaussians in only": zipped(sog_members(SCENE, count=9_000_000)),
    "meta.json has no 'files'": zipped(sog_members(SCENE, quats={})),
    "other.webp is missing": zipped(sog_members(SCENE, quats={"files": ["other.webp"]})),
    "outside its folder": zipped(sog_members(SCENE, quats={"files": ["../quats.webp"]})),
    "sh0.webp is not a whole WebP": zipped(sog_members(SCENE) | {"sh0.webp": b"RIFF"}),
    "far larger than": zipped(sog_members(SCENE) | {"sh0.webp": made.webp(np.zeros((1024**2, 3)), 1024)}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_says_what_the_file_is(read, cause):
    with pytest.raises(ProctorError, match=f"Cannot read .*scene.splat: .*{cause}"):
        read(REFUSED[cause], "scene.splat")


@pytest.mark.parametrize("degree", range(5))
def test_sog_version_3_at_every_degree(read, degree):
    scene = random_scene(300, degree)
    loaded = read(zipped(made.sog_3_members(scene, model="antialiased")), "a.sog").gaussians
    assert_same_scene(loaded, scene, 0.03)
    assert loaded.antialiased


def test_the_worked_values_of_sog_version_3(read):
    """The specification gives these bytes for no turn and a half turn, and for opacities of 1 and over."""
    images = {
        "quats.webp": made.webp(np.array([(128, 128, 128), (218, 218, 128)])),
        "sh0.webp": made.webp(np.array([(0, 0, 0, 204), (0, 0, 0, 255)])),
    }
    loaded = read(zipped(made.sog_3_members(random_scene(2)) | images), "a.sog").gaussians
    np.testing.assert_allclose(loaded.quats, [(1, 0, 0, 0), (0, 0.5**0.5, 0.5**0.5, 0)], atol=0.004)
    assert loaded.opacities.tolist() == [1, 1]


def test_paths_that_hold_no_scene(tmp_path):
    with pytest.raises(ProctorError, match="No such file"):
        load(tmp_path / "absent.ply")
    with pytest.raises(ProctorError, match="a folder with no meta"):
        load(tmp_path)
    (tmp_path / "lod-meta.json").write_text("{}")
    with pytest.raises(ProctorError, match="filenames is missing or wrong in its lod-meta"):
        load(tmp_path / "lod-meta.json")
    with (tmp_path / "huge.ply").open("wb") as sparse:
        sparse.truncate(SPLAT_BYTES.most + 1)
    with pytest.raises(ProctorError, match="over 16 GiB"):
        load(tmp_path / "huge.ply")


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["ply", "text", "ply_compressed", "spz 3", "spz 4", "sog", "sog 3"])
def test_a_damaged_file_is_refused_or_gives_finite_values(read, kind):
    content = {
        "text": lambda: ply(ply_columns(random_scene(5)), "ascii"),
        "spz 3": lambda: spz(SCENE, 3),
        "spz 4": lambda: spz(SCENE, 4),
        "sog": lambda: zipped(sog_members(SCENE)),
        "sog 3": lambda: zipped(made.sog_3_members(SCENE)),
    }.get(kind, lambda: made.by_gsplat(SCENE, kind))()
    rng = np.random.default_rng(0)
    for length in rng.integers(4, len(content) - 30, 15):
        with pytest.raises(ProctorError, match="cut short or damaged"):
            read(content[:length])
    for place in np.geomspace(4, len(content) - 1, 60).astype(int):
        try:
            scene = read(content[:place] + rng.bytes(1) + content[place + 1 :]).gaussians
        except ProctorError:
            continue
        assert all(np.isfinite(array).all() for array in vars(scene).values())
