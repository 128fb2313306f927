"""The generated answers, found again from the tasks' words, the keys and the solids that are drawn."""

import hashlib
import re
from collections import Counter

import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from proctor import ProctorError
from proctor.eval_protocols.cityarena.tasks import FAMILIES
from proctor.eval_protocols.cityarena.town.backend import TownBackend, TownSettings
from proctor.eval_protocols.cityarena.town.generating import generate_tasks
from proctor.sim.city.town.planning import SIDE_M, plan_town
from proctor.sim.city.town.walking import StreetPose
from proctor.sim.splat.camera import PinholeCamera
from tests.sim.city.town.driving import ROUND, TO_THE_END, drive

pytestmark = pytest.mark.parametrize("seed", [0, 1])
LOOKS = {"red post boxes": ("cylinder", 0), "blue bins": ("box", 2), "orange cones": ("cone", 0)}


def tasks_of(seed, family):
    town = plan_town(seed)
    tasks = [task for task in generate_tasks(seed) if task.family == family]
    assert len(tasks) == 25
    return [(town, task, StreetPose(town.segments[task.start_index])) for task in tasks]


def signed(town, name):
    (solid,) = (solid for solid in town.layout.solids if solid.sign == name.upper())
    return solid


def goal_of(task):
    return complex(task.goal.x_m, task.goal.y_m)


def test_counts_are_of_the_solids_beside_the_streets_walked(seed):
    for town, task, pose in tasks_of(seed, "counting"):
        turns = ["LEFT"] * 4 if "block" in task.area else ["UP"] * (2 if "second" in task.area else 1)
        shape, channel = LOOKS[task.counted]
        centres = [
            solid.centre
            for solid in town.layout.scenery
            if solid.shape == shape and solid.span_m[0] == 0 and solid.colour[channel] > 0.8
        ]
        narrow = wide = 0
        for turn in turns:
            start, end, across = pose.place, pose.segment.end, 1j * pose.segment.direction
            narrow, wide = (
                so_far + Polygon([town.point(corner) for corner in corners]).contains_points(centres).sum()
                for so_far, half in ((narrow, 3 * across), (wide, 5 * across))
                for corners in [(start - half, end - half, end + half, start + half)]
            )
            pose = drive(town, pose, f"{TO_THE_END} {turn}")
        assert narrow == wide == task.count
        assert "block" not in task.area or pose.segment == town.segments[task.start_index]


def test_relations_hold_in_a_picture_taken_facing_the_anchor(seed):
    for town, task, pose in tasks_of(seed, "relational_spatial_reasoning"):
        anchor = signed(town, task.landmark)
        centre = np.array([*anchor.centre, 0])
        camera = PinholeCamera.look_at(
            centre - 6 * anchor.axes[1], centre, (0, 0, 1), fov_y_deg=60, size=(2, 2)
        )
        seen = sorted(
            (column, solid.sign)
            for solid in town.layout.solids
            if solid.finish == "shop front" and np.linalg.norm(centre[:2] - solid.centre) < 16
            for column, _, depth in [camera.project([*solid.centre, 0])]
            if abs(depth - 6) < 0.01
        )
        row = [sign for _, sign in seen]
        doors, side = re.search(r"(next|two|three) doors? to the (left|right)", task.relation).groups()
        steps = {"next": 1, "two": 2, "three": 3}[doors] * {"left": -1, "right": 1}[side]
        assert row.index(task.name.upper()) - row.index(anchor.sign) == steps
        assert abs(town.place(anchor.centre) - pose.segment.at(20)) < 12


def test_directions_followed_to_the_letter_end_at_the_goal(seed):
    for town, task, pose in tasks_of(seed, "language_guided_navigation"):
        for order in re.findall(r"(left|right|straight) (?:at|through) the", task.directions):
            key, turn_deg = {"left": ("LEFT", 90), "straight": ("UP", 0), "right": ("RIGHT", -90)}[order]
            before, pose = pose, drive(town, pose, f"{TO_THE_END} {key}")
            assert np.angle(pose.segment.direction / before.segment.direction, deg=True) == pytest.approx(
                turn_deg, abs=30
            )
        name, side = re.search(r"reach (\w+) on your (\w+)\.$", task.directions).groups()
        shop = (town.place(signed(town, name).centre) - pose.place) / pose.segment.direction
        assert shop.imag == pytest.approx({"left": 5.8, "right": -5.8}[side])
        assert abs(pose.segment.at(shop.real) - goal_of(task)) < 0.01


