import random

import pytest

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from tests.scoring.importing.sheets import REPORT

HEADER = "Episode,Condition,Reference Episode,Scene Family,Comparison / Subtype,a\n"
OOD_WORDS = "Primary compositional-transfer prompt paraphrase"
DIRECT_WORDS = "Matched-control direct-name prompt paraphrase"


def sheet(*rows):
    return HEADER + "".join(f"{row},1\n" for row in rows)


def pairs(lab):
    return {
        int(trial.id[-3:]): (trial.condition, int(trial.paired_with[-3:]))
        for trial in lab.study.trials
        if trial.paired_with
    }


@pytest.mark.parametrize(
    ("references", "subtype"),
    [
        ((1, 1, 2), DIRECT_WORDS),
        ((1, 1, 1), DIRECT_WORDS),
        ((1, 1, 2), ""),
        (("", "", ""), DIRECT_WORDS),
        (("", 1, 1), DIRECT_WORDS),
    ],
    ids=["cites its original", "cites the root", "no subtype", "families alone", "root through a family"],
)
@pytest.mark.parametrize("seed", range(3))
def test_each_paraphrase_is_paired_with_its_own_original(lab, references, subtype, seed):
    rows = [
        "1,Concept/compositional transfer,,F,",
        f"2,Matched manipulation control,{references[0]},F,",
        f"3,Language robustness,{references[1]},F,{OOD_WORDS}",
        f"4,Language robustness,{references[2]},F,{subtype}",
    ]
    random.Random(seed).shuffle(rows)
    lab.imports(sheet(*rows), task="state_recognition")
    assert pairs(lab) == {2: ("direct", 1), 3: ("ood_paraphrase", 1), 4: ("direct_paraphrase", 2)}


def test_a_scene_with_two_roots_keeps_its_pairs_apart(lab):
    rows = ["1,ood,,F,", "2,direct,1,F,", "3,direct_paraphrase,1,F,", "4,direct_paraphrase,6,F,"]
    lab.imports(sheet(*rows, "5,direct,6,F,", "6,ood,1,F,"), task="ordering")
    assert {trial: partner for trial, (_, partner) in pairs(lab).items()} == {2: 1, 3: 2, 4: 5, 5: 6}


def test_a_reference_to_a_training_episode_is_no_pair(lab):
    lab.imports(sheet("0,id,1,,", "1,id,412; 413,,"), task="counting")
    assert pairs(lab) == {}


def test_a_trial_left_unpaired_is_pointed_out(lab):
    summary = lab.imports(sheet("1,ood,,F,", "2,ood,,F,", "3,direct,,F,"), task="counting")
    assert "line 4: No reference pairs this direct trial" in summary.describe()
    assert pairs(lab) == {}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["2,direct,9,,"], "line 3: The row refers to 'counting-009', which is no trial"),
        (["2,id,,,", "3,direct,2,,"], "line 4: This direct row refers to counting-002, which is id"),
        (["2,direct,2,,"], "which is direct"),
        (["2,corrective,1,,"], "Refer to the no_intervention trial"),
        (["2,direct,1,,", "3,direct,1,,"], "count it twice"),
        (["2,ood,,G,", "3,direct,1,G,"], "its own family has counting-002"),
        (["2,direct,1,F,", "3,Language robustness,1,F,"], "line 4: .*direct_paraphrase or ood_paraphrase"),
    ],
)
def test_a_senseless_pair_is_refused(lab, rows, message):
    with pytest.raises(ProctorError, match=message):
        lab.imports(sheet("1,ood,,F,", *rows), task="counting")


def test_a_pair_stays_within_its_task(lab):
    with pytest.raises(ProctorError, match="no trial of counting"):
        lab.imports("trial,task,condition,paired_with,a\nx,size,ood,,1\ny,counting,direct,x,1\n")


def test_a_later_file_pairs_with_stored_trials_but_cannot_repair_them(lab):
    lab.imports(sheet("1,ood,,,", "2,ood,,,", "5,direct,,,"), task="counting")
    summary = lab.imports(sheet("3,direct,1,,", "5,direct,2,,"), task="counting")
    assert pairs(lab) == {3: ("direct", 1)}
    assert "counting-005: The trial is stored without its family or pair" in summary.describe()
    with pytest.raises(ProctorError, match="with counting-001 elsewhere"):
        lab.imports(sheet("3,direct,2,,"), task="counting")


def test_families_belong_to_their_task_and_mark_counterfactuals(lab):
    lab.imports(sheet("1,ood,,F-1,", "2,ood,,f-1,", "3,direct,1,F-1,", "4,ood,,F-2,"), task="counting")
    lab.imports(sheet("1,ood,,F-1,"), task="size")
    lab.imports(sheet("5,ood,,F-1,"), task="counting")
    assert [(trial.family, trial.tags.get("counterfactual")) for trial in lab.study.trials] == [
        ("counting/F-1", "counting/F-1"),
        ("counting/F-1", "counting/F-1"),
        ("counting/F-1", None),
        ("counting/F-2", None),
        ("relative_size/F-1", None),
        ("counting/F-1", "counting/F-1"),
    ]
    assert "consistency is not scored" in lab.imports(sheet("6,ood,,F-2,"), task="counting").describe()


def test_no_spelling_in_the_vocabulary_means_two_things():
    words = REPORT.vocabulary
    assert (len(words.tasks), len(words.conditions), len(words.failure_modes)) == (6, 9, 12)
    for terms in (words.tasks, words.conditions, words.failure_modes + words.broad_failure_modes):
        meanings = {(spelling_key(text), t.id) for t in terms for text in (t.id, t.title, *t.aliases)}
        assert len(meanings) == len(dict(meanings))
