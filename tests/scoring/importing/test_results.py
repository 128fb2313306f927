import csv
import io
import random
import re

import openpyxl
import pytest

from proctor.core.errors import ProctorError
from proctor.study.store import Store
from tests.scoring.importing.sheets import LONG, OUTCOMES, WIDE, added


def with_column(sheet, header, *values):
    return "".join(
        f"{line},{cell}\n" for line, cell in zip(sheet.splitlines(), (header, *values), strict=True)
    )


SAME_CONTENT = {
    "wide": WIDE,
    "long": LONG,
    "semicolons and a title": "Results, March\n\n" + WIDE.replace(",", ";"),
    "upper case": LONG.upper().replace("ALPHA", "alpha").replace("BETA", "beta"),
    "floats": re.sub(r"(\d+)", r"\1.0", WIDE),
    "true and false": LONG.replace("Success", "TRUE").replace("Failure", "FALSE"),
    "yes and no": LONG.replace("Success", "yes").replace("Failure", "No"),
    "pass and fail": LONG.replace("Success", "Pass").replace("Failure", "fail"),
    "full stops": LONG.replace("Success", "Success."),
    "full-width episodes": LONG.replace(",2,", ",\uff12,"),
    "trial for episode": WIDE.replace("episode", "Trial"),
    "stray status header": LONG.replace("Status", "Column 1"),
    "suffixed policies": WIDE.replace("alpha,beta", "alpha success,beta (Status)"),
    "object count": with_column(WIDE, "Object Count", 1, 1, 0, 1),
    "another count": with_column(WIDE, "Distractor Count", 1, 1, 0, 1),
    "numbers": with_column(WIDE, "Retries", 0, 2, 1, 3),
    "set aside": with_column(WIDE, "# Lid open", 1, 1, 0, 1),
    "ticks": with_column(LONG, "Checked", *["yes"] * 8),
    "rows numbered ahead": WIDE + "counting,3,,,,\n",
}


@pytest.mark.parametrize("way", SAME_CONTENT)
def test_every_layout_gives_the_same_study_and_adds_nothing_to_it(lab, way):
    assert added(lab.imports(SAME_CONTENT[way])) == (4, 8, 0, 0)
    assert lab.outcomes == OUTCOMES
    assert {trial.id: trial.paired_with for trial in lab.study.trials if trial.paired_with} == {
        "counting-001": "counting-002"
    }
    before = lab.stored_bytes
    assert lab.imports(WIDE).describe().startswith("Added nothing. Skipped 8 already present.")
    assert lab.stored_bytes == before


def test_a_new_study_is_marked_imported_and_credits_the_file(lab):
    lab.imports(WIDE)
    study = lab.study
    assert (study.manifest.origin, study.manifest.simulated, study.complete) == ("imported", False, True)
    assert {(each.verdict.author, each.verdict.author_kind) for each in study.attempts} == {
        ("1.csv", "person")
    }
    assert [(policy.name, policy.kind) for policy in study.policies] == [
        ("alpha", "imported"),
        ("beta", "imported"),
    ]
    assert "counting-001,counting,direct,,counting-002" in (lab.root / "plan.csv").read_text()


def test_a_workbook_may_have_a_worksheet_for_each_task(lab):
    book = openpyxl.Workbook()
    book.active.append(["Task", "Mean"])
    for title, task in (("Counting", "counting"), ("Relative Sizes", "relative_size")):
        sheet = book.create_sheet(title)
        for row in csv.reader(io.StringIO(WIDE)):
            if row[0] in ("task", task):
                sheet.append([float(cell) if cell.isdigit() else cell for cell in row[1:]])
    book.save(lab.folder / "book.xlsx")
    assert "[Sheet]: Not read" in lab.imports(lab.folder / "book.xlsx").describe()
    assert lab.outcomes == OUTCOMES


def test_a_column_that_is_not_read_is_named(lab):
    assert "Columns not read: 'Retries'." in lab.imports(SAME_CONTENT["numbers"]).describe()


def test_a_tick_is_not_taken_for_an_empty_status(lab):
    summary = lab.imports("Episode,Condition,Status,Ready\n0,id,,yes\n", policy="a", task="counting")
    assert (summary.results, summary.not_collected) == (0, 1)


