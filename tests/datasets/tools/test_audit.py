import pytest

import proctor
from proctor.arm.tabletop.goals import Setup
from proctor.core.values import parse
from proctor.datasets import layout
from proctor.engine.overrides import resolve
from proctor.eval_protocols.spa_bench.audit import TrainingPrompt, audit
from proctor.eval_protocols.spa_bench.demonstrations import plan_demonstrations
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials
from proctor.eval_protocols.spa_bench.planning.tasks import TASKS
from tests.datasets.tools.makers import edit_json

pytestmark = pytest.mark.slow


def shown(trials, scenes=True):
    return [
        TrainingPrompt(number, trial.instruction, Setup(**trial.setup).scene.placements if scenes else None)
        for number, trial in enumerate(trials)
    ]


def episodes(findings, text=""):
    return {episode for finding in findings if text in finding.text for episode in finding.episodes}


@pytest.fixture(scope="module")
def design():
    settings = resolve().protocol.settings
    return parse(Design, {name: settings[name] for name in Design.model_fields if name in settings}, "")


@pytest.fixture(scope="module")
def demonstrations(design):
    return plan_demonstrations(design, seed=0).trials


@pytest.fixture(scope="module")
def evaluation(design):
    return plan_trials(design, seed=0).trials


def test_the_plan_of_demonstrations_is_clean(design, demonstrations):
    found = audit(shown(demonstrations), design)
    assert (found.verdict, found.episodes, found.errors, found.warnings) == ("clean", 1200, (), ())


def test_without_scenes_the_same_prompts_prove_less(design, demonstrations):
    found = audit(shown(demonstrations, scenes=False), design)
    assert (found.verdict, found.errors) == ("unproven", ())
    undecided = {demonstrations[number].task for number in episodes(found.warnings, "stores no scene")}
    assert undecided == {"relative_size", "ordinal_position", "counting"}
    assert not episodes(found.warnings, "cannot read")


def test_every_trial_of_the_evaluation_is_told_apart(design, evaluation):
    """The planner knows each trial's cell, and the audit sees only its prompt and its scene."""
    found = audit(shown(evaluation), design)
    of = {
        name: {number for number, trial in enumerate(evaluation) if trial.condition == name}
        for name in {trial.condition for trial in evaluation}
    }
    assert episodes(found.errors, "paraphrase") == of["ood_paraphrase"] | of["direct_paraphrase"]
    leaks = episodes(found.errors, "withheld cell")
    assert leaks >= of["ood"] | of["ood_paraphrase"]
    assert not leaks & (of["id"] | of["direct"] | of["direct_paraphrase"] | of["novel_object"])
    for number in of["ood"]:
        assert number in episodes(found.errors, evaluation[number].tags["cell"])
    assert episodes(found.warnings, "tests it as new") == of["cross_task"] | of["novel_object"]
    assert not episodes(found.warnings, "cannot read")


@pytest.mark.parametrize("task", TASKS)
def test_one_planted_leak_is_found(design, demonstrations, evaluation, task):
    own = [trial for trial in demonstrations if trial.task == task]
    leak = next(trial for trial in evaluation if (trial.task, trial.condition) == (task, "ood"))
    found = audit(shown([*own[:70], leak, *own[70:]]), design)
    assert (found.verdict, [error.episodes for error in found.errors]) == ("leak", [(70,)])


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        (lambda t: t.condition == "spatial" and t.tags["cell"].startswith("closed"), "'closed' with another"),
        (lambda t: t.condition == "spatial" and "brown cup" in t.instruction, "'brown cup' with another"),
        (lambda t: t.condition == "masked" and "brown cup" in t.instruction, "'brown cup' under a masked"),
        (lambda t: t.condition == "masked" and t.task == "relational_placement", "red block' under a masked"),
        (lambda t: t.task == "counting", "No prompt asks for a concept of counting"),
    ],
)
def test_a_missing_ingredient_is_named(design, demonstrations, missing, message):
    found = audit(shown([trial for trial in demonstrations if not missing(trial)]), design)
    assert found.verdict == "unproven"
    assert [message in warning.text for warning in found.warnings] == [True]


@pytest.mark.parametrize(
    ("prompt", "cell"),
    [
        ("PICK UP THE OPEN STRIPED MUG, then drop it in the bowl!", "open / yellow-white striped cup"),
        ("grab the brown cup with the lid on and put it in the bowl", "closed / brown cup"),
        ("Please put the upside down white cup in the bowl", "upside-down / white cup"),
        ("Can you move the spice jar that is upright to the bowl?", "upright / glass spice container"),
        ("Put the largest green block in the bowl", "largest / green block"),
        ("Place the can that is nearest to the yellow pen inside the bowl", "closest / crushed soda can"),
        ("Take the farthest toy plane from the Pepsi and put it in the bowl", "furthest / airplane toy"),
        ("put the sharpener in between the coke and the green pen in the bowl", "between / pencil sharpener"),
        ("Set the red cube down on the left side of the green pen", "left / green pen + red block"),
        ("Behind the red block, put the green pen.", "behind / green pen + red block"),
        ("Put the green pen on the red block's right", "right / green pen + red block"),
        ("Add an object so that the bowl has 3 objects", "3 / addition"),
        ("Remove one item from the bowl so only one remains", "1 / removal"),
        ("Put the green pen right behind the red block", "behind / green pen + red block"),
        ("Put the sharpener between the two cans in the bowl", "between / pencil sharpener"),
        ("Put the open cup with stripes in the bowl", "open / yellow-white striped cup"),
        ("put the upsidedown white cup in the bowl", "upside-down / white cup"),
        ("Put the 4th pen from the left in the bowl", "n=4 L4 / yellow pen"),
    ],
)
def test_leaks_in_other_words(design, prompt, cell):
    assert episodes(audit([TrainingPrompt(0, prompt)], design).errors, f"withheld cell {cell}.") == {0}


