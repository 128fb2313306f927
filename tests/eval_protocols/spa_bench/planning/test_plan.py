import csv
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.spa_bench.planning import plan_trials
from proctor.eval_protocols.spa_bench.planning.wording import with_article
from proctor.study.manifest import plan_hash
from tests.eval_protocols.spa_bench.designs import design, full_plan, settings, setup_of, with_task
from tests.eval_protocols.spa_bench.reader import check_plan
from tests.shipped import SHARED_DATA, needs_shared_data


def published(name):
    with (SHARED_DATA / "spa-bench" / name).open() as file:
        return list(csv.DictReader(file))


def pairs(condition):
    by_id = {trial.id: trial for trial in full_plan().trials}
    return [(trial, by_id[trial.paired_with]) for trial in by_id.values() if trial.condition == condition]


@needs_shared_data
def test_the_matrices_are_the_papers():
    ours = {(m.task, cell.row, cell.column): cell.status for m in full_plan().matrices for cell in m.cells}
    theirs = {
        (row["task"], f"{row['context']} {row['concept']}".strip(), row["argument"]): row["status"]
        for row in published("concept_matrices.csv")
    }
    assert len(ours) == 104
    assert ours == theirs


@needs_shared_data
def test_the_counts_are_the_papers():
    theirs = Counter((row["task"], row["condition"]) for row in published("reconstructed_outcomes.csv"))
    assert Counter((trial.task, trial.condition) for trial in full_plan().trials) == theirs


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_every_scene_is_valid_and_its_instruction_leads_to_its_goal(seed):
    plan = full_plan(seed)
    assert (len(plan.trials), plan.notes) == (900, ())
    check_plan(plan, design())


def test_counterfactual_families():
    found = {(t.task, t.tags["counterfactual"]) for t in full_plan().trials if "counterfactual" in t.tags}
    expected = {"counting": 15, "ordinal_position": 25, "relational_placement": 6}
    assert Counter(task for task, _ in found) == expected


def test_a_direct_control_changes_only_what_its_task_allows():
    for direct, ood in pairs("direct"):
        before, after = setup_of(ood), setup_of(direct)
        assert direct.task == "counting" or direct.instruction.split()[0] == ood.instruction.split()[0]
        both = zip(before.scene.placements, after.scene.placements, strict=True)
        changed = [(old, new) for old, new in both if old != new]
        if direct.task == "object_state":
            ((foil, stand_in),) = changed
            assert foil.item.category == before.scene.placement(before.goal.target).item.category
            assert stand_in.item.category != foil.item.category
            assert stand_in.model_copy(update={"item": foil.item}) == foil
        else:
            assert not changed
        loosened = {"relational_placement": {"direction": None}, "counting": {"target": after.goal.target}}
        assert after.goal == before.goal.model_copy(update=loosened.get(direct.task, {}))


def test_paraphrases_come_in_families_of_four_and_never_repeat_a_training_wording():
    plain = {trial.instruction for trial in full_plan().trials if "paraphrase" not in trial.condition}
    for paraphrase, original in pairs("ood_paraphrase") + pairs("direct_paraphrase"):
        assert paraphrase.setup == original.setup
        assert paraphrase.instruction not in plain
    reworded = {original.id for _, original in pairs("ood_paraphrase")}
    assert {direct.paired_with for _, direct in pairs("direct_paraphrase")} == reworded


def test_a_corrective_trial_moves_only_the_target_to_the_opposite_side():
    for corrective, satisfied in pairs("corrective"):
        assert corrective.instruction == satisfied.instruction
        wrong, right, goal = setup_of(corrective).scene, setup_of(satisfied).scene, setup_of(corrective).goal
        assert [p.item.id for p in set(wrong.placements) - set(right.placements)] == [goal.target]
        axis = "x_m" if goal.direction in ("front", "behind") else "y_m"
        origin = getattr(wrong.placement(goal.reference), axis)
        first, second = (getattr(scene.placement(goal.target), axis) - origin for scene in (wrong, right))
        assert first * second < 0


@pytest.mark.parametrize(
    ("condition", "status"), [("id", "observed"), ("ood", "withheld"), ("direct", "withheld")]
)
def test_cells_are_covered_evenly(condition, status):
    by_id = {trial.id: trial for trial in full_plan().trials}
    for matrix in full_plan().matrices:
        trials = [t for t in by_id.values() if (t.task, t.condition) == (matrix.task, condition)]
        uses = Counter(by_id[trial.paired_with or trial.id].tags["cell"] for trial in trials)
        counts = [uses[cell.id] for cell in matrix.cells if cell.status == status]
        assert max(counts) - min(counts) <= 1, matrix.task


