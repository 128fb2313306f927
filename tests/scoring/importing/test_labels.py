import pytest

from proctor.core.errors import ProctorError
from tests.scoring.importing.sheets import WIDE, added

HEADER = "Model,Task,Episode,Primary Failure Mode,Secondary Flags,Classification Confidence,Reviewed\n"
LABELS = (
    HEADER + "alpha,Counting,2,Wrong target,Grasp failure; Timeout,High,Yes\nBeta,counting,1,drift,,,No\n"
)
WITH_MODE = "Model,Task,Episode,Condition,Status,Failure Mode\nalpha,counting,2,ood,{}\n"


def modes(lab):
    return {slot: attempt.failure_mode for slot, attempt in lab.study.scored.items() if attempt.failure_mode}


@pytest.mark.parametrize("calls", [[(WIDE, LABELS)], [(LABELS, WIDE)], [(WIDE,), (LABELS,)]])
def test_labels_reach_their_failures_in_any_order(lab, calls):
    for sheets in calls:
        lab.imports(*sheets)
    assert sorted(modes(lab).values()) == ["drift", "wrong_target"]
    label = lab.study.scored["alpha", "counting-002"].label
    assert (label.flags, label.confidence, label.author_kind) == (("grasp", "timeout"), "high", "person")
    assert added(lab.imports(LABELS, WIDE)) == (0, 0, 0, 0)


def test_a_changed_label_is_appended(lab):
    lab.imports(WIDE, LABELS)
    assert added(lab.imports(LABELS.replace("Wrong target", "Same-category wrong instance"))) == (0, 0, 0, 1)
    assert modes(lab)["alpha", "counting-002"] == "wrong_instance"


def test_a_model_s_label_does_not_displace_a_person_s(lab):
    lab.imports(WIDE, LABELS)
    by_model = (
        "Model,Task,Episode,Failure Mode,Labelled by\nalpha,counting,2,drop,model\nbeta,counting,2,drop,model"
    )
    assert added(lab.imports(by_model)) == (0, 0, 0, 1)
    assert modes(lab)["alpha", "counting-002"] == "wrong_target"
    assert lab.study.scored["beta", "counting-002"].label.author_kind == "model"


def test_a_mode_added_beside_a_stored_outcome_becomes_a_label(lab):
    lab.imports(WIDE)
    assert added(lab.imports(WITH_MODE.format("Failure,No action"))) == (0, 0, 0, 1)
    assert added(lab.imports(WITH_MODE.format("Failure,No action"))) == (0, 0, 0, 0)
    assert modes(lab) == {("alpha", "counting-002"): "no_action"}


def test_a_label_sheet_overrules_the_mode_beside_the_outcome_for_good(lab):
    lab.imports(WIDE)
    lab.imports(WITH_MODE.format("Failure,No action"), LABELS)
    assert added(lab.imports(WITH_MODE.format("Failure,No action"), LABELS)) == (0, 0, 0, 0)
    assert modes(lab)["alpha", "counting-002"] == "wrong_target"


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (HEADER + "alpha,counting,0,grasp", "line 2: alpha on counting-000 is a success"),
        (HEADER + "alpha,counting,9,grasp", "no result of alpha on counting-009"),
        (HEADER + "alfa,counting,2,grasp", "no result of alfa"),
        (HEADER + "alpha,counting,2,gasp", "Unknown failure mode 'gasp'. Did you mean 'grasp'"),
        (HEADER + "alpha,counting,2,grasp\nalpha,counting,2,drop", "line 3: .* is drop here, but grasp in"),
        (WITH_MODE.format("Success,grasp"), "A success has the failure mode 'grasp'"),
    ],
)
def test_a_label_that_fits_no_failure_is_refused(lab, sheet, message):
    with pytest.raises(ProctorError, match=message):
        lab.imports(WIDE, sheet)
    assert not lab.root.exists()
