"""Spa-Bench's training set, read back from its prompts and scenes by the tests' own reader."""

import math
import re
from collections import Counter
from functools import cache

import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.spa_bench.demonstrations import plan_demonstrations, start_pose
from proctor.eval_protocols.spa_bench.planning import resolve_inventory
from proctor.robot.teleop import glide
from tests.eval_protocols.spa_bench.designs import design, full_plan, setup_of
from tests.eval_protocols.spa_bench.planning.household.test_proposal import EXAMPLE
from tests.eval_protocols.spa_bench.reader import READERS, check_scene, named
from tests.sim.tabletop.bench import twin

pytestmark = pytest.mark.slow

PUBLISHED = {
    "object_state": (105, 95, 0),
    "relational_placement": (166, 34, 0),
    "referential_description": (150, 50, 0),
    "ordinal_position": (127, 73, 0),
    "counting": (140, 60, 0),
    "relative_size": (140, 40, 20),
}
CONCEPT_WORDS = (
    r"open|closed|upright|upside|largest|smallest|closest|furthest|between|front|behind|left|right|"
    r"first|second|third|fourth|exactly|no objects"
)


@cache
def plan():
    return plan_demonstrations(design(), 0)


def count(key, keep=lambda trial: True):
    return Counter(key(trial) for trial in plan().trials if keep(trial))


def test_the_numbers_are_the_papers():
    prompts = count(lambda trial: (trial.task, trial.condition))
    kinds = ("spatial", "masked", "direct")
    assert {task: tuple(prompts[task, kind] for kind in kinds) for task in PUBLISHED} == PUBLISHED
    assert count(lambda trial: trial.tags["start"]) == {"home": 883, "recovery": 237, "post_drop": 80}
    assert count(lambda trial: trial.task, lambda trial: trial.tags["start"] == "post_drop") == {
        "counting": 80
    }

    def moved(trial):
        return trial.setup["goal"]["target"]

    away_from_home = count(moved, lambda trial: trial.tags["start"] != "home")
    assert len(away_from_home) == 25
    assert min(away_from_home.values()) >= 10
    assert list(count(moved, lambda trial: trial.condition == "direct").values()) == [5] * 4
    masked_sizes = count(moved, lambda trial: (trial.task, trial.condition) == ("relative_size", "masked"))
    assert masked_sizes == {"green_block": 20, "juggling_ball": 20}
    families = count(lambda trial: setup_of(trial).scene.placement(moved(trial)).item.category.split()[-1])
    assert min(families.values()) >= 50


def check_prompts(plan, design):
    """A spatial prompt states an observed cell. A masked one states none, and shows a withheld one."""
    status = {(matrix.task, cell.id): cell.status for matrix in plan.matrices for cell in matrix.cells}
    for trial in plan.trials:
        check_scene(trial)
        scene, goal = setup_of(trial).scene, trial.setup["goal"]
        assert set(trial.items) <= set(design.definitions[trial.task].objects)
        if trial.condition == "spatial":
            meant, cells = READERS[trial.task](trial.instruction, scene.placements, design)
            assert goal == meant | {"target": meant["target"] or goal["target"]}, trial.id
            assert trial.tags["cell"] in cells
            assert status[trial.task, trial.tags["cell"]] == "observed"
        else:
            assert not re.search(rf"\b({CONCEPT_WORDS})\b", trial.instruction)
            assert named(trial.instruction, scene.placements)[0].item.id == goal["target"]
            assert cell_shown(trial, scene, goal) == trial.tags["cell"], trial.id
            assert (status[trial.task, trial.tags["cell"]] == "withheld") == (trial.condition == "masked")
    covered = {(trial.task, trial.tags["cell"]) for trial in plan.trials}
    assert covered == {cell for cell in status if status[cell] in ("observed", "withheld")}


def cell_shown(trial, scene, goal):
    """From the scene and the motion. Where they show several cells at once, it checks the tagged one."""
    target, concept = scene.placement(goal["target"]), trial.tags["cell"].split(" / ")[0]
    match trial.task:
        case "object_state":
            assert [each.item.category for each in scene.placements].count(target.item.category) == 1
            states = "closed" if target.closed else "open", "upside-down" if target.upside_down else "upright"
            assert concept in states
            return f"{concept} / {target.item.category}"
        case "relative_size":
            volumes = [math.prod(each.item.size_m) for each in scene.placements]
            extreme = {max(volumes): "largest", min(volumes): "smallest"}[math.prod(target.item.size_m)]
            return f"{extreme} / {target.item.name}"
        case "ordinal_position":
            row = sorted(scene.placements, key=lambda each: -each.y_m)
            return f"n={len(row)} L{row.index(target) + 1} / {target.item.name}"
        case "counting":
            return f"{goal['count']} / {'removal' if target.in_bowl else 'addition'}"
        case "relational_placement":
            pair = target.item.name, scene.placement(goal["reference"]).item.name
            assert sorted(trial.tags["cell"].split(" / ")[1].split(" + ")) == sorted(pair)
            assert goal["direction"] == concept
        case "referential_description":
            assert [each.item.category for each in scene.placements].count(target.item.category) == 2
            assert trial.tags["cell"].endswith(f" / {target.item.category}")
    return trial.tags["cell"]


def test_no_prompt_states_a_withheld_cell_and_the_masked_episodes_show_each():
    check_prompts(plan(), design())


def test_nothing_of_the_evaluation_is_given_away():
    evaluation = full_plan().trials
    paraphrases = {trial.instruction for trial in evaluation if trial.condition.endswith("paraphrase")}
    assert paraphrases.isdisjoint(trial.instruction for trial in plan().trials)
    scenes = {trial.tags["scene"] for trial in evaluation}
    assert scenes.isdisjoint(trial.tags["scene"] for trial in plan().trials)
    assert not any(start_pose(trial) for trial in evaluation)


def test_a_smaller_plan_is_part_of_the_full_one_and_keeps_every_cell():
    smaller = design(tasks=["ordinal_position", "relative_size"], fraction=0.1)
    part, whole = plan_demonstrations(smaller, 0), {trial.id: trial for trial in plan().trials}
    assert all(whole[trial.id] == trial for trial in part.trials)
    assert Counter(trial.task for trial in part.trials) == {"relative_size": 22, "ordinal_position": 32}
    check_prompts(part, smaller)


def test_a_labs_own_objects_get_a_plan():
    household = resolve_inventory(design(inventory=str(EXAMPLE), fraction=0.1))
    own = plan_demonstrations(household, 3)
    check_prompts(own, household)
    assert {trial.tags["start"] for trial in own.trials} == {"home", "recovery", "post_drop"}


def test_a_misspelt_task_is_refused():
    with pytest.raises(ProctorError, match="Did you mean 'counting'"):
        plan_demonstrations(design(demonstrations={"tasks": {"countng": {"spatial": 3}}}), 0)


def test_the_twin_takes_a_start_pose_without_touching_anything():
    rig = twin()
    for trial in [trial for trial in plan().trials if trial.tags["start"] != "home"][::20]:
        scene = setup_of(trial).scene
        rig.reset(scene)
        before = rig.truth().poses
        glide(rig, start_pose(trial))
        truth, recovering = rig.truth(), trial.tags["start"] == "recovery"
        below = scene.placement(trial.tags["object"]) if recovering else scene.table.bowl
        assert math.dist(truth.grip_m[:2], (below.x_m, below.y_m)) < 0.045
        assert (rig.observe(()).joints[-1] < 2) == recovering
        assert truth.poses[:, :2] == pytest.approx(before[:, :2], abs=0.002)