def test_guests_appear_in_their_own_conditions_alone_and_in_each_role():
    roles, definitions = defaultdict(Counter), design().definitions
    for trial in full_plan().trials:
        guests, goal = set(definitions[trial.task].guests), setup_of(trial).goal
        assert (guests <= set(trial.items)) == (trial.condition in ("cross_task", "novel_object"))
        if role := trial.tags.get("guest_role"):
            roles[trial.task][role] += 1
            if trial.task == "counting":
                scene = setup_of(trial).scene.placements
                removing = goal.count < sum(p.in_bowl for p in scene)
                movable = {p.item.id for p in scene if p.in_bowl == removing}
                assert movable == guests if role == "target" else not movable & guests
            else:
                assert (goal.target in guests) == (role in ("target", "candidates"))
    either = {"target": 10, "distractor": 10}
    assert roles == {
        "object_state": {"candidates": 20},
        "referential_description": {"candidates": 20},
        "relational_placement": {"target": 10, "reference": 10},
        **dict.fromkeys(["relative_size", "ordinal_position", "counting"], either),
    }


def test_no_intervention_scenes():
    still = [trial for trial in full_plan().trials if trial.condition == "no_intervention"]
    assert Counter(len(trial.items) for trial in still if trial.task == "ordinal_position") == {2: 10, 3: 10}
    for trial in (trial for trial in still if trial.task == "object_state"):
        state = re.search("open|closed|upright|upside-down", trial.instruction)[0]
        assert state not in trial.tags["scene"]


@pytest.mark.slow
def test_the_plan_depends_on_the_seed_alone():
    code = (
        "from tests.eval_protocols.spa_bench.designs import full_plan;"
        "from proctor.study.manifest import plan_hash;"
        "print(plan_hash(full_plan().trials))"
    )
    root = Path(__file__).parents[4]
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=root)
        assert printed.decode().strip() == plan_hash(full_plan().trials)
    assert plan_hash(full_plan(1).trials) != plan_hash(full_plan().trials)


@pytest.mark.parametrize(
    "expected",
    [
        *("a white cup", "an egg cup", "an orange jar", "a Coke can", "a yo-yo", "a glass", "a hat"),
        *("the USB case", "the sd card", "the hourglass", "the unicorn mug", "the 8 ball", "the tweezers"),
    ],
)
def test_an_article_is_never_wrong(expected):
    assert with_article(expected.split(" ", 1)[1]) == expected


def test_a_lab_can_withhold_other_cells_and_is_told_when_one_has_no_support():
    changed = with_task("counting", withheld=[[0, "removal"], [2, "addition"]], counterfactual_families=5)
    plan = plan_trials(changed, 0)
    check_plan(plan, changed)
    assert {t.tags["cell"] for t in plan.trials if t.condition == "ood"} == {"0 / removal", "2 / addition"}
    (note,) = plan.notes
    assert "0 / removal" in note


def reworded(**wording):
    return {"wording": settings()["definitions"]["relative_size"]["wording"] | {"largest": wording}}


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("counting", {"objects": ["blue_pn"]}, "Did you mean 'blue_pen'"),
        ("counting", {"guests": ["blue_pen"]}, "more than once"),
        ("counting", {"guests": []}, "suits cross_task"),
        ("counting", {"withheld": [[0, "addition"]]}, "no scene can show"),
        ("counting", {"withheld": []}, "no withheld cell"),
        ("counting", {"withheld": [[1, "removal"]]}, "Set counterfactual_families to 0"),
        ("counting", {"counterfactual_families": 26}, "needs 52 ood trials"),
        ("counting", {"counts": {"ood": 40, "direct": 41}}, "each direct trial needs its own ood"),
        (
            "counting",
            {"counts": {"ood": 30, "no_intervention": 1, "corrective": 1}},
            "cannot have corrective",
        ),
        ("counting", {"wording": {}}, "no wording for"),
        ("object_state", {"concepts": ["opne"]}, "Did you mean 'open'"),
        ("object_state", {"objects": ["white_cup_a"]}, "Give it two"),
        ("relative_size", {"withheld": [["largest", "green_block"]]}, "Did you mean 'green block'"),
        ("relative_size", {"counts": {"no_intervention": 1}}, "suits no_intervention"),
        (
            "relative_size",
            reworded(training=["Big one"], paraphrases=["big one."]),
            "also a training wording",
        ),
        ("relative_size", reworded(training=["{name.x}"], paraphrases=["Big"]), "'name.x'"),
        ("ordinal_position", {"objects": ["white_cup_a", "white_cup_b"]}, "two objects of one name"),
    ],
)
def test_a_mistake_in_a_definition_is_named(task, changes, message):
    with pytest.raises(ProctorError, match=re.escape(message)):
        plan_trials(with_task(task, **changes), 0)


def test_a_table_that_is_too_small_is_refused_with_the_reason():
    cramped = design(tasks=["ordinal_position"], table=settings()["table"] | {"max_bearing_deg": 1})
    with pytest.raises(ProctorError, match=r"Cannot lay out ordinal_position-.* no room for the"):
        plan_trials(cramped, 0)


def test_coded_rows_have_titles_that_a_reader_can_follow():
    titles = {(m.task, cell.row): cell.row_title for m in full_plan().matrices for cell in m.cells}
    assert titles["counting", "2"] == "end with 2 in the bowl"
    assert titles["ordinal_position", "n=4 L3"] == "row of 4, 3rd from left"
    assert titles["relative_size", "largest"] == "largest"
