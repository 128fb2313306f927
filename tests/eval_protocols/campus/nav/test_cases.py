"""Views, cases, directions and maps, against the truth of the scenes that they are made from."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.campus.nav.cases import CaseMaker
from proctor.eval_protocols.campus.nav.directions import describe
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.eval_protocols.campus.nav.pictures import CasePictures, facings
from proctor.sim.splat.campus.planning import plan_campus
from proctor.sim.splat.walking.actions import Action
from proctor.sim.splat.walking.geometry import apart_m, bearing_deg, moved, turn_deg, turned
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.site import Landmark, Site
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest
from tests.eval_protocols.campus.drawn import at, field, settings
from tests.sim.splat.phone_capture import phone_capture

SETTINGS = settings()
SMALL = Optics(width=64, height=48)
slow = pytest.mark.slow


def maker(site, view_test=SETTINGS.view_test):
    return CaseMaker.fitted(Viewer(site), SETTINGS.cases, view_test)


@pytest.fixture(scope="module")
def truth():
    return phone_capture(0)


def on_map(truth, site, x_m, y_m):
    x, y, _ = site.scene.frame.to_world(truth.to_file((x_m, y_m, truth.layout.height_m((x_m, y_m)))))
    return at(x, y)


def facing(place, target):
    return at(place.x_m, place.y_m, bearing_deg(place, target))


@slow
def test_the_camera_is_level_and_at_eye_height_in_a_tilted_mis_scaled_scene(phone, truth):
    viewer, rng = Viewer(phone, SMALL), np.random.default_rng(0)
    for place in (phone.random_place(rng) for _ in range(20)):
        camera = viewer.camera(place)
        eye_m = truth.to_layout(camera.eye)
        assert eye_m[2] - truth.layout.height_m(eye_m[:2]) == pytest.approx(1.5, abs=0.06)
        assert camera.rotation[1] @ truth.up == pytest.approx(-1, abs=1e-3)
        assert camera.near / truth.units_per_m == pytest.approx(0.2, rel=0.02)


@slow
def test_the_shed_is_seen_on_the_side_and_at_the_distance_where_it_stands(phone, truth):
    walls = truth.layout.landmarks[0].solids[0]
    outward = max(np.r_[walls.axes[:2, :2], -walls.axes[:2, :2]], key=lambda way: -way @ walls.centre)
    spot = walls.centre + 6 * outward
    ahead = facing(on_map(truth, phone, *spot), on_map(truth, phone, *walls.centre))
    for turn, side in ((0, 0), (-90, 1), (90, 2)):
        views = Viewer(phone, SMALL).views(facings(turned(ahead, turn), 90))
        depths_m = np.array([np.median(view.depth[18:24, 28:36]) for view in views])
        assert np.flatnonzero(abs(depths_m - walls.distance_m(spot)) < 0.25).tolist() == [side]


@slow
def test_views_of_holes_and_of_walls_are_not_well_reconstructed(phone, truth):
    viewer, middle = Viewer(phone), on_map(truth, phone, 0, 0)
    hole, walls = truth.holes[0], truth.layout.landmarks[0].solids[0]
    for solid, gap_m in ((hole, 1.6), (walls, 1)):
        way = np.linspace(solid.centre, (0, 0), 200)
        spot = facing(on_map(truth, phone, *way[np.argmax(solid.distance_m(way) > gap_m)]), middle)
        assert viewer.is_well_reconstructed(spot)
        assert not viewer.is_well_reconstructed(turned(spot, 180))
    assert not viewer.is_well_reconstructed(facing(on_map(truth, phone, *hole.centre), middle))


@slow
def test_cases_fit_a_small_scene_and_keep_clear_of_its_flaws(phone, truth):
    fitted = maker(phone)
    cases = [fitted.numbered(0, number, matched=number % 2 == 1) for number in range(30)]
    assert 15 < fitted.long_route_m < 25
    assert all(8 <= case.shortest_m <= fitted.long_route_m for case in cases)
    assert all(abs(turn_deg(bearing_deg(c.start, c.goal), c.goal.heading_deg)) < 61 for c in cases)
    places = [place for case in cases for place in (case.start, case.goal)]
    assert all(fitted.viewer.is_well_reconstructed(place) for place in places)
    spots = truth.to_layout(np.array([fitted.viewer.camera(place).eye for place in places]))[:, :2]
    assert min(hole.distance_m(spots).min() for hole in truth.holes) > 0.6
    assert np.linalg.norm(spots[:, None] - truth.clouds[:, :2], axis=2).min() > 0.6
    assert cases[4] == fitted.numbered(0, 4, matched=False) != fitted.numbered(1, 4, matched=False)


@slow
def test_a_scene_that_cannot_hold_a_case_is_refused(phone, monkeypatch):
    ground = phone.scene.ground
    patch = ground.trusted & (
        np.linalg.norm(ground.grid.centres_m() - ground.grid.centres_m()[ground.trusted][0], axis=2) < 3
    )
    with pytest.raises(ProctorError, match="too small"):
        maker(Site(replace(phone.scene, ground=replace(ground, trusted=patch))))
    monkeypatch.setattr("proctor.eval_protocols.campus.nav.cases._TRIES", 30)
    with pytest.raises(ProctorError, match=r"relax protocol\.view_test"):
        maker(phone, ViewTest(close_m=500, most_close=0)).numbered(0, 0, matched=False)


@slow
def test_the_files_that_another_machine_needs(phone_folder):
    assert settings().pinned().files() == []
    on_a_gpu = settings(scene=str(phone_folder), device="cuda").pinned()
    assert on_a_gpu.files() == [phone_folder.resolve(), phone_folder.resolve().parent / "yard.ply"]


def test_directions_worked_out_by_hand():
    library, mill = Landmark("Library", "red", at(-5, 9), 4), Landmark("Mill", "tall", at(21, 15), 2)
    far = Landmark("Barn", "low", at(0, -17), 4)
    area = field((-20, 9.75, 0.25, 20), (-20, 20, -20, -0.25), (10.25, 20, -20, 20))  # A lane with one bend.
    site = SimpleNamespace(
        area=area, landmarks=(far, mill, library), ground_height_m=lambda place: place.y_m / 10
    )
    route = area.route(at(-10, 0, 90), at(10, 12, 0))
    assert describe(site, route, SETTINGS.language) == (
        "Turn right about 90 degrees and walk about 20 m, passing the Library (red) on your left. "
        "Turn left about 90 degrees and walk about 12 m uphill. "
        "Turn right about 90 degrees to see the goal's view. "
        "The nearest landmark is then the Mill (tall), ahead."
    )
    site.landmarks, site.area = (), field()
    assert describe(site, (at(0, 0, 2), at(9, 0, 358)), SETTINGS.language) == (
        "Keep straight on and walk about 9 m. The goal's view is ahead."
    )


@slow
def test_on_the_campus_routes_avoid_the_real_obstacles_and_directions_lead_to_the_goal(campus):
    fitted, layout, points, named = maker(campus), plan_campus(0), [], 0
    for case in (fitted.numbered(0, number, matched=True) for number in range(16)):
        route = campus.area.route(case.start, case.goal)
        bends = np.array([(place.x_m, place.y_m) for place in route])
        points.append(np.linspace(bends[:-1], bends[1:], 40).reshape(-1, 2))
        words, env = describe(campus, route, SETTINGS.language), CampusEnv(campus.area, case.start)
        for way, degrees, metres in re.findall(r"(left|right) about (\d+) degrees|about (\d+) m", words):
            env.step((Action(f"turn_{way}" if way else "forward", int(degrees or metres)),))
        assert not any(done.blocked for done in env.action_results)
        assert case.shortest_m > 1.029 * apart_m(case.start, case.goal)
        assert 25 <= case.shortest_m <= 60
        assert apart_m(env.place, case.goal) <= 1.5
        assert abs(turn_deg(env.place.heading_deg, case.goal.heading_deg)) <= 5
        named += "passing the" in words
    assert layout.clearance_m(np.concatenate(points)).min() > 0.15
    assert named > 10


@slow
def test_a_map_has_north_at_the_top_and_its_marks_where_the_places_are(campus):
    landmark = next(each for each in campus.landmarks if each.name == "Fountain")
    whole = BirdsEye.of(campus)
    birds_eye = whole.around([moved(landmark.centre, 225, 30), landmark.centre], 6, 256)
    water = moved(landmark.centre, 0, landmark.radius_m * 0.7)
    column, row = birds_eye.pixel(water)
    red, _, blue = birds_eye.image.getpixel((column, row))
    assert column > 128 > row
    assert blue > red + 40


@slow
def test_a_view_of_only_hedge_and_lawn_is_no_goal(campus):
    viewer, (_, (east_m, _, _)) = Viewer(campus), campus.scene.frame.box_m
    edge, _ = campus.area.advance(at(east_m - 12, 0), 0, 20)
    assert viewer.surroundings(moved(edge, 180, 3)).variety() < 0.02
    goals = [maker(campus).numbered(0, number, matched=False).goal for number in (3, 11, 13)]
    assert min(viewer.surroundings(goal).variety() for goal in goals) >= 0.1


@slow
@pytest.mark.parametrize(("agent", "column"), [("start", 256 + 512 * 5 / 36), ("none", 256)])
def test_a_maps_middle_tells_of_nothing_that_it_does_not_mark(phone, agent, column):
    for side in (1, -1):
        route, chosen = (at(-5, 0), at(0, 6 * side), at(5, 0)), settings(maps={"agent": agent})
        birds_eye = np.array(
            CasePictures(Viewer(phone, SMALL), chosen, "birds_eye", route).given["map"].image()
        )
        red = np.argwhere(abs(birds_eye.astype(int) - (255, 0, 0)).sum(axis=2) < 40)
        assert red.mean(axis=0) == pytest.approx((256, column), abs=2)


@slow
def test_a_map_can_follow_the_agent(phone):
    case = maker(phone).numbered(0, 0, matched=True)
    route, chosen = (case.start, case.goal), settings(maps={"agent": "current"})
    pictures = CasePictures(Viewer(phone, SMALL), chosen, "birds_eye", route)
    blank = BirdsEye.of(phone).around(route, chosen.maps.margin_m, chosen.maps.side_px)
    assert list(pictures.given) == ["goal"]
    for here, there in ((case.start, moved(case.start, 0, 5)), (moved(case.start, 0, 5), case.start)):
        image = pictures.at(here)["map"].image()
        colours = [image.getpixel(blank.pixel(place)) for place in (here, there)]
        assert [blue > 200 > 60 > red for red, _, blue in colours] == [True, False]
