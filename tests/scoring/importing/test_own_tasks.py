"""Sheets of a lab's own tasks, through the public function."""

import csv
import datetime
import io
import json
import random
import re

import openpyxl
import pytest

import proctor
from proctor.api import imported_report, importing
from proctor.core.errors import ProctorError
from proctor.engine.overrides import resolve
from proctor.study.folder import Study
from proctor.study.stages import progress
from tests.scoring.importing.sheets import WIDE, Lab, added

SHARES = [1, 0.5, 0, 0.75]
STAGES = "open,grasp,place,close"


@pytest.fixture(scope="module", autouse=True)
def settings_resolved_once():
    """Resolving the shipped settings is most of the cost of a small import."""
    resolved = {(): resolve(), ("protocol=sheet",): resolve(["protocol=sheet"])}
    with pytest.MonkeyPatch.context() as patch:
        for module in (importing, imported_report):
            patch.setattr(module, "resolve", lambda overrides=(): resolved[tuple(overrides)])
        yield


class OwnLab(Lab):
    def imports(self, *sheets, **options):
        files = [self.saved(f"{n}.csv", s) if isinstance(s, str) else s for n, s in enumerate(sheets, 1)]
        return proctor.import_results(self.root, *files, **options)

    def saved(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def workbook(self, formats=(), **tables):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in tables.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for letter, number_format in dict(formats).items():
                for cell in sheet[letter]:
                    cell.number_format = number_format
        book.save(self.folder / "book.xlsx")
        return self.folder / "book.xlsx"

    @property
    def spec(self):
        return Study.open(self.root).manifest.report

    @property
    def shares(self):
        study, trials = self.study, self.trials
        return {
            slot: progress(a.verdict, study.manifest.report.stages.get(trials[a.trial].task, ()))
            for slot, a in study.scored.items()
        }

    def metric(self, name):
        return [attempt.verdict.metrics.get(name) for attempt in self.study.attempts]


@pytest.fixture
def lab(tmp_path):
    return OwnLab(tmp_path)


def column(header, *cells):
    return f"policy;trial;{header}\n" + "".join(f"act;{n};{cell}\n" for n, cell in enumerate(cells))


def test_own_tasks_and_conditions_make_a_study_with_no_word_of_spa_bench(lab):
    rows = [
        f"{policy},{task},{light},{n},{int(n < wins)},{12 + n} s,{'mug' if n % 2 else 'can'},{mode}\n"
        for policy, wins, mode in (("act", 1, "Dropped"), ("smolvla", 3, "Lost sight"))
        for task in ("Pick cube", "counting")
        for light in ("Bright", "dim")
        for n in range(4)
    ]
    sheet = "Policy,Task,Condition,Ep,Success,Time,Object,Failure mode\n" + "".join(rows)
    summary = lab.imports(sheet)
    assert added(summary) == (16, 32, 0, 0)
    assert "Kept as factors: 'Object'." in summary.describe()
    assert "compared as independent samples" in summary.describe()
    assert not re.search("(?i)spa.bench|instance|intervention", (lab.root / "study.yaml").read_text())
    assert lab.trials["pick_cube-001~2"].model_dump(include={"condition", "tags"}) == {
        "condition": "dim",
        "tags": {"object": "mug"},
    }
    study = proctor.load_study(lab.root)
    results = study.results()
    assert results.groupby("policy").success.sum().to_dict() == {"act": 4, "smolvla": 12}
    assert set(results.duration_s) == {12, 13, 14, 15}
    assert set(results.failure_mode.dropna()) == {"drop", "lost_sight"}
    assert set(study.comparisons().method) == {"independent_samples"}
    assert "object=mug" in set(study.summary().task)
    assert added(lab.imports(sheet)) == (0, 0, 0, 0)


def test_spa_bench_sheets_are_still_spa_bench_and_a_cell_column_gets_a_note(lab):
    with pytest.raises(ProctorError, match="Did you mean 'relative_size'"):
        lab.imports(WIDE.replace("relative_size", "relatve_size"))
    summary = lab.imports("task,episode,condition,cell,a\ncounting,0,ood,two|pen,1\n")
    assert (lab.spec.title, lab.spec.pairing) == ("Spa-Bench", "planned")
    assert "the report has no concept matrices" in summary.describe()
    with pytest.raises(ProctorError, match="do not apply"):
        lab.imports(WIDE, success=5)


SCORES = {
    "decimals": (column("success", 1, 0.5, 0, 0.75), {}),
    "decimal commas": (column("Score", "1,00", "0,5", "0,0", ",75"), {}),
    "percentages": (column("Progress", "100%", "50 %", "0%", "75,0%"), {}),
    "percent header": (column("Progress (%)", 100, 50, 0, 75), {}),
    "fractions": (column("Score", "4/4", "1/2", "0", "3 of 4"), {}),
    "words among numbers": (column("Result", "Success", "½", "Fail", 0.75), {}),
    "top in the header": (column("Score (0-8)", 8, 4, 0, 6), {}),
    "top as an option": (column("Points", 8, 4, 0, 6), {"success": 8}),
    "top from the successes": (column("success;subgoal", "1;4", "0;2", "0;0", "0;3"), {}),
    "stage counts": (column("Stage", 4, 2, 0, 3), {"stages": STAGES}),
    "stage names": (column("Furthest stage", "Close", "grasp", "none", "place"), {"stages": STAGES}),
    "shares of stages": (column("Progress", 1, 0.5, 0, 0.75), {"stages": STAGES}),
    "a column for each stage": (
        column("Open;Grasp;Place;Close", "y;y;y;y", "1;1;0;", "0;;;", "✓;✓;✓;✗"),
        {"stages": STAGES},
    ),
    "a named column": (column("Rubric", 1, 0.5, 0, 0.75), {"columns": {"score": "rubric"}}),
    "a policy typed in other ways": (
        "policy;trial;score\nact;0;1\nact.;1;0.5\n\uff41ct;2;0\nACT;3;0.75\n",
        {},
    ),
    "a column for each policy": ("Run;act\n0;1\n1;0,5\n2;0\n3;0,75\n", {}),
}


@pytest.mark.parametrize("way", SCORES)
def test_every_way_of_writing_a_score_gives_the_same_progress(lab, way):
    sheet, options = SCORES[way]
    lab.imports(sheet, **options)
    assert lab.shares == {("act", f"task-00{n}"): share for n, share in enumerate(SHARES)}
    assert list(lab.outcomes.values()) == [True, False, False, False]
    assert lab.spec.primary.metric == "progress"


UNCLEAR = {
    "no top": (column("Score", 3, 1), {}, r"scale of 'Score' is unclear: it goes up to 3.*--success N"),
    "a 2 among outcomes": (column("success", 1, 0, 2), {}, "it goes up to 2"),
    "percent or share": (column("Score %", 0.5, 1), {}, "1 could be 100%"),
    "mixed": (column("Score", "3/4", 1), {}, "both 3/4 and the plain number 1"),
    "stages of how many": (column("Stage", 1, 0), {}, "not out of how many"),
    "one stage or all": (column("Score", 1, 0), {"stages": STAGES}, "one stage or all"),
    "between stages": (column("Score", 0.6), {"stages": STAGES}, "no whole number of the 4 stages"),
    "skipped stage": (column("a;b", "0;1"), {"stages": "a,b"}, "A stage after 'a' is completed"),
    "date": (column("Score", "0/4", "04-Mar"), {}, "line 3: .*'04-Mar' is a date"),
    "over the top": (column("Score /4", 5), {}, "over the top score of 4"),
    "negative": (column("Score", -1), {}, "'-1' is not an outcome"),
    "partial": (column("Result", "S", "P", "F"), {}, "line 3: .*'P' is not an outcome"),
    "full failure": (
        column("success;score", "1;1", "0;1"),
        {},
        "line 3: .*100% for a success, and only then",
    ),
    "partial success": (column("success;score", "1;1", "1;0.5"), {}, "line 3: .*100% for a success"),
    "binary sheet with a top": (column("success", 1, 0), {"success": 5}, "holds only 0 and 1"),
    "split decimal": ("policy,trial,score,note\na,1,1,\na,2,0,5,\n", {}, "line 3: .*decimal comma"),
    "totals": ("policy,task,success\nact,pick,7/10\n", {}, "may be a total"),
    "rates": ("task,act,dp\npick,0.7,0.5\nplace,1,0.2\n", {}, "'0.7' may be a total"),
    "percent rates": ("policy,Success (%)\nact,70\ndp,40\n", {}, "'70' may be a total"),
    "row of totals": ("trial,a,b\n1,1,0\nMean,1,0\n", {}, "line 3: .*no trial"),
    "policy or factor": ("trial,a,b\n1,1,3\n2,0,2\n", {}, "'b' holds numbers over 1"),
    "same number": (column("success;x", "1;p") + "act;0;1;q\n", {}, "line 3: .*also in line 2"),
    "no outcomes": (column("code", "S", "G"), {}, "Found no outcomes among policy, trial, code"),
    "two scores": (column("Score;Progress", "1;1"), {}, "Choose with --column"),
    "no such column": (column("success", 1), {"columns": {"policy": "modle"}}, "Unknown column 'modle'"),
    "hours or minutes": (column("success;Duration", "1;00:45:00"), {}, "takes 0:45 for hours"),
    "thousands": (column("success;Time (ms)", "1;1,250"), {}, "could be 1250"),
    "some units": (column("success;Duration", "1;2 min", "1;3"), {}, "'3', which has no unit"),
    "untimed": (column("success;seconds", "1;9", "0;"), {"time_limit_s": 30}, "line 3: .*would bias"),
}


@pytest.mark.parametrize("fault", UNCLEAR)
def test_a_sheet_that_could_be_misread_is_refused_with_its_cause(lab, fault):
    sheet, options, message = UNCLEAR[fault]
    with pytest.raises(ProctorError, match=message):
        lab.imports(sheet, **options)
    assert not lab.root.exists()


def test_a_workbooks_percentages_dates_and_times(lab):
    header = ["Trial", "Progress (%)", "Duration"]
    with pytest.raises(ProctorError, match="is a date"):
        lab.imports(lab.workbook(a=[header, [1, datetime.date(2026, 3, 4)]]), policy="act")
    act, dp = [1, 0.5, datetime.timedelta(seconds=65)], [1, 1, datetime.time(0, 0, 9)]
    lab.imports(lab.workbook({"B": "0%"}, act=[header, act], dp=[header, dp], Notes=[["Policy", "Mean"]]))
    assert lab.shares == {("act", "task-001"): 0.5, ("dp", "task-001"): 1}
    assert lab.metric("duration_s") == [65, 9]


def test_durations_take_their_unit_from_the_cell_or_the_header(lab):
    lab.imports(
        column("success;Time (min)", "1;1,5", "0;30 s", "1;1m 5s", "1;1:05.5", "0;0:01:10", "1;250ms"),
        time_limit_s=80,
    )
    assert lab.metric("duration_s") == [90, 30, 65, 65.5, 70, 0.25]
    assert list(proctor.load_study(lab.root).results().time_to_success_s) == [80, 80, 65, 65.5, 80, 0.25]


@pytest.mark.parametrize("options", [{}, {"stages": STAGES}])
def test_another_score_or_duration_is_a_correction(lab, options):
    lab.imports(column("Score;seconds;failure", "0.5;10;drop", "0.25;10;", "1;10;"), **options)
    summary = lab.imports(column("Score;seconds", "0.75;10", "25%;10", "100%;12"), **options)
    assert (summary.corrections, summary.already_present) == (2, 1)
    assert (list(lab.shares.values()), lab.metric("duration_s")) == ([0.75, 0.25, 1], [10, 10, 12])
    assert lab.study.attempts[0].failure_mode == "drop"
    assert lab.imports(column("Result", "Failure", "Failure", "Success")).already_present == 3
    with pytest.raises(ProctorError, match=r"line 4: act on task-000 is a failure .* here, but a failure"):
        lab.imports(column("Score", 0.5), column("Score", "", "") + "act;0;0.25\n")


def test_a_later_sheet_cannot_change_the_scale_or_the_design(lab):
    lab.imports(column("Score (0-5)", 5, 2))
    weak = column("Score", 1, 0).replace("act", "dp")
    with pytest.raises(ProctorError, match="the study's other scores go higher"):
        lab.imports(weak)
    with pytest.raises(ProctorError, match="--matched differs"):
        lab.imports(weak, success=5, matched=True)
    lab.imports(weak, success=5)
    assert lab.shares["dp", "task-000"] == 0.2


def test_an_edited_condition_never_counts_a_rollout_twice(lab):
    bright, dim = (column("condition;success", f"{light};1") for light in ("bright", "dim"))
    lab.imports(bright)
    with pytest.raises(ProctorError, match="has this trial of act with another condition"):
        lab.imports(dim)
    assert added(lab.imports(dim, bright)) == (1, 1, 0, 0)
    assert added(lab.imports(dim)) == (0, 0, 0, 0)
    lab.imports(column("condition;success", "dim;0"))
    assert lab.imports("policy,trial,condition,failure\nact,0,dim,Collision\n").labels == 1
    assert [attempt.failure_mode for attempt in lab.study.attempts] == ["", "collision"]


def test_rows_without_numbers_may_grow_but_not_change(lab):
    lab.imports("policy,success\nact,1\ndp,0\nact,0\n")
    assert added(lab.imports("policy,success\nact,1\ndp,0\nact,0\ndp,1\n")) == (0, 1, 0, 0)
    with pytest.raises(ProctorError, match="a correction or another rollout"):
        lab.imports("policy,success\nact,0\n")


@pytest.mark.parametrize(
    ("sheet", "options", "paired"),
    [
        ("policy,trial,success\na,1,1\na,2,0\nb,1,0\nb,2,0\n", {}, False),
        ("policy,trial,success\na,1,1\na,2,0\nb,1,0\nb,2,0\n", {"matched": True}, True),
        ("policy,trial,success\na,1,1\na,2,0\nb,1,0\n", {"matched": True}, False),
        ("policy,seed,success\na,7,1\na,9,0\nb,9,0\nb,7,0\n", {}, True),
        ("policy,trial,seed,success\na,1,7,1\na,2,8,0\nb,1,9,0\nb,2,8,0\n", {}, False),
        ("trial,a,b\n1,1,0\n2,0,0\n", {}, True),
        ("trial,a,b\n1,1,0\n2,0,0\n", {"matched": False}, False),
    ],
)
def test_trials_are_paired_only_on_evidence_of_a_shared_scene(lab, sheet, options, paired):
    lab.imports(sheet, **options)
    assert lab.study.complete
    assert (set(proctor.load_study(lab.root).comparisons().method) != {"independent_samples"}) == paired


@pytest.mark.parametrize("header", ["Comments", "Notes 2", "Operator's notes", "memo"])
def test_a_second_column_of_notes_is_no_factor_and_keeps_the_pairs(lab, header):
    rows = "a,7,1,,slow\na,9,0,fell,slow\nb,7,0,,\nb,9,0,,jerky\n"
    lab.imports(f"policy,seed,success,Notes,{header}\n{rows}")
    assert {name: trial.tags for name, trial in lab.trials.items()} == {"task-007": {}, "task-009": {}}


def test_a_row_is_void_unless_its_void_column_says_no(lab):
    kept, void = ("", "0.0", "No.", "none", "FALSE"), ("void", "Invalid", "skipped", "x", "1.0", "cable")
    summary = lab.imports(column("success;Excluded", *(f"1;{text}" for text in (*kept, *void))))
    assert (list(lab.trials), summary.not_collected) == ([f"task-00{n}" for n in range(5)], 6)


def test_a_workbooks_summary_of_rates_is_passed_over(lab):
    rates = [["Policy", "Success"], ["act", 0.5], ["dp", "70%"]]
    lab.imports(lab.workbook(trials=[["Policy", "Trial", "Success"], ["act", 1, 1]], rates=rates))
    assert lab.shares == {("act", "task-001"): 1}


def test_partial_scores_need_no_trial_numbers(lab):
    lab.imports("policy,success\nact,0.5\nact,1\n")
    assert list(lab.shares.values()) == [0.5, 1]


def test_codes_checkpoints_and_scenes_named_by_several_columns(lab):
    sheet = "no,spot,turn,model,ckpt,code\n1,A,45,act,020000,S\n2,A,-45,act,20000,G\n3,A,45,act,40000,M\n"
    lab.imports(sheet, success="S", columns={"trial": ["spot", "turn"]}, matched=True)
    assert [(a.policy, a.trial, a.failure_mode) for a in lab.study.attempts] == [
        ("act/20000", "task-A/45", ""),
        ("act/20000", "task-A/-45", "g"),
        ("act/40000", "task-A/45", "m"),
    ]


def test_a_planned_study_with_stages_is_scored_by_sheet(lab):
    prompts = lab.saved("prompts.csv", "Prompt\nPut the sock away.\nClose it.\n")
    proctor.plan(
        lab.root, overrides=["protocol=sheet", f"protocol.path={prompts}", f"protocol.stages=[{STAGES}]"]
    )
    lines = (lab.root / "plan.csv").read_text().splitlines()
    lab.imports("".join(f"{a},{b}\n" for a, b in zip(lines, ("a,b", "grasp,3/4", "close,0"), strict=True)))
    assert list(lab.shares.values()) == [0.5, 0.75, 1, 0]
    with pytest.raises(ProctorError, match="The plan has no trial"):
        lab.imports("trial,a\n7,grasp\n")


def test_a_studys_own_results_import_to_the_same_numbers(lab, tmp_path_factory):
    lab.imports("trial,object,a,b\n1,mug,1,0.5\n2,mug,0.25,0\n3,can,1,1\n")
    first, copy = proctor.load_study(lab.root), OwnLab(tmp_path_factory.mktemp("copy"))
    results = lab.saved("results.csv", first.results().astype({"success": int}).to_csv(index=False))
    assert lab.imports(results).already_present == 6
    copy.imports(results, lab.root / "plan.csv")
    assert proctor.load_study(copy.root).summary().equals(first.summary())


def _episodes(successes, seed=1000):
    return [
        {"episode_ix": n, "sum_reward": 2.5 * n, "max_reward": 1.0, "success": won, "seed": seed + n}
        for n, won in enumerate(successes)
    ]


def _per_task(successes, **more):
    metrics = {"sum_rewards": [0.0, 2.5, 5.0], "max_rewards": [1.0] * 3, "successes": successes} | more
    return {"per_task": [{"task_group": "shelf", "task_id": 0, "metrics": metrics}], "overall": {}}


WON = [True, False, True]


@pytest.mark.parametrize(
    ("info", "first", "pairing"),
    [
        ({"per_episode": _episodes(WON), "aggregated": {}}, "task-1000", "if_equal"),
        (_per_task(WON), "shelf_0-000", "never"),
        (_per_task(WON, per_episode=_episodes(WON)), "shelf_0-1000", "if_equal"),
    ],
)
def test_each_layout_of_lerobot_eval(lab, info, first, pairing):
    lab.saved("task_descriptions.json", '{"shelf_0": "Fill the shelf."}')
    lab.imports(lab.saved("eval_info.json", json.dumps(info)), policy="smolvla")
    assert (list(lab.outcomes.values()), lab.metric("sum_reward")) == (WON, [0, 2.5, 5])
    assert lab.trials[first].instruction == ("Fill the shelf." if "shelf" in first else "")
    assert (lab.spec.pairing, lab.study.manifest.simulated) == (pairing, True)
    assert added(lab.imports(lab.folder, policy="act")) == (0, 3, 0, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"overall": {"pc_success": 50}}', "is JSON, but lists no episodes"),
        (json.dumps(_per_task([0.5])), r"successes\.0: Input should be a valid boolean"),
        (json.dumps(_per_task([False], per_episode=_episodes([True]))), "disagree"),
        ('{"per_task": [', "is damaged"),
    ],
)
def test_other_json_is_refused_as_json(lab, text, message):
    with pytest.raises(ProctorError, match=message):
        lab.imports(lab.saved("eval_info.json", text), policy="a")