BAD = {
    "typo": (LONG.replace(",2,Failure", ",2,Falure"), r"1.csv, line 7: Under 'Status', 'Falure' is not an"),
    "doubt": (LONG.replace(",2,Failure", ",2,Success?"), r"line 7: .*'Success\?' is not an outcome"),
    "typo in a policy": (WIDE.replace("2,1,0", "2,1,O"), r"line 3: Under 'beta', 'O' is not"),
    "number in a policy": (WIDE.replace("2,1,0", "2,1,11"), r"line 3: Under 'beta', '11' is not"),
    "minus one": (WIDE.replace("2,1,0", "2,1,-1"), r"line 3: Under 'beta', '-1' is not"),
    "task": (WIDE.replace("relative_size", "relatve_size"), "line 5: Unknown task.*mean 'relative_size'"),
    "condition": (WIDE.replace("ood", "odd"), "line 4: Unknown condition 'odd'"),
    "no condition": (WIDE.replace("size,0,id", "size,0,"), "line 5: The row names no condition"),
    "retired": (WIDE.replace("ood", "Exact-scene opposite-direction contrast"), "earlier design"),
    "totals": (WIDE + ",Total,,,1,1\n", "line 6: The episode 'Total' is not a whole number"),
    "no episode": (WIDE + "counting,,id,,1,1\n", "line 6: The row has no episode"),
    "no episode column": ("task,condition,a\ncounting,id,1\n", "Add an Episode or Trial column"),
    "no task": ("Episode,Condition,a\n0,id,1\n1,id,1\n", r"line 2 \(and 1 more\): .*--task"),
    "no policy": ("Task,Episode,Condition,Status\ncounting,0,id,1\n", "--policy"),
    "no outcomes": ("Task,Episode,Condition\ncounting,0,id\n", "Found no outcomes"),
    "no rows": ("Task,Episode,Condition,Status\n", "Found no trials"),
    "placeholder": (WIDE.replace("beta", "Column 1"), "'Column 1' holds outcomes but names no policy"),
    "two statuses": (with_column(LONG, "Success", *[1] * 8), "Both 'Status' and 'Success'"),
    "mixed": ("task,episode,condition,a,Lid\ncounting,0,id,Success,1\n", "'Lid success' if it is a policy"),
    "broken formula": (WIDE.replace("direct,2", "direct,#REF!"), "line 3: 'paired_with' holds the error"),
    "unit in a metric": ("policy,trial,attempt,success,judge,task,condition,gap\na,x,1,1,,size,id,3 cm\n",
                         "line 2: The metric 'gap' holds '3 cm'"),
    "conflict": (WIDE + "counting,2,ood,,0,1\n", "line 6: beta on counting-002 is a success here.*line 4"),
    "redefined": (LONG.replace("beta,Size Recognition,0,In-distribution concept baseline", "beta,Size,0,ood"),
                  "line 9: Trial relative_size-000 has the condition 'ood' here, but 'id' in .*line 5"),
}  # fmt: skip


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_row_is_named_and_no_study_is_left(lab, fault):
    sheet, message = BAD[fault]
    with pytest.raises(ProctorError, match=message):
        lab.imports(sheet)
    assert not lab.root.exists()


def test_bad_rows_of_all_files_are_listed_and_the_study_is_untouched(lab):
    lab.imports(WIDE)
    before = lab.stored_bytes
    with pytest.raises(ProctorError, match=r"(?s)2.csv, line 7.*3.csv, line 5"):
        lab.imports(WIDE.replace("beta", "gamma"), BAD["typo"][0], BAD["task"][0])
    assert lab.stored_bytes == before


def test_a_failure_while_writing_saves_nothing(lab, monkeypatch):
    lab.imports(WIDE)
    before = lab.stored_bytes

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Store, "add", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lab.imports(WIDE.replace("beta", "gamma"))
    assert lab.stored_bytes == before


@pytest.mark.parametrize("option", [{"policy": "gamma"}, {"task": "ordering"}])
def test_an_option_that_the_files_overrule_is_refused(lab, option):
    with pytest.raises(ProctorError, match="Leave the option out"):
        lab.imports(LONG, **option)


