import re
from pathlib import Path
from random import Random

import pytest
import yaml

from proctor.core.errors import ProctorError
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials, resolve_inventory
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from tests.eval_protocols.spa_bench.designs import design, settings
from tests.eval_protocols.spa_bench.reader import check_plan

EXAMPLE = Path(__file__).parents[5] / "docs" / "examples" / "household_objects.csv"
KINDS = (
    "jar",
    "tin",
    "egg cup",
    "crayon",
    "spoon",
    "key",
    "eraser",
    "candle",
    "peg",
    "tweezers",
    "USB stick",
)
COLOURS = ("red", "amber", "olive", "teal")
STATES = ("", "", "open/closed", "upright/upside-down", "open/closed/upright/upside-down")


def resolved(folder, rows, **changes):
    (folder / "objects.csv").write_text("\n".join(["name,category,size (cm),states", *rows]))
    return resolve_inventory(design(inventory=str(folder / "objects.csv"), **changes))


def random_rows(rng):
    rows = []
    for kind in rng.sample(KINDS, rng.randint(3, 9)):
        width = rng.uniform(1, 6.5)
        size = rng.choice([f"{rng.uniform(2, 12):.1f}", f"{width * rng.uniform(1, 2.5):.1f}x{width:.1f}x3"])
        states = rng.choice(STATES)
        colours = rng.choices(COLOURS, k=rng.choice([1, 1, 2, 2, 3]))
        rows += [
            f"{rng.choice([f'{colour} '] * 5 + [''])}{kind},{kind},{size},{states}" for colour in colours
        ]
    return rows


def check_proposal(proposal, plan):
    check_plan(plan, proposal)
    assert all(item.twin is None for item in proposal.objects)
    for matrix in plan.matrices:
        observed = [cell for cell in matrix.cells if cell.status == "observed"]
        shown = {part for cell in observed for part in cell.column.split(" + ")}
        for cell in (cell for cell in matrix.cells if cell.status == "withheld"):
            assert cell.row in {other.row for other in observed}
            assert shown.issuperset(cell.column.split(" + "))
    definitions = {name: found for name, found in proposal.definitions.items() if found}
    trained = {item for found in definitions.values() for item in found.objects}
    for name in TASKS:
        assert (name in definitions) != any(f"cannot support {name}. It needs" in note for note in plan.notes)
    for name, found in definitions.items():
        assert all((guest in trained) == (name != "object_state") for guest in found.guests)
        assert bool(found.guests) != any(
            re.match(rf"{name} has no (cross|novel)", note) for note in plan.notes
        )
    for trial in plan.trials:
        assert not re.search(r"\ba [aeiou]|\ban [^aeiou]|\ban? \w* ?tweezers|[{}]", trial.instruction)
        assert not re.match(r"\w+ (up )?the [\w-]* ?tweezers.* it ", trial.instruction)


@pytest.mark.slow
def test_the_example_supports_the_whole_benchmark_and_its_proposal_stands_alone():
    proposal = resolve_inventory(design(inventory=str(EXAMPLE)))
    plan = plan_trials(proposal, 7)
    assert len(plan.trials) == 900
    check_proposal(proposal, plan)
    saved = yaml.safe_load(yaml.safe_dump(proposal.model_dump(mode="json")))
    assert saved["inventory"] is None
    assert plan_trials(Design.model_validate(saved), 7) == plan


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_any_list_gives_a_valid_plan(tmp_path, seed):
    proposal = resolved(tmp_path, random_rows(Random(seed)), fraction=0.2)
    check_proposal(proposal, plan_trials(proposal, seed + 1))


def test_a_short_list_says_what_to_add(tmp_path):
    proposal = resolved(tmp_path, ["die,die,2,", "cork,cork,2,"])
    plan = plan_trials(proposal, 0)
    check_proposal(proposal, plan)
    assert {trial.task for trial in plan.trials} == {"counting"}
    assert (
        "The list cannot support relative_size. It needs three objects of clearly different sizes."
        in plan.notes
    )
    with pytest.raises(ProctorError, match=r"(?s)no trials.*cannot support object_state"):
        plan_trials(proposal.model_copy(update={"tasks": ("object_state",)}), 0)


def test_naming_the_same_list_again_changes_nothing(tmp_path):
    rows = ["die,die,2,", "cork,cork,2,"]
    frozen = resolved(tmp_path, rows).model_dump(mode="json", exclude={"inventory"})
    assert resolved(tmp_path, rows, **frozen) == Design.model_validate(frozen)
    assert resolved(tmp_path, [*rows, "key,key,2,"], **frozen) != Design.model_validate(frozen)


def test_two_pairs_of_cups_are_told_apart_by_name(tmp_path):
    only = {"object_state": settings()["definitions"]["object_state"]}
    proposal = resolved(tmp_path, ["2 x white cup,cup,5,lid", "2 x brown cup,cup,5,lid"], definitions=only)
    plan = plan_trials(proposal, 0)
    check_plan(plan, proposal)
    assert {cell.column for cell in plan.matrices[0].cells} == {"white cup", "brown cup"}


def test_a_list_that_supports_nothing_is_refused_with_the_reasons(tmp_path):
    with pytest.raises(
        ProctorError, match=r"(?s)support no task.*kettle is left out.*cannot support counting"
    ):
        resolved(tmp_path, ["kettle,kettle,20x15x20,"])