SPELLINGS = {
    "Score": lambda k: k / 4,
    "progress": lambda k: f"{25 * k}%",
    "Progress (%)": lambda k: 25 * k,
    "Result": lambda k: f"{k}/4",
    "score /4": float,
    "SUCCESS": lambda k: {0: "fail", 4: "Pass"}.get(k, k / 4),
}


def resaved(lab, rng, results):
    """The results in a random layout, spelling, order and file format."""
    header, spell = rng.choice(list(SPELLINGS.items()))
    time, factor = rng.choice([("Time (s)", 1), ("duration_ms", 1000), ("minutes", 1 / 60)])
    rows = [
        [policy, rng.choice([task, task.upper()]), light, n, spell(k), round(seconds * factor, 9)]
        for (policy, task, light, n), (k, seconds) in rng.sample(list(results.items()), len(results))
    ]
    order = rng.sample(range(6), 6)
    headers = ["Model", "task", "Lighting", rng.choice(["ep", "Run", "Trial #"]), header, time]
    table = [["Week 12"], [], *([row[at] for at in order] for row in (headers, *rows))]
    if rng.random() < 0.3:
        return lab.workbook(results=table)
    mark, text = rng.choice(".,"), io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows(
        [str(cell).replace(".", mark) for cell in row] for row in table
    )
    return text.getvalue()


