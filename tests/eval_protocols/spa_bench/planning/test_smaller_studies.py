from collections import Counter
from random import Random

import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.spa_bench.planning import plan_trials
from proctor.eval_protocols.spa_bench.planning.design import CONDITIONS
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from tests.eval_protocols.spa_bench.designs import design, full_plan
from tests.eval_protocols.spa_bench.reader import check_matching


def smaller(**changes):
    return plan_trials(design(**changes), 0)


@pytest.mark.parametrize("seed", range(20))
def test_any_smaller_study_is_a_whole_part_of_the_full_plan(seed):
    rng = Random(seed)
    tasks = rng.sample(list(TASKS), rng.randint(1, 3))
    conditions = [rng.choice(CONDITIONS[:5]), *rng.sample(CONDITIONS, rng.randint(0, 4))]
    plan = smaller(tasks=tasks, conditions=conditions, fraction=rng.choice([1e-6, 0.03, 0.1, 0.37]))
    full = {trial.id: trial for trial in full_plan().trials}
    assert all(trial == full[trial.id] for trial in plan.trials)
    check_matching(plan.trials)
    wanted = {(t.task, t.condition) for t in full.values() if t.task in tasks and t.condition in conditions}
    assert wanted <= {(trial.task, trial.condition) for trial in plan.trials}
    assert {matrix.task for matrix in plan.matrices} == {trial.task for trial in plan.trials} == set(tasks)


def test_the_smallest_matched_study_has_one_scene_for_each_task():
    plan = smaller(conditions=["ood", "direct"], fraction=0.01)
    assert Counter(trial.condition for trial in plan.trials) == {"ood": 7, "direct": 7}
    assert len({trial.family for trial in plan.trials}) == 6


def test_a_fraction_scales_every_condition_and_spreads_over_the_cells():
    plan = smaller(fraction=0.2)
    full, part = (Counter(trial.condition for trial in each.trials) for each in (full_plan(), plan))
    assert all(part[condition] == pytest.approx(0.2 * full[condition], abs=2) for condition in full)
    for matrix in plan.matrices:
        uses = Counter(t.tags["cell"] for t in plan.trials if (t.task, t.condition) == (matrix.task, "ood"))
        counts = [uses[cell.id] for cell in matrix.cells if cell.status == "withheld"]
        assert max(counts) - min(counts) <= 2


def test_direct_trials_bring_their_partners_and_say_so():
    plan = smaller(tasks="counting", conditions="direct")
    assert Counter(trial.condition for trial in plan.trials) == {"ood": 20, "direct": 20}
    assert plan.notes == ("Some ood trials are included, as the trials chosen are compared with them.",)


def test_a_task_without_the_chosen_conditions_is_named():
    plan = smaller(tasks=["counting", "relative_size"], conditions=["no_intervention", "corrective"])
    assert plan.notes == (
        "None of the tasks chosen has corrective trials.",
        "relative_size is left out: it has no trials in the conditions chosen.",
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": ["countng"]}, "Did you mean 'counting'"),
        ({"conditions": ["oood"]}, "Did you mean 'ood'"),
        ({"tasks": []}, "at least 1 item"),
        ({"fraction": 0}, "greater than 0"),
        ({"fraction": 10}, "less than or equal to 1"),
        ({"tasks": ["counting"], "conditions": ["corrective"]}, "no trials"),
    ],
)
def test_a_choice_that_makes_no_study_is_refused(changes, message):
    with pytest.raises(ProctorError, match=message):
        smaller(**changes)
