"""Planning takes shortcuts, and must come to the plans that whole previews and whole searches give."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import proctor
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.campus.nav.protocol import CampusNav
from proctor.eval_protocols.campus.qa.protocol import CampusQuestions
from proctor.sim.splat.walking.geometry import moved
from proctor.sim.splat.walking.viewing import Viewer, ViewTest

pytestmark = pytest.mark.slow

NAV = ["protocol=campus_nav", "protocol.refining.similarity_model=null"]
TESTS = (
    ViewTest(),
    ViewTest(ground_within_m=10, most_missing=0.05, close_m=6, most_close=0.6),
    ViewTest(ground_within_m=3, most_missing=0.3, close_m=14, most_close=0.5),
)


def test_the_plan_of_a_seed_never_changes(campus):
    protocol = open_protocol(resolve([*NAV, "protocol.cases.count=40", "protocol.cases.matched=10"]))
    trials = protocol.plan().trials
    text = json.dumps([(trial.id, trial.instruction, trial.setup) for trial in trials])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "7162ef85f3827caf"
    assert protocol.trial_count() == len(trials)


def passes_on_a_whole_preview(surroundings, test):
    site, camera = surroundings.site, surroundings.camera
    scale = site.scene.frame.metres_per_unit
    (view,) = site.renderer().render(
        [replace(camera, far=2 * max(test.ground_within_m, test.close_m) / scale)]
    )
    falls = (np.arange(24) - 11.5) / 16
    missing = (view.alpha <= 0.5)[falls * test.ground_within_m > 1.5]
    close = ((view.alpha > 0.5) & (view.depth * scale < test.close_m))[:12]
    return missing.mean() <= test.most_missing and close.mean() <= test.most_close


def variety_of_a_whole_preview(surroundings):
    (view,) = surroundings.site.renderer().render([surroundings.camera])
    rows = [view.colour[row, view.alpha[row] > 0.9] for row in range(12)]
    return sum((abs(row - np.median(row, 0)).max(1) > 0.2).sum() for row in rows if len(row)) / (12 * 32)


@pytest.mark.parametrize("scene", ["campus", "phone"])
def test_partial_previews_decide_as_whole_ones_do(scene, request):
    site, rng, verdicts = request.getfixturevalue(scene), np.random.default_rng(0), set()
    for _ in range(40):
        surroundings = Viewer(site).surroundings(site.random_place(rng))
        expected = [passes_on_a_whole_preview(surroundings, test) for test in TESTS]
        assert [surroundings.are_well_reconstructed(test) for test in TESTS] == expected
        assert surroundings.are_well_reconstructed(*TESTS) == all(expected)
        verdicts |= set(expected)
        variety = variety_of_a_whole_preview(surroundings)
        assert surroundings.variety() == variety
        for least in (0.1, variety, variety + 0.001):
            assert surroundings.have_variety(least) == (variety >= least)
    assert verdicts == {True, False}


def test_heights_are_interpolated_as_scipy_does_even_off_the_map(campus):
    ground, rng = campus.scene.ground, np.random.default_rng(0)
    for _ in range(300):
        place = moved(campus.random_place(rng), rng.uniform(0, 360), rng.uniform(0, 80))
        column, row = np.subtract((place.x_m, place.y_m), ground.grid.corner_m) / ground.grid.cell_m - 0.5
        (expected,) = ndimage.map_coordinates(ground.height_m, [[row], [column]], order=1, mode="nearest")
        assert campus.ground_height_m(place) == expected


@pytest.mark.parametrize(
    ("overrides", "protocol", "attempts"),
    [
        (NAV, CampusNav, 2 * 2520),
        (["protocol=campus_qa", "protocol.templates=[frame_order]"], CampusQuestions, 240),
    ],
)
def test_the_doctor_counts_the_trials_without_planning_them(overrides, protocol, attempts, monkeypatch):
    monkeypatch.setattr(protocol, "plan", pytest.fail)
    (disk,) = [
        finding for finding in proctor.doctor(overrides=overrides).findings if finding.subject == "disk"
    ]
    assert f"{attempts} attempts" in disk.text