def test_a_search_of_every_nearby_street_finds_each_landmark_in_50_steps(seed):
    """A row can be read from one large walk along its street, as a look to either side shows."""
    for town, task, start in tasks_of(seed, "landmark_search_language"):
        assert abs(town.place(signed(town, task.landmark).centre) - goal_of(task)) == pytest.approx(
            5.8, abs=0.01
        )
        # Out along a street, back, and left: that tries each street of a junction in turn.
        tour, behind = f"W.L {ROUND} W.L LEFT ", town.exits(town.reverse(start.segment))
        keys = f"{ROUND} LEFT {tour * len(behind)} {TO_THE_END} LEFT {tour * 3}".split()
        poses = [drive(town, start, " ".join(keys[:count])) for count in range(len(keys))]
        found = next(n for n, pose in enumerate(poses) if pose.along_m == 14 and passes(pose, goal_of(task)))
        assert found + len(["look", "walk", "answer"]) <= 50


def passes(pose, place):
    return abs(place - pose.segment.start) + abs(place - pose.segment.end) < pose.segment.length_m + 0.01


def test_maps_mark_the_start_the_goal_and_the_cell(seed):
    city = TownBackend(TownSettings(), seed)
    for _, task, pose in tasks_of(seed, "map_navigation")[:3]:
        pixels = np.array(city.reference(task).image())
        for colour, place in (((0, 60, 255), pose.place), ((255, 0, 0), goal_of(task))):
            row, column = np.argwhere((pixels == colour).all(axis=-1)).mean(axis=0) * SIDE_M / 640
            assert abs(complex(column, SIDE_M - row) - place) < 0.5
    for _, task, pose in tasks_of(seed, "localization"):
        cells = np.array([pose.place.real, SIDE_M - pose.place.imag]) / 35
        assert abs(cells - 0.5 - task.cell).max() < 0.5 - 4 / 35


def test_neither_standing_still_nor_one_answer_nor_one_route_does_well(seed):
    for family in FAMILIES.values():
        tasks = tasks_of(seed, family.id)
        assert max(Counter(task.expected for _, task, _ in tasks).values()) <= (
            5 if family.id == "counting" else 2
        )
        assert Counter(task.difficulty for _, task, _ in tasks) == {"Easy": 9, "Medium": 8, "Hard": 8}
        if family.radius_m:
            assert min(abs(pose.place - goal_of(task)) for _, task, pose in tasks) > 1.9 * family.radius_m
            for way in (
                "",
                *(f"{to} {key}" for to in (TO_THE_END, ROUND) for key in ("LEFT", "UP", "RIGHT")),
            ):
                misses = [
                    abs(drive(t, pose, f"{way} W.L W.M").place - goal_of(task)) for t, task, pose in tasks
                ]
                assert sum(miss < family.radius_m for miss in misses) <= 6


def test_no_constant_count_earns_much_of_the_score(seed):
    counts = np.array([task.count for _, task, _ in tasks_of(seed, "counting")])
    errors = abs(np.arange(1, 15, 0.25)[:, None] - counts) / counts
    scores = (errors[..., None] < np.arange(1, 11) / 20 - 1e-9).mean(axis=(1, 2))
    assert scores.max() < 0.3


def test_edition_1_is_unchanged_and_another_is_refused(seed):
    """If this fails, raise the edition, or a study could be resumed in a different town."""
    city = TownBackend(TownSettings(), seed)
    text = str([(t.id, t.start_index, t.words, t.landmark, t.expected) for t in city.tasks()])
    text += str(
        ["{} {:z.1f} {:z.1f}".format(solid.sign, *solid.centre) for solid in plan_town(seed).layout.solids]
    )
    assert (city.name, hashlib.sha256(text.encode()).hexdigest()[:12]) == [
        ("town-0-edition-1", "e8c0409ff05d"),
        ("town-1-edition-1", "90357ffae5d1"),
    ][seed]
    with pytest.raises(ProctorError, match="edition 0 of the town"):
        TownBackend(TownSettings(version=0), seed)
