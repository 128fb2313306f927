"""`proctor compare`: its arguments, its plan, the rig that it remembers, and resuming."""

import json
import random
import re
from functools import partial
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import proctor
from proctor import ProctorError
from proctor.api import comparing
from proctor.cli import app
from proctor.cli.compare import policies_and_overrides
from proctor.diagnostics.findings import Checkup, Finding
from proctor.engine import remembered_rig
from proctor.engine.overrides import resolve
from proctor.scoring.sequential.sizing import families_needed
from proctor.study.folder import Study
from proctor.study.records import Verdict
from tests.robot.live.operator import policy_file

TASK = 'Put the "sock", not ${it}, in the drawer'
STILL = ["zebrafish=still", "quokka=still"]
QUICK = ["rig=twin_small", "protocol.time_limit_s=0.2"]
FRONT = "{front: {type: opencv, index_or_path: 0, width: 64, height: 48, fps: 30}}"
ARM = ["--robot.type=so101_follower", "--robot.port=/dev/blue", "--robot.id=blue", f"--robot.cameras={FRONT}"]


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Runs `compare` up to its plan. No device is opened, and the doctor finds what `findings` holds."""

    def plan(root, policies, overrides, *, config, replan, **_):
        proctor.plan(root, policies, overrides, config=config, replan=replan)
        return proctor.status(root)

    def compare(*overrides, study="study", policies=2, task=TASK, **options):
        said = []
        files = [policy_file(tmp_path, name=f"policy{number}") for number in range(policies)]
        proctor.compare(
            study, files, overrides, task=task, on_progress=lambda p: said.append(p.notice), **options
        )
        snapshot = Study.open(tmp_path / study).snapshot()
        return SimpleNamespace(said="\n".join(said), snapshot=snapshot, rig=snapshot.manifest.config["rig"])

    compare.findings = [], []
    monkeypatch.setattr(comparing, "run", plan)
    monkeypatch.setattr(comparing, "check_before_a_run", lambda *_: [Checkup(f) for f in compare.findings])
    return compare


def test_policies_are_told_from_overrides():
    policies = [
        "outputs/lr=0.1",
        "mine=user/model",
        "seed1=a/b",
        "pi0.5=a/b",
        "~/run",
        "openpi://box:1",
        "a=still",
    ]
    overrides = [
        "seed=1",
        "protocol.path=a/b.csv",
        "+rig.arm.x=1",
        "~rig.spec.cameras.middle",
        "--robot.port=/a",
    ]
    assert policies_and_overrides([*overrides[:2], *policies, *overrides[2:]]) == (policies, overrides)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("sed=1", "read as NAME=POLICY.*did you mean seed"),
        ("protcol.path=a/b.csv", "did you mean protocol.path"),
        ("robot.port=/dev/ttyACM0", "Write --robot.port="),
        ("judge=outputs/judge", "judge is a setting, so it cannot name"),
    ],
)
def test_an_argument_that_could_be_either_is_refused(argument, message):
    with pytest.raises(ProctorError, match=message):
        policies_and_overrides([argument])


@pytest.mark.parametrize(
    ("overrides", "options", "rule", "trials"),
    [
        ((), {}, (20, "compare"), families_needed(20, "compare", 2)),
        ((), {"policies": 3, "gap": 40}, (40, "compare"), families_needed(40, "compare", 3)),
        ((), {"policies": 4, "stages": "a,b,c"}, (20, "best"), families_needed(20, "best", 4, 3)),
        (["stopping.goal=best"], {}, (20, "best"), families_needed(20, "best", 2)),
        (["stopping.goal=compare"], {"policies": 4, "gap": 30, "trials": 12}, (30, "compare"), 12),
        ((), {"policies": 4, "trials": 7}, None, 7),
        ((), {"policies": 1, "trials": 3}, None, 3),
    ],
)
def test_it_stops_early_and_sizes_the_plan_unless_told_otherwise(planned, overrides, options, rule, trials):
    snapshot = planned(*overrides, **options).snapshot
    stopping = snapshot.manifest.stopping
    assert (stopping and (stopping.gap, stopping.goal), len(snapshot.trials)) == (rule, trials)
    assert {trial.instruction for trial in snapshot.trials} == {TASK}


def test_a_sheet_shares_the_trials_and_a_labs_file_may_set_the_gap(planned, tmp_path):
    (tmp_path / "tasks.csv").write_text("Prompt\nLeft\nRight\nUp\n")
    (tmp_path / "lab.yaml").write_text("stopping: {gap: 40}")
    snapshot = planned("protocol.path=tasks.csv", task=None, config="lab.yaml").snapshot
    assert 0 <= len(snapshot.trials) - families_needed(40) < 3


def test_next_weeks_study_has_the_same_start_positions(planned):
    first, second = (
        planned(study=f"week{count}", place=["sock: E6-J8"], trials=count).snapshot.trials for count in (3, 5)
    )
    assert [trial.setup for trial in first] == [trial.setup for trial in second[:3]]
    assert first[0].setup != first[1].setup


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ((), {"task": None}, "needs its policies and its task"),
        ((), {"policies": 1}, "at least two policies"),
        ((), {"gap": 0.2}, "gap is in points"),
        ((), {"trials": 0}, "at least 1"),
        (["stopping.gap=null"], {}, "--trials N"),
        (["protocol=pick_place"], {}, "use `proctor run`"),
        ((), {"study": "run"}, "run is a checkpoint"),
    ],
)
def test_a_mistake_is_refused_before_a_study_exists(planned, tmp_path, overrides, options, message):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "config.json").write_text("{}")
    with pytest.raises(ProctorError, match=message):
        planned(*overrides, **options)
    assert not (tmp_path / "study").exists()


def test_the_rig_is_remembered_and_named(planned):
    assert "rehearsal" in planned(trials=1).said
    assert not remembered_rig.rig_file().exists()
    first = planned(*ARM, "rig.spec.joints.elbow_flex.home=95", "rig.safety.pose_tolerance=4", trials=1)
    assert "Using the rig: so101_follower blue on /dev/blue, with 1 camera (front)." in first.said

    second = planned(study="second", trials=1)
    assert f"remembered in {remembered_rig.rig_file()}: so101_follower blue on /dev/blue" in second.said
    assert (first.rig["spec"]["joints"][2]["home"], second.rig["spec"]["joints"][2]["home"]) == (95, None)
    assert {**second.rig, "spec": None} == {**first.rig, "spec": None}

    assert "rehearsal" in planned("rig=twin", study="third", trials=1).said
    moved = planned("--robot.port=/dev/moved", study="fourth", trials=1).rig
    assert (moved["arm"]["port"], moved["safety"]["pose_tolerance"]) == ("/dev/moved", 4)
    assert planned(study="fifth", trials=1).rig == moved
    assert planned("--robot.type=so100_follower", study="sixth", trials=1).rig["spec"]["cameras"] == {}
    assert "the study's rig: so101_follower blue on /dev/blue" in planned(policies=0, task=None).said


def test_a_rig_from_a_labs_file_is_remembered_without_the_file(planned, tmp_path):
    text = "seed: 5\nrig: {name: so101, arm: {port: /dev/old}, safety: {park: {elbow_flex.pos: 80}}}\n"
    (tmp_path / "lab.yaml").write_text(f"{text}robot: {{id: '007', calibration_dir: cal, cameras: {FRONT}}}")
    first = planned(config="lab.yaml", trials=1)
    (tmp_path / "lab.yaml").unlink()
    second = planned(study="second", trials=1)
    assert (second.rig, second.snapshot.manifest.seed) == (first.rig, 0)
    assert str(tmp_path / "cal") in remembered_rig.rig_file().read_text()
    assert planned("--robot.port=/dev/new", study="third", trials=1).rig["arm"]["port"] == "/dev/new"


def test_a_rig_that_only_a_port_chose_is_remembered(planned):
    assert planned("--robot.port=/dev/blue", trials=1).rig == planned(study="second", trials=1).rig


def test_the_latest_word_on_a_remembered_setting_always_wins():
    rng, remembered, ports = random.Random(0), ["rig=so101"], {}
    for step in range(40):
        role, key = rng.choice([("robot", "arm"), ("teleop", "leader")])
        ports[key] = port = f"/dev/{step}"
        spellings = [f"--{role}.port={port}", f"rig.{key}.port={port}", {"rig": {key: {"port": port}}}]
        later = remembered_rig.rig_overrides([rng.choice(spellings), "seed=1"], None)
        remembered = remembered_rig.updated(remembered, later)
        assert {key: resolve(remembered).rig.settings[key]["port"] for key in ports} == ports
    assert len(remembered) <= 5


@pytest.mark.parametrize("secret", ["+rig.arm.api_key=hunter2", {"+rig.arm.url": "rtsp://me:hunter2@box/"}])
def test_a_key_is_never_remembered(planned, secret):
    assert "not remembered" in planned(*ARM, secret, trials=1).said
    assert not remembered_rig.rig_file().exists()


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"format_version": 2, "other": 1}, "format version 2"),
        ({"overrides": ["rig=so101", "seed=4"]}, "a rig, and nothing else.*delete the file"),
        ({"overrides": ["rig=gone"]}, "rig.json cannot be used. Unknown rig"),
        ([], "rig.json is damaged"),
    ],
)
def test_an_unusable_remembered_rig_is_refused_until_flags_replace_it(planned, stored, message):
    remembered_rig.rig_file().parent.mkdir(parents=True)
    remembered_rig.rig_file().write_text(json.dumps(stored))
    with pytest.raises(ProctorError, match=message):
        planned(trials=1)
    planned(*ARM, trials=1)
    assert remembered_rig.recall() == ARM


def test_the_doctors_problems_stop_it_and_its_warnings_name_no_policy(planned, tmp_path):
    of_the_rig, of_policies = planned.findings
    of_the_rig += [Finding("camera front", "warning", "Its picture is black.")]
    of_policies += [Finding("policy policy0", "warning", "It hardly moved.")]
    said = planned(*ARM, study="warned", trials=1).said
    assert ("Its picture is black." in said, "1 warning about" in said, "hardly moved" in said) == (
        True,
        True,
        False,
    )

    of_the_rig += [Finding("arm port", "problem", "It is busy.", "Close the other program.")]
    with pytest.raises(ProctorError, match=r"(?s)1 problem.*It is busy.*Close the other"):
        planned("--robot.port=/dev/wrong", trials=1)
    assert not (tmp_path / "study").exists()
    assert remembered_rig.recall() == ARM


def test_a_study_with_no_attempts_is_planned_again(planned, tmp_path):
    planned(trials=2)
    planned(trials=2)
    assert not (tmp_path / "study" / "earlier_plans").exists()
    assert len(planned(task="Fold it", trials=3, policies=3).snapshot.remaining) == 9
    with pytest.raises(ProctorError, match=r"(?s)frozen.*giving the whole command"):
        planned(policies=0, task="Wave")


@pytest.mark.slow
def test_a_rehearsal_resumes_with_either_command_and_ends_with_the_ranking(tmp_path, monkeypatch):
    verdict = Verdict(success=False, stages_completed=1, author="operator", author_kind="person")
    judge = SimpleNamespace(judge=lambda trial, recording: verdict)
    monkeypatch.setattr(comparing, "run", partial(proctor.run, judge=judge, limit=1))

    def compare(*arguments):
        return CliRunner().invoke(app, ["compare", "my study", *arguments], catch_exceptions=False).output

    command = [*STILL, "--task", TASK, "--stages", "open,grasp", "--trials", "2", *QUICK]
    said = [compare(*command), compare(*command), compare()]
    assert all("rehearsal" in text and "proctor compare 'my study'" in text for text in said)
    assert ["quokka" in text for text in said] == [True, False, False]
    with pytest.raises(ProctorError, match=r"(?s)frozen.*another folder"):
        compare(*command, "--stages", "open,grasp,close")

    said += [compare(), compare(*command)]
    page = tmp_path / "my study" / "report" / "index.html"
    for text in said[-2:]:
        assert ("quokka" in text, "50" in text, str(page) in text) == (True, True, True)
    assert len(Study.open(tmp_path / "my study").snapshot().attempts) == 4
    shown = "".join([*said, compare("--help"), page.read_text()]).lower()
    assert not [
        words
        for words in ("spa-bench", "wrong instance", "intervention trial", "sheet trials")
        if words in shown
    ]


def test_it_says_how_many_rollouts_to_expect():
    def said(*overrides, **options):
        notices = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(comparing, "run", partial(proctor.run, limit=0))
            proctor.compare("study", STILL, overrides, task=TASK, on_progress=notices.append, **options)
        return notices[-1].notice

    far, near, level, most = map(int, re.findall(r"(\d+) (?:rollouts|if)", sized := said()))
    assert far < min(near, level) < most == 2 * families_needed(20)
    assert ("too few" in sized, "too few" in said(gap=20, trials=10)) == (False, True)
    timing = ["protocol.time_limit_s=45", "protocol.reset_s=15", "protocol.scene_setup_s=60"]
    assert said(*timing, trials=10) == "The plan has 20 rollouts, in up to 30 minutes."


def test_run_takes_an_instruction(tmp_path):
    def trials(*arguments):
        command = ["run", "study", "--policy=still", "--instruction", TASK, "--limit=0", *arguments]
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        return [trial.instruction for trial in Study.open(tmp_path / "study").snapshot().trials]

    assert trials() == [TASK] * 20
    assert trials("--replan", "protocol.repeats=3") == trials() == [TASK] * 3


def test_a_sentence_with_a_comma_is_one_value():
    config = resolve(["protocol=sheet", "protocol.instruction=Lift it, then stop"])
    assert config.protocol.settings["instruction"] == "Lift it, then stop"
