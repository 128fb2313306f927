from contextlib import closing
from itertools import permutations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from proctor.arm.reset_check.changes import changes
from proctor.arm.reset_check.projection import Projection, check_outline, check_shape
from proctor.core.errors import ProctorError
from proctor.core.mat import MARKS_M, cell
from proctor.core.tabletop import Item, Placement
from proctor.sim.tabletop.rig import open_twin
from tests.arm.resets import (
    MISTAKES,
    SIZE,
    SPEC,
    Photographer,
    Stand,
    by_hand,
    planned_scenes,
    true_marks,
    true_pixels,
    with_mistake,
)

PHYSICAL = SPEC.model_copy(update={"simulated": False})
CUP = Item(id="cup_a", name="cup", category="cup", size_m=(0.05, 0.05, 0.05), states=("open", "closed"))
OTHER_CUP = CUP.model_copy(update={"id": "cup_b"})
PEN = Item(id="pen", name="pen", category="pen", size_m=(0.1, 0.01, 0.01))
BLOCK = Item(id="block", name="block", category="block", size_m=(0.03, 0.03, 0.03))


@pytest.fixture(autouse=True)
def own_lab(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("PROCTOR_TABLE", raising=False)


@pytest.fixture(scope="module")
def scenes():
    return list(planned_scenes(2, "protocol.fraction=0.1"))


@pytest.fixture(scope="module")
def camera():
    with closing(Photographer()) as camera:
        yield camera


@pytest.fixture
def shoot(camera):
    rng = np.random.default_rng(0)
    return lambda scene, **bump: camera.photograph(scene, rng, **bump)


def at(item, x_m, y_m, **more):
    return Placement(item=item, x_m=x_m, y_m=y_m, **more)


def listed(*given):
    return [f"{c.action} {c.placement.item.name} {c.words}".strip() for c in changes(*given)]


def registered(folder, scene, pixels, spec=SPEC):
    stand = Stand(folder, spec)
    stand.show(scene, pixels).register(true_marks())
    stand.table.start()
    return stand


def test_cells_are_named_as_someone_facing_the_robot_reads_them():
    assert [cell(point) for point in [(-0.1, -0.35), (0.34, 0.34), (0.15, 0)]] == ["A1", "N9", "H6"]
    assert cell((0.4, -0.1)) == "40 cm ahead of the robot and 10 cm to its right"


def test_only_changes_are_listed_with_removals_first():
    before = [at(CUP, 0.21, 0.01), at(PEN, 0.11, 0.11, yaw_deg=170), at(BLOCK, 0.21, -0.11)]
    after = [at(OTHER_CUP, 0.03, -0.22, in_bowl=True, closed=True), at(CUP, 0.21, 0.01, yaw_deg=50)]
    assert listed(before, [*after, at(PEN, 0.11, 0.11, yaw_deg=-150)]) == [
        "remove block from E7",
        "turn pen in J5, 40° anticlockwise",
        "add cup in the bowl, lid on",
        "keep cup in H7, lid off",
    ]


def test_identical_objects_need_not_change_places():
    before, after = ([at(a, 0.2, 0), at(b, 0.2, 0.1)] for a, b in permutations([CUP, OTHER_CUP]))
    assert [change.action for change in changes(before, after)] == ["keep", "keep"]


def test_an_object_that_the_arm_moved_is_not_said_to_be_where_it_was():
    before, after = [at(BLOCK, 0.21, 0.01)], [at(BLOCK, 0.21, 0.11)]
    assert listed(before, after) == ["move block from H7 to J7"]
    assert listed(before, after, {"block"}) == ["move block to J7"]
    assert listed(before, before, {"block"}) == ["restore block at H7"]


def test_rough_clicks_draw_objects_where_the_twin_projects_them(tmp_path, scenes, shoot):
    rng, stand = np.random.default_rng(0), Stand(tmp_path)
    stand.show(scenes[0], shoot(scenes[0])).register(true_marks() + rng.uniform(-6, 6, (4, 2)))
    for scene in scenes[::10]:
        stand.table.show(scene)
        for item in (item for item in stand.table.state()["items"] if item["action"] != "remove"):
            truly = true_pixels([(*point, 0) for point in item["outline"]])
            assert np.abs(item["outline_px"] - truly).max() < 1.5
    tops_m = np.column_stack([rng.uniform(0, 0.3, 20), rng.uniform(-0.3, 0.3, 20), np.full(20, 0.06)])
    drawn = Projection.through(true_marks(), SIZE).pixels(tops_m[:, :2], 0.06)
    assert np.abs(drawn - true_pixels(tops_m)).max() < 0.1


def test_of_all_orders_of_the_marks_only_the_right_one_registers_from_any_side():
    rng, size = np.random.default_rng(0), (1280, 720)
    for _ in range(6):
        turn = Rotation.from_euler("xz", [180 + rng.uniform(0, 50), rng.uniform(0, 360)], degrees=True)
        seen = turn.inv().apply([(x - 0.1, y, 0) for x, y in MARKS_M]) + np.array(
            [0, 0, rng.uniform(1.1, 1.4)]
        )
        marks = 900 * seen[:, :2] / seen[:, 2:] + np.array(size) / 2 + rng.uniform(-2, 2, (4, 2))
        accepted = []
        for order in permutations(range(4)):
            try:
                check_outline(marks[list(order)], size)
                check_shape(marks[list(order)], size)
            except ProctorError:
                continue
            accepted.append(order)
        assert accepted == [(0, 1, 2, 3)]


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [
        (true_marks()[::-1], "anticlockwise"),
        (true_marks()[[0, 2, 1, 3]], "do not go round"),
        (true_marks()[[1, 2, 3, 0]], "on mark 2"),
        (true_marks()[[0, 1, 1, 3]], "2 and 3 are in the same place"),
        ([(50, 50), (200, 52), (400, 50), (200, 300)], "in a line"),
        ([(-5, 50), (200, 50), (400, 300), (50, 300)], "Click 1 is outside"),
        ([(100, 100), (400, 100), (600, 400), (300, 400)], "shape"),
    ],
)
def test_bad_clicks_are_refused_with_the_cause_and_save_nothing(tmp_path, scenes, shoot, clicks, cause):
    with pytest.raises(ProctorError, match=cause):
        Stand(tmp_path / "table").show(scenes[0], shoot(scenes[0])).register(clicks)
    assert not (tmp_path / "table").exists()


