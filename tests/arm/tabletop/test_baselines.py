from collections import defaultdict

import numpy as np
import pytest

from proctor.arm.tabletop.baselines import literal, oracle, read_names_only, still
from proctor.arm.tabletop.goals import Beside, BowlCount, IntoBowl, Setup, StayStill
from proctor.core.arm import EpisodeContext
from proctor.core.errors import ProctorError
from proctor.core.tabletop import Placement
from proctor.sim.tabletop.shapes import check_scenes
from tests.sim.tabletop.bench import ITEMS, TABLE, at, attempt, planned_trials, scene, twin

SHAPES = {item.twin.shape: item for item in ITEMS.values()}
PLANES = scene(
    at("propeller_airplane", 0.2, 0.1),
    at("jet_airplane", 0.2, -0.05),
    at("green_pen", 0.1, 0.22),
    at("red_block", 0.03, -0.22, in_bowl=True),
)


def successes(policy, trials):
    rig = twin()
    return [
        attempt(policy, Setup(**trial.setup), trial.instruction, seed, rig=rig)[0].verdict().success
        for seed, trial in enumerate(trials)
    ]


def sample(per_task_and_condition):
    groups = defaultdict(list)
    for trial in planned_trials():
        groups[trial.task, trial.condition].append(trial)
    return [trial for group in groups.values() for trial in group[:per_task_and_condition]]


@pytest.mark.parametrize("item", SHAPES.values(), ids=SHAPES)
def test_the_oracle_moves_every_shape_briskly_and_within_the_guard(item):
    rng = np.random.default_rng(0)
    for distance_m in TABLE.reach_m:
        bearing = rng.uniform(-0.3, 1.4)
        placed = at(
            item.id, distance_m * np.cos(bearing), distance_m * np.sin(bearing), yaw_deg=rng.uniform(0, 180)
        )
        detector, rollout = attempt(oracle({}), Setup(scene=scene(placed), goal=IntoBowl(target=item.id)))
        assert detector.verdict().success
        assert rollout.duration_s < 9
        assert rollout.guard_interventions == 0


@pytest.mark.parametrize("item", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("scale", [0.7, 1.2])
def test_the_oracle_moves_objects_of_other_sizes(item, scale):
    resized = item.model_copy(update={"size_m": tuple(scale * side for side in item.size_m)})
    setup = Setup(scene=scene(Placement(item=resized, x_m=0.22, y_m=0.1)), goal=IntoBowl(target=item.id))
    assert attempt(oracle({}), setup)[0].verdict().success


def test_the_oracle_tries_again_when_the_gripper_fails_it():
    rig = twin()
    send = rig.send

    def open_for_a_moment(targets):
        send(np.array([*targets[:5], 40]) if 2.1e9 < rig.clock.now_ns() < 2.6e9 else targets)

    rig.send = open_for_a_moment
    setup = Setup(scene=scene(at("red_block", 0.2, 0.1)), goal=IntoBowl(target="red_block"))
    detector, _ = attempt(oracle({}), setup, rig=rig)
    assert detector.verdict().success
    assert (np.diff(detector.trace()["held"][:, 0].astype(int)) == 1).sum() >= 2


def test_the_oracle_gives_up_on_what_it_cannot_reach():
    setup = Setup(scene=scene(at("red_block", 0.6, 0)), goal=IntoBowl(target="red_block"))
    detector, rollout = attempt(oracle({}), setup)
    assert (detector.verdict().failure_mode, rollout.duration_s < 2) == ("no_action", True)


@pytest.mark.slow
def test_the_oracle_solves_every_kind_of_planned_trial():
    check_scenes(Setup(**trial.setup).scene for trial in planned_trials())
    assert np.mean(successes(oracle({}), sample(3))) >= 0.98


@pytest.mark.slow
def test_still_passes_exactly_the_no_intervention_trials():
    trials = planned_trials()
    assert successes(still({}), trials) == [trial.condition == "no_intervention" for trial in trials]


@pytest.mark.slow
def test_literal_passes_direct_prompts_and_guesses_at_spatial_ones():
    trials = sample(8)
    assert np.mean(successes(literal({}), [t for t in trials if t.condition.startswith("direct")])) >= 0.97
    assert 0.2 < np.mean(successes(literal({}), [t for t in trials if t.condition == "ood"])) < 0.6


def test_literal_acts_the_same_whatever_the_goal():
    first, second = (
        attempt(literal({}), Setup(scene=PLANES, goal=goal), "Put the green pen into the bowl.")[1].ticks
        for goal in (IntoBowl(target="jet_airplane"), BowlCount(count=0))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("instruction", "goals"),
    [
        ("Put the Airplane Toy without propellers in the bowl.", {BowlCount(count=2, target="jet_airplane")}),
        ("Take the red block out of the bowl.", {BowlCount(count=0, target="red_block")}),
        (
            "Put the airplane toy closest to the green pen into the bowl.",
            {BowlCount(count=2, target="jet_airplane"), BowlCount(count=2, target="propeller_airplane")},
        ),
        (
            "Put the green pen behind the airplane toy with propellers.",
            {Beside(target="green_pen", reference="propeller_airplane", direction=None)},
        ),
        (
            "Put the open pencil case into the bowl.",
            {BowlCount(count=0 if p.in_bowl else 2, target=p.item.id) for p in PLANES.placements},
        ),
    ],
)
def test_literal_reads_names_and_guesses_the_rest(instruction, goals):
    assert {read_names_only(instruction, PLANES, np.random.default_rng(seed)) for seed in range(30)} == goals


def test_still_ends_the_attempt_without_waiting_out_the_limit():
    detector, rollout = attempt(still({}), Setup(scene=PLANES, goal=StayStill()))
    assert detector.verdict().success
    assert rollout.duration_s < 2


@pytest.mark.parametrize("baseline", [oracle, literal])
def test_a_privileged_baseline_refuses_to_run_blind(baseline):
    with pytest.raises(ProctorError, match="rig=twin"):
        baseline({}).reset(EpisodeContext("Put the red block into the bowl.", seed=0))


@pytest.mark.parametrize("baseline", [oracle, literal, still])
def test_a_baseline_refuses_a_setting(baseline):
    with pytest.raises(ProctorError, match="speed"):
        baseline({"speed": 2})