@pytest.mark.parametrize("seed", range(8))
def test_however_a_sheet_is_saved_again_it_holds_the_same_results(lab, seed):
    rng = random.Random(seed)
    results = {
        (policy, task, light, n): (rng.choice([0, 1, 2, 3, 4]), rng.randrange(3, 90, 3))
        for policy in ("act", "pi0")
        for task in ("fold", "wipe")
        for light in ("dim", "bright")
        for n in range(1, rng.randint(2, 4))
    }

    def stored():
        trials, shares = lab.trials, lab.shares
        return {
            (policy, trials[name].task, trials[name].tags["lighting"], int(name[5:8])): (
                4 * shares[policy, name],
                attempt.verdict.metrics["duration_s"],
            )
            for (policy, name), attempt in lab.study.scored.items()
            if attempt.verdict.success == (shares[policy, name] == 1)
        }

    assert lab.imports(resaved(lab, rng, results)).results == len(results)
    assert stored() == results
    assert added(lab.imports(resaved(lab, rng, results))) == (0, 0, 0, 0)
    k, seconds = results[changed := rng.choice(list(results))]
    results[changed] = ((k + 1) % 5, seconds)
    assert added(lab.imports(resaved(lab, rng, results))) == (0, 0, 1, 0)
    assert stored() == results


def test_a_damaged_sheet_is_imported_or_refused_and_never_crashes(tmp_path):
    rng = random.Random(0)
    odd = [
        "",
        "-",
        "#",
        "0/0",
        "1e99",
        "1:99",
        "all",
        "P",
        "nan",
        "%",
        "~2",
        "-5",
        "½",
        "Run",
        "stage",
        "1 h",
    ]
    sheets = [*SCORES.values(), *((sheet, options) for sheet, options, _ in UNCLEAR.values())]
    for number in range(40):
        sheet, options = rng.choice(sheets)
        cells = re.split(r"([;\n])", sheet)
        for _ in range(rng.randint(1, 3)):
            cells[2 * rng.randrange(len(cells) // 2)] = rng.choice(odd)
        (folder := tmp_path / str(number)).mkdir()
        lab = OwnLab(folder)
        try:
            lab.imports("".join(cells), **options)
        except ProctorError:
            assert not lab.root.exists()
        else:
            assert all((share == 1) == lab.outcomes[slot] for slot, share in lab.shares.items())