@pytest.mark.slow
@pytest.mark.parametrize("with_marks", [True, False])
def test_wrong_resets_warn_and_right_ones_do_not(tmp_path, scenes, shoot, with_marks):
    rng, stand, right, wrong = np.random.default_rng(2), Stand(tmp_path), [], []
    items = list(dict.fromkeys(placed.item for scene in scenes for placed in scene.placements))
    if with_marks:
        stand.show(scenes[0], shoot(scenes[0])).register(true_marks())
    for index, scene in enumerate(scenes[:: len(scenes) // 12]):
        assert stand.show(scene, shoot(scene)).start().mismatch is None
        right.append(stand.show(scene, shoot(by_hand(scene, rng))).check())
        for kind in (("moved", "swapped")[index % 2], list(MISTAKES)[index % len(MISTAKES)]):
            if mistake := with_mistake(scene, kind, items, rng):
                wrong.append(stand.see(shoot(mistake[0])).check())
    assert len(wrong) >= 16
    assert np.mean([check.mismatch >= 1 for check in wrong]) >= 0.95
    assert not any(check.warnings for check in right)
    assert all(("photograph" in "".join(check.warnings)) == (check.mismatch >= 1) for check in wrong)


def test_after_a_restart_it_knows_the_photograph_and_what_the_arm_moved(tmp_path, scenes, shoot):
    scene = next(scene for scene in scenes if len(scene.placements) == 3)
    registered(tmp_path, scene, shoot(scene))
    taken, *left = scene.placements
    stand = Stand(tmp_path)
    state = stand.show(scene, shoot(scene.model_copy(update={"placements": left}))).state()
    assert [(item["action"], item["name"]) for item in state["items"]] == [
        ("restore", taken.item.name),
        *(("keep", placed.item.name) for placed in left),
    ]
    assert state["warnings"] == (f"The table differs from the first photograph at the {taken.item.name}.",)
    assert not stand.see(shoot(scene)).start().warnings


def test_a_wrong_first_photograph_is_replaced_only_on_request_and_is_kept(tmp_path, scenes, shoot):
    stand = Stand(tmp_path)
    stand.show(None, shoot(scenes[0]), key="../desk").start()
    assert stand.show(None, shoot(scenes[20]), key="../desk").start().warnings
    with pytest.raises(ProctorError, match="has started"):
        stand.table.replace_photograph(2)
    assert stand.show(None, shoot(scenes[20]), key="../desk").check().warnings
    with pytest.raises(ProctorError, match="scene has changed"):
        stand.table.replace_photograph(2)
    stand.table.replace_photograph(3)
    assert Stand(tmp_path).show(None, shoot(scenes[20]), key="../desk").check().mismatch < 1
    assert len(list(tmp_path.glob("photographs/*/*/*.jpg"))) == 2


def test_a_bump_between_demonstrations_and_trials_is_noticed(tmp_path, scenes, shoot):
    registered(tmp_path / "demos/table", scenes[0], shoot(scenes[0]), PHYSICAL)
    study, scene, bump = Stand(tmp_path / "study/table", PHYSICAL), scenes[30], {"turn_deg": (0, 1, 0)}
    assert study.show(scene, shoot(scene)).check().camera_shift_px < 1
    check = study.see(shoot(scene, **bump)).start()
    assert check.camera_shift_px == pytest.approx(12, abs=2)
    assert "has moved" in check.warnings[0]
    assert study.show(scene, shoot(scene)).start().mismatch is None, "A bumped view must not be kept."

    study.show(scene, shoot(scene, **bump)).register(true_marks() + np.array([12, 0]))
    assert (study.table.check().warnings, study.table.check().mismatch) == ((), None)


def test_a_study_can_be_given_a_datasets_registration(tmp_path, scenes, shoot, monkeypatch):
    registered(tmp_path / "demos/table", scenes[0], shoot(scenes[0]))
    slid = shoot(scenes[9], slide_m=(0, 0.01, 0))
    assert not Stand(tmp_path / "study/table").show(scenes[9], slid).check().warnings
    monkeypatch.setenv("PROCTOR_TABLE", str(tmp_path / "demos"))
    assert "has moved" in Stand(tmp_path / "study/table").show(scenes[9], slid).check().warnings[0]
    monkeypatch.setenv("PROCTOR_TABLE", str(tmp_path / "typo"))
    with pytest.raises(ProctorError, match="PROCTOR_TABLE names"):
        Stand(tmp_path / "study/table")


def test_hidden_marks_are_no_bump_but_a_covered_lens_is_reported(tmp_path, scenes, shoot):
    stand = registered(tmp_path, scenes[0], shoot(scenes[0]))
    with closing(Photographer(mat=False)) as bare:
        without_mat = bare.photograph(scenes[9], np.random.default_rng(0))
    assert not stand.show(scenes[9], without_mat).check().warnings
    assert "marks are not where" in stand.show(scenes[0], np.zeros_like(without_mat)).check().warnings[0]


def test_a_later_format_is_refused(tmp_path, scenes, shoot):
    registered(tmp_path, scenes[0], shoot(scenes[0]))
    view = tmp_path / "views/1.json"
    view.write_text(view.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ProctorError, match="later Proctor"):
        Stand(tmp_path)


def test_the_twin_shows_the_marks_only_when_asked():
    for settings, shown in (({}, False), ({"mat": True}, True)):
        with closing(open_twin({"spec": SPEC.model_dump(), **settings})) as twin:
            pixels = twin.observe(["middle"]).frames["middle"].pixels
        assert [pixels[y, x].max() < 60 for x, y in true_marks().astype(int)] == [shown] * 4