def test_policy_names_that_differ_in_case_or_spacing_are_one(lab):
    lab.imports(WIDE.replace("alpha,beta", "Policy One,pi0.5"))
    summary = lab.imports(WIDE.replace("alpha,beta", "policy_one,pi05"))
    assert [policy.name for policy in lab.study.policies] == ["Policy One", "pi0.5", "pi05"]
    assert "Took the policy 'policy_one' to be 'Policy One'." in summary.notes


def test_a_changed_outcome_is_appended_as_a_correction(lab):
    lab.imports(WIDE)
    summary = lab.imports(WIDE.replace("ood,,0,0", "ood,,0,1"))
    assert added(summary) == (0, 0, 1, 0)
    assert "line 4: Corrected beta on counting-002 to a success." in summary.describe()
    assert lab.outcomes == OUTCOMES | {("beta", "counting-002"): True}
    assert len(lab.study.attempts) == 8


def test_a_stored_trial_cannot_take_another_prompt(lab):
    sheet = "Task,Episode,Condition,Prompt,a\ncounting,0,id,{},1\n"
    lab.imports(sheet.format("Leave two in the bowl."))
    assert added(lab.imports(sheet.format("leave two  in the bowl"))) == (0, 0, 0, 0)
    with pytest.raises(ProctorError, match=r"prompt 'Leave three\.' here, but .* in the study"):
        lab.imports(sheet.format("Leave three."))


def test_a_partly_scored_sheet_is_interim_until_it_is_filled(lab):
    partial = WIDE.replace("ood,,0,0", "ood,,Not collected,").replace("id,,0,1", "id,,0,")
    summary = lab.imports(partial)
    assert (summary.results, summary.not_collected, lab.study.complete) == (5, 3, False)
    assert "The study is interim: it lacks 3 results." in summary.notes
    assert added(lab.imports(WIDE)) == (0, 3, 0, 0)
    assert added(lab.imports(partial)) == (0, 0, 0, 0)
    assert (lab.outcomes, lab.study.complete) == (OUTCOMES, True)


def test_own_results_keep_their_judge_and_metrics(lab):
    results = (
        "policy;trial;attempt;task;condition;family;repeat;success;failure_mode;judge;"
        "episode_index;moved;Gap M\n"
        "oracle;c-1;4;counting;ood;counting-f1;0;0;grasp;simulator;7;1;-0,25\n"
    )
    lab.imports(results)
    [attempt] = lab.study.attempts
    assert (attempt.policy, attempt.trial, attempt.failure_mode) == ("oracle", "c-1", "grasp")
    assert (attempt.verdict.author_kind, attempt.verdict.metrics) == (
        "simulator",
        {"moved": 1, "gap_m": -0.25},
    )
    assert lab.study.manifest.simulated

    lab.imports("trial,oracle\nc-1,Success\n")
    assert "outranks" in lab.imports(results).describe()
    [attempt] = lab.study.attempts
    assert (attempt.verdict.success, attempt.verdict.metrics["gap_m"]) == (True, -0.25)


@pytest.mark.parametrize("seed", range(8))
def test_any_series_of_imports_leaves_the_latest_outcomes(lab, seed):
    rng, expected = random.Random(seed), {}
    slots = [(policy, episode) for policy in ("a", "b") for episode in range(6)]
    for _ in range(4):
        batch = {slot: rng.choice([True, False, None]) for slot in rng.sample(slots, rng.randint(1, 12))}
        spelt = {True: ["1", "Success", "TRUE"], False: ["0", "fail", "No"], None: ["", "not collected"]}
        rows = [
            f"{policy},counting,{n},id,{rng.choice(spelt[value])}\n" for (policy, n), value in batch.items()
        ]
        scored = {(policy, f"counting-{n:03d}"): v for (policy, n), v in batch.items() if v is not None}

        header = "Model,Task,Episode,Condition,Status\n"
        summary = lab.imports(header + "".join(rows))
        assert summary.results == len(scored.keys() - expected.keys())
        assert summary.corrections == sum(expected.get(slot, v) != v for slot, v in scored.items())
        expected |= scored
        assert lab.outcomes == expected

        rng.shuffle(rows)
        assert added(lab.imports(header + "".join(rows[::2]), header + "".join(rows[1::2]))) == (0, 0, 0, 0)
