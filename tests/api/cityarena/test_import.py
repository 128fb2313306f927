"""`proctor import` of a results.csv from 360CityArena's runner."""

import csv
import json

import openpyxl
import pytest

import proctor
from proctor.study.folder import Study
from tests.api.cityarena.drop_in import official_scores


def row(task_id, task_type, status="ANSWER", correct=True, score=None, **changes):
    success = status == "ANSWER" and correct
    return {
        "run_id": "run_1",
        "task_id": task_id,
        "task_type": task_type,
        "difficulty": "Easy",
        "model": "seer",
        "provider": "openai",
        "max_tokens": 8192,
        "temperature": 0.5,
        "status": status,
        "scored_success": str(success).lower(),
        "is_correct": str(correct).lower(),
        "evaluation_score": float(success) if score is None else score,
        "steps": 12,
        "act_requests": 13,
        "elapsed_seconds": 1234.25,
        "llm_request_count": 13,
        "total_prompt_tokens": 45678,
    } | changes


ROWS = [
    row(1001, "Localization"),
    row(4001, "Counting", correct=False, score=0.8),
    row(5001, "MapNavigation", "STEP_LIMIT"),
    row(8001, "RelationalSpatialReasoning", "NO_ACTIVITY", correct=False),
]


def save(path, rows, spell=str, **dialect):
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([list(rows[0]), *(map(spell, row.values()) for row in rows)])
    return path


def held(study):
    return {
        slot: (attempt.verdict.success, attempt.verdict.metrics["evaluation_score"])
        for slot, attempt in Study.open(study).snapshot().scored.items()
    }


HELD = {("seer", "1001"): (True, 1), ("seer", "4001"): (False, 0.8), ("seer", "5001"): (False, 0)}


@pytest.mark.slow
def test_both_official_scores_count_timeouts_and_missing_rows_as_0(tmp_path):
    metadata = {"run_id": "run_1", "task_ids": [1001, 4001, 5001, 8001, 7003]}
    (tmp_path / "run_metadata.json").write_text(json.dumps(metadata))
    summary = proctor.import_results(tmp_path / "study", save(tmp_path / "results.csv", ROWS))
    assert "no result for 2 tasks of the study's 5" in summary.describe()
    assert not proctor.status(tmp_path / "study").complete
    (tmp_path / "run_metadata.json").write_text(json.dumps(metadata | {"status": "completed"}))
    for already_present in (4, 5):
        again = proctor.import_results(tmp_path / "study", tmp_path / "results.csv")
        assert (again.already_present, proctor.status(tmp_path / "study").complete) == (already_present, True)
    expected = {("seer", "official_score"): (5, 0.36), ("seer", "scored_success"): (5, 0.2)}
    assert official_scores(tmp_path / "study") == expected


def test_a_spreadsheets_copy_is_the_same_results(tmp_path):
    def continental(value):
        text = f"{value:_}" if isinstance(value, float) or value == 45678 else str(value)
        return text.replace(".", ",").replace("_", ".") if text[0].isdigit() else text.replace("true", "TRUE")

    workbook = openpyxl.Workbook()
    workbook.active.append(["Our runs"])
    for cells in (ROWS[0], *(row.values() for row in ROWS)):
        workbook.active.append([{"true": True, "false": False}.get(cell, cell) for cell in cells])
    workbook.save(tmp_path / "c.xlsx")
    study = tmp_path / "study"
    proctor.import_results(study, save(tmp_path / "a.csv", ROWS, continental, delimiter=";"))
    assert held(study) == HELD
    recording = Study.open(study).snapshot().attempts[0].recording
    assert (recording.duration_s, recording.metrics["input_tokens"]) == (1234.25, 45678)
    for copy in (save(tmp_path / "b.csv", ROWS), tmp_path / "c.xlsx"):
        assert proctor.import_results(study, copy).describe().startswith("Added nothing. Skipped 4 already")