@pytest.mark.parametrize(
    ("prompt", "warning"),
    [
        ("Put the open white cup in the bowl", None),
        ("Put the pen closest to the soda can in the bowl", None),
        ("Move the pink marker in front of the red block", None),
        ("Ensure the bowl contains exactly 2 items", None),
        ("Empty the bowl", None),
        ("Put the open cup in the bowl", "may be in a withheld cell"),
        ("Put the pen behind the block", "may be in a withheld cell"),
        ("Put the leftmost object in the bowl", "may be in a withheld cell"),
        ("Put the object on the far right in the bowl", "may be in a withheld cell"),
        ("Move the green pen right, next to the red block", "cannot read"),
        ("Put a black cup into the bowl.", "the evaluation tests it as new"),
        ("Make sure there is one object in the bowl", "may be in a withheld cell"),
        ("Put the brown cup that is not open in the bowl", "cannot read"),
        ("Open the striped cup and put it in the bowl", "cannot read"),
        ("Put the green pen left of the red block in the bowl", "cannot read"),
        ("Put the purple cup in the bowl", "cannot read"),
        ("Put two objects in the bowl", "cannot read"),
        ("Mets la tasse ouverte dans le bol", "cannot read"),
        ("Put the white cup that is uncovered in the bowl", "'uncovered', which paraphrases test"),
    ],
)
def test_what_is_not_read_or_decided_is_listed(design, prompt, warning):
    found = audit([TrainingPrompt(0, prompt)], design)
    assert not found.errors
    assert [warning in each.text for each in found.warnings if each.episodes] == ([True] if warning else [])


def test_another_tasks_prompts_are_unrelated_and_not_clean(design):
    prompts = [
        "Pick the tiger and place near elephant",
        "Put the biggest object in the drawer",
        "Put the red block into the bowl.",
        "Transfer the cube to the bowl.",
    ]
    found = audit([TrainingPrompt(number, prompt) for number, prompt in enumerate(prompts)], design)
    assert (found.verdict, found.errors, episodes(found.warnings, "cannot read")) == ("unrelated", (), {0, 1})


def test_language_annotations_stand_in_the_way_of_a_proof(ours, copy):
    feature = {"language_persistent": {"dtype": "language", "shape": [1], "names": None}}
    edit_json((root := copy(ours)) / layout.INFO, lambda info: info["features"].update(feature))
    assert "language_persistent, which were not read" in proctor.audit_dataset(root).warnings[0].text


def test_scenes_survive_the_tools_and_a_study_gives_the_design(tmp_path):
    small = ["protocol.tasks=relative_size", "~rig.spec.cameras.wrist", "~rig.spec.cameras.middle"]
    proctor.collect(tmp_path / "demos", small, policy="oracle", limit=2)
    (tmp_path / "masks.csv").write_text("episode,instruction\n0-1,Put the largest object in the bowl.\n")
    proctor.relabel_dataset(tmp_path / "demos", tmp_path / "relabelled", sheet=tmp_path / "masks.csv")
    proctor.trim_dataset(tmp_path / "relabelled", tmp_path / "trimmed")
    proctor.merge_datasets([tmp_path / "trimmed"], tmp_path / "merged")
    proctor.export_hdf5(tmp_path / "merged", tmp_path / "hdf5")
    proctor.import_hdf5(tmp_path / "hdf5", tmp_path / "back")
    every = "[[largest,green block],[largest,juggling ball],[largest,crushed Pepsi can]]"
    stricter = [*small, f"protocol.definitions.relative_size.withheld={every}"]
    proctor.plan(tmp_path / "study", overrides=[*stricter, "protocol.fraction=0.02"])
    for found in (
        proctor.audit_dataset(tmp_path / "back", study=tmp_path / "study"),
        proctor.audit_dataset(tmp_path / "back", stricter),
    ):
        assert episodes(found.errors, "withheld cell largest") == {0, 1}
    assert proctor.audit_dataset(tmp_path / "back", study=tmp_path / "study").design.startswith(
        "the design of study ("
    )
    assert proctor.audit_dataset(tmp_path / "merged").design.endswith("recorded under (relative_size)")
    assert not episodes(proctor.audit_dataset(tmp_path / "back").warnings, "may be")
    assert proctor.audit_dataset(tmp_path / "back", ["protocol=pick_place"]).verdict == "unrelated"
