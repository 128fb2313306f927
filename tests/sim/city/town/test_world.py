"""The town's keys and pictures, against what Unity does."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from proctor import ProctorError
from proctor.sim.city.actions import ACTIONS, FRONT, MAP, KeyPress, UnusableReply
from proctor.sim.city.town import maps, views
from proctor.sim.city.town.env import TownEnv
from proctor.sim.city.town.planning import SIDE_M, plan_town
from proctor.sim.city.town.walking import StreetPose, after
from proctor.sim.splat.campus.building import cover
from tests.sim.city.town.driving import ROUND, TO_THE_END, drive

TOWN = plan_town(0)


def between(start, end):
    """Junctions are numbered in rows of five, from the south-west corner."""
    return StreetPose(next(segment for segment in TOWN.segments if segment.name == f"{start}-{end}"))


EASTWARDS = between(11, 12)


def red(image):
    return np.argwhere((np.array(image) == (255, 0, 0)).all(axis=-1))


def test_walks_are_about_3_8_and_14_metres_and_no_hold_exceeds_5_seconds():
    walked = [drive(TOWN, EASTWARDS, key).along_m for key in ("W.S", "W.M", "W.L", "W")]
    assert walked == pytest.approx([2.8, 8.4, 14, 5.6])
    assert after(TOWN, EASTWARDS, KeyPress("W", 60)).along_m == 14


def test_turns_persist_while_walking_and_s_undoes_them():
    turned = [drive(TOWN, EASTWARDS, key).yaw_deg for key in ("A.S", "A.M", "D.L", "D", "A.L A.L A.L")]
    assert turned == [30, 60, -90, -12, -90]
    assert after(TOWN, EASTWARDS, KeyPress("A")).yaw_deg == pytest.approx(14.4)
    assert [drive(TOWN, EASTWARDS, keys).pitch_deg for keys in ("Q.L", "E.L", "Q.L E.S")] == [75, -85, 45]
    assert drive(TOWN, EASTWARDS, "A.S Q.S W.L") == StreetPose(EASTWARDS.segment, 14, 30, 30)
    assert drive(TOWN, EASTWARDS, "A.S Q.S W.L S") == StreetPose(EASTWARDS.segment, 14)


def test_walking_stops_at_both_ends_and_goes_back_only_beyond_a_right_angle():
    end = drive(TOWN, EASTWARDS, TO_THE_END)
    assert end.along_m == pytest.approx(end.segment.length_m - 2.1)
    assert drive(TOWN, end, "W.L") == end
    assert drive(TOWN, EASTWARDS, "W.L A.L W.S").along_m == pytest.approx(16.8)
    assert drive(TOWN, EASTWARDS, "W.L A.L A W.S").along_m == pytest.approx(11.2)
    assert drive(TOWN, end, f"{ROUND} {TO_THE_END}").place == EASTWARDS.place


@pytest.mark.parametrize(("key", "ahead", "behind"), [("LEFT", 17, 6), ("UP", 13, 10), ("RIGHT", 7, 16)])
def test_branches_are_relative_to_the_way_in_and_work_only_facing_an_end(key, ahead, behind):
    for look_keys in ("", "A.L", "D.M Q.S"):
        assert drive(TOWN, EASTWARDS, f"{TO_THE_END} {look_keys} {key}") == between(12, ahead)
        assert drive(TOWN, EASTWARDS, f"{ROUND} {look_keys.replace('.L', '.M')} {key}") == between(11, behind)
    for keys in ("", "W.L", f"W.S {ROUND}", f"{TO_THE_END} {ROUND}"):
        pose = drive(TOWN, EASTWARDS, keys)
        assert drive(TOWN, pose, key) == pose


def test_a_missing_branch_takes_the_nearest_arrow_and_never_the_way_back():
    assert drive(TOWN, between(1, 2), f"{TO_THE_END} RIGHT") == between(2, 3)
    assert drive(TOWN, between(3, 4), f"{TO_THE_END} RIGHT") == between(4, 9)


def test_no_keys_leave_the_streets_and_a_refusal_moves_nothing():
    rng, world = np.random.default_rng(0), TownEnv(TOWN, 30, None)
    places = [world.reset().place]
    for action in rng.choice([*ACTIONS, *["W"] * 6], 600):
        places.append(world.step(KeyPress(str(action), rng.uniform(0, 6))).place)
        assert world.step(UnusableReply("parse_error")).place == places[-1]
    points = np.array([TOWN.point(complex(place.x_m, place.y_m)) for place in places])
    assert TOWN.layout.clearance_m(points).min() > 1.5
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).max() < 14.001
    assert np.ptp(points, axis=0).min() > 30


def test_a_step_says_what_it_did_and_the_heading_is_the_way_that_the_camera_faces():
    world = TownEnv(TOWN, 30, None)
    start = world.reset().place
    presses = [
        ("LEFT", None),
        ("W", "SMALL"),
        ("A", "LARGE"),
        ("Q", "SMALL"),
        ("S", None),
        *[("W", "LARGE")] * 4,
    ]
    seen = [world.step(KeyPress.sized(*press)) for press in (*presses, ("UP", None))]
    assert [step.actions[0] for step in seen[:5] + seen[-2:]] == [
        "took no street, as it faced no junction",
        "walked 2.8 m",
        "turned 90° left",
        "looked 30° up",
        "looked along the street",
        "could not walk on at the junction",
        "took a new street",
    ]
    walked = seen[1].place
    walked_deg = np.degrees(np.arctan2(walked.y_m - start.y_m, walked.x_m - start.x_m))
    offsets_deg = [(step.place.heading_deg - walked_deg + 180) % 360 - 180 for step in seen[1:5]]
    assert offsets_deg == pytest.approx([0, 90, 90, 0], abs=1e-6)


def test_positions_are_from_the_south_west_and_a_start_must_exist():
    corner = TownEnv(TOWN, 0, None).reset().place
    assert 0 < corner.x_m < 12
    assert 0 < corner.y_m < 12
    for index in (-1, 80):
        with pytest.raises(ProctorError, match="its last is 79"):
            TownEnv(TOWN, index, None)


def test_the_maps_arrow_marks_the_place_and_points_along_the_street():
    pose = drive(TOWN, between(7, 12), "W.L")
    rows, columns = red(maps.live_map(TOWN, pose.place, pose.segment.direction)).T
    assert (columns.mean(), 640 - rows.mean()) == pytest.approx(
        (pose.place.real * 640 / SIDE_M, pose.place.imag * 640 / SIDE_M), abs=3
    )
    assert (rows < rows.min() + 5).sum() < (rows > rows.max() - 9).sum() / 2


@pytest.mark.parametrize("seed", range(3))
def test_shops_have_names_of_their_own_and_nothing_stands_before_them(seed):
    town = plan_town(seed)
    shops = [shop for row in town.shops.values() for shop in row]
    assert len({shop.name for shop in shops}) == len(shops) == 160
    sightlines = np.array(
        [
            town.point(shop.stop + share * (shop.front - shop.stop))
            for shop in shops
            for share in (0, 0.5, 0.95)
        ]
    )
    for solid in town.layout.solids:
        if solid.span_m[1] > 1.6:
            assert solid.distance_m(sightlines).min() > 0, solid


def test_the_widest_name_fits_its_board():
    front = replace(TOWN.layout.landmarks[-1].solids[0], sign="MURVOW")
    board = next(cover(front))
    assert 1.8 < abs(board.centres[board.colours[:, 0] > 0.5, 0]).max() < board.centres[:, 0].max()


@pytest.mark.slow
def test_arrows_show_at_junctions_alone_and_the_map_ignores_the_camera():
    def arrows(keys):
        return red(views.street_view(TOWN, drive(TOWN, EASTWARDS, keys), (320, 180)))[:, 1]

    assert [len(arrows(keys)) > 0 for keys in ("", "W.L", f"W.L {ROUND}", ROUND)] == [False] * 3 + [True]
    assert arrows(TO_THE_END).min() < 110
    assert arrows(TO_THE_END).max() > 210
    assert arrows(f"{TO_THE_END} A.S").mean() > 200
    # Eastwards along the southern edge, there is no way to the right.
    assert red(views.street_view(TOWN, drive(TOWN, between(1, 2), TO_THE_END), (320, 180)))[:, 1].max() < 195

    world = TownEnv(TOWN, 20, (64, 36))
    before, turned = world.reset().pictures, world.step(KeyPress.sized("A", "LARGE")).pictures
    assert before[MAP] == turned[MAP]
    assert before[FRONT] != turned[FRONT]
    assert [(picture.kind, picture.image().size) for picture in before.values()] == [
        ("png", (64, 36)),
        ("png", (640, 640)),
    ]


@pytest.mark.slow
def test_a_sign_in_a_frame_is_more_like_its_own_name_than_any_other():
    def letters(ink):
        rows, columns = np.nonzero(ink)
        tight = Image.fromarray(ink[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1])
        return np.array(tight.convert("L").resize((60, 10), Image.Resampling.BOX), float).ravel()

    def written(name):
        page = Image.new("L", (100, 40))
        ImageDraw.Draw(page).text((10, 10), name.upper(), 255, ImageFont.load_default(17))
        return letters(np.array(page.resize((400, 160), Image.Resampling.BICUBIC)) > 100)

    shops = [shop for row in TOWN.shops.values() for shop in row]
    names = np.array([written(shop.name) for shop in shops])
    for index in range(0, len(shops), 23):
        shop = shops[index]
        segment = next(way for way in TOWN.segments if shop in TOWN.shops[way.street])
        yaw_deg = 90 if segment.side_of(shop.front) == "left" else -90
        frame = np.array(
            views.street_view(TOWN, StreetPose(segment, abs(shop.stop - segment.start), yaw_deg), (640, 360))
        )
        middle = frame[:, 320 - 135 : 320 + 135]
        board = np.nonzero((middle.max(axis=-1) < 62).mean(axis=1) > 0.8)[0]
        board = board[board < board[0] + 80]
        read = letters(middle[board[0] : board[-1]].min(axis=-1) > 130)
        assert shops[np.corrcoef(read, names)[0, 1:].argmax()].name == shop.name