def test_runs_of_a_model_join_until_they_repeat_a_task_and_a_runs_last_row_counts(tmp_path):
    rows = [
        row(1001, "Localization", correct=False),
        *ROWS,
        row(8001, "RelationalSpatialReasoning", run_id="mending"),
        row(1001, "Localization", correct=False, run_id="again"),
        row(1001, "Localization", model="rival"),
    ]
    study, file = tmp_path / "study", save(tmp_path / "all.csv", rows)
    assert "reported as seer@again" in proctor.import_results(study, file).describe()
    more = {("seer", "8001"): (True, 1), ("seer@again", "1001"): (False, 0), ("rival", "1001"): (True, 1)}
    assert held(study) == HELD | more

    appended = save(tmp_path / "later.csv", [*rows, row(4001, "Counting")])
    assert proctor.import_results(study, appended).corrections == 1
    assert proctor.import_results(study, file).already_present == 7
    assert held(study) == HELD | more | {("seer", "4001"): (True, 1)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": "DONE"}, "Unknown status 'DONE'"),
        ({"task_type": "Dancing"}, "Unknown family"),
        ({"task_type": "Counting", "run_id": "other"}, "localization elsewhere"),
        ({"scored_success": "maybe"}, "Write true or false"),
        ({"status": "STAGNATION"}, "make them agree"),
        ({"evaluation_score": 10000}, "make them agree"),
        ({"elapsed_seconds": "1,234"}, "two ways"),
        (ROWS[1] | {"evaluation_score": ""}, "no evaluation_score"),
        ({"final_segment_path": "town-0-edition-1/3-4"}, "embedded town"),
        ({"steps": "-3"}, "whole number"),
        ({"model": ""}, "--policy NAME"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(tmp_path, change, message):
    file = save(tmp_path / "results.csv", [{"final_segment_path": ""} | r for r in (*ROWS, ROWS[0] | change)])
    with pytest.raises(proctor.ProctorError, match=f"line 6: .*{message}"):
        proctor.import_results(tmp_path / "study", file)
    assert not (tmp_path / "study").exists()


def test_faults_that_a_row_gives_away_are_flagged(tmp_path):
    plain = {"expected": "", "user_answer": "", "final_action": "ANSWER", "last_error_type": ""}
    plain["validation_provider"] = "openai"
    cases = {
        (): (2001, "LandmarkSearchWithLanguage", "ANSWER", {"expected": "x:341.12 y:999.99"}),
        ("goal_outside_world",): (7001, "LanguageGuidedNavigation", "ANSWER", {"expected": "x:1500.5 y:20"}),
        ("answer_misread",): (1001, "Localization", "ANSWER", {"user_answer": "x:1, y:2"}),
        ("answer_overridden",): (5001, "MapNavigation", "AWAY_FROM_GOAL", {}),
        ("stopped_on_detour",): (5002, "MapNavigation", "AWAY_FROM_GOAL", {"final_action": "W"}),
        ("answer_not_text",): (4001, "Counting", "ANSWER", {"last_error_type": "validation_error"}),
        ("judge_blind_upstream",): (
            8002,
            "RelationalSpatialReasoning",
            "ANSWER",
            {"validation_provider": "Claude"},
        ),
        ("unjudged",): (
            8001,
            "RelationalSpatialReasoning",
            "ANSWER",
            {"last_error_type": "validation_error"},
        ),
    }
    rows = [row(*task, correct=False, **plain | changes) for *task, changes in cases.values()]
    proctor.import_results(tmp_path / "study", save(tmp_path / "results.csv", rows))
    assert [attempt.verdict.flags for attempt in Study.open(tmp_path / "study").snapshot().attempts] == list(
        cases
    )


def test_a_study_of_another_benchmark_is_refused(tmp_path):
    arm = [{"task": "counting", "episode": 1, "condition": "ID", "policy": "a", "status": "Success"}]
    proctor.import_results(tmp_path / "study", save(tmp_path / "arm.csv", arm))
    with pytest.raises(proctor.ProctorError, match="is not a study of"):
        proctor.import_results(tmp_path / "study", save(tmp_path / "city.csv", ROWS))
