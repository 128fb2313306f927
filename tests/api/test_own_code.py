"""Policies, models, rigs and protocols that are in no package."""

import ast
import shutil
import threading
from pathlib import Path

import pytest

import proctor
from proctor import ProctorError
from proctor.sdk import ArmRules, BaseArmProtocol, TimeLimits, Trial
from proctor.study.folder import Study
from tests.api import own_code
from tests.api.own_code import LIVE, NO_CAMERAS, Approver, Echo, Pan, Turning, open_bench
from tests.cluster.test_ray import cluster

__all__ = ["cluster"]

TURNING = {"protocol": "turning", **NO_CAMERAS}
QUIZ = {"protocol": "quiz", "protocol.families": 2}
SOURCE = Path(own_code.__file__).read_text()


@pytest.fixture(autouse=True)
def turning(nothing_stays_registered):
    proctor.register("protocol", "turning", Turning, {"angles_deg": [10, 20]})


@pytest.fixture
def file(tmp_path):
    """A policy's file, which leaves a mark beside itself whenever it is run."""
    path = tmp_path / "code" / "lab.py"
    path.parent.mkdir()
    path.write_text(f"{SOURCE}\nopen(__file__ + '.ran', 'w').close()\n")
    return path


def successes(study):
    return proctor.load_study(study).results().groupby("policy").success.sum().to_dict()


class Locked(Pan):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


def test_a_protocol_from_the_sdk_alone_runs_on_a_bare_table_to_its_report(study):
    imports = [node.module for node in ast.walk(ast.parse(SOURCE)) if isinstance(node, ast.ImportFrom)]
    assert [module for module in imports if module.startswith("proctor")] == ["proctor.sdk"]
    short = Pan(10)
    assert proctor.run(study, {"short": short, "long": Pan(25), "idle": "still"}, TURNING).complete
    assert short.attempts == 2
    assert successes(study) == {"short": 1, "long": 2, "idle": 0}
    report = proctor.report(study)
    assert ("long", "All trials", "2/2") in [row[:3] for row in report.headline.rows]
    assert proctor.load_study(study).comparisons().p_adjusted.notna().sum() == 3


def test_a_protocol_with_no_detector_is_judged_blind(study):
    class Waving(BaseArmProtocol):
        def trials(self):
            return [Trial(id="1", task="wave", condition="plain", instruction="Wave.")]

        def arm_rules(self):
            return ArmRules(TimeLimits(0.2, 0))

    proctor.register("protocol", "waving", Waving)
    with pytest.raises(ProctorError, match="no success detector"):
        proctor.plan(study, [], {"protocol": "waving", "judge": "auto"})
    proctor.plan(study, [Pan()], {"protocol": "waving"})
    assert proctor.status(study).blind


def test_an_object_is_given_again_and_must_be_the_same(study):
    proctor.run(study, {"mine": Pan(25)}, TURNING, limit=1)
    with pytest.raises(ProctorError, match=r"policies=\{'mine': Pan\(...\)\}"):
        proctor.run(study)
    with pytest.raises(ProctorError, match="fingerprint: 'to 25' -> 'to 5'"):
        proctor.run(study, {"mine": Pan(5)})
    with pytest.raises(ProctorError, match="class: 'Pan' -> 'Other'"):
        proctor.run(study, {"mine": type("Other", (Pan,), {})(25)})
    assert proctor.plan(study).policies == ("mine",)
    assert proctor.run(study, {"mine": Pan(25)}, TURNING).complete
    assert proctor.run(study, ["still"]).complete  # A finished policy is not needed.
    assert successes(study) == {"mine": 2, "still": 0}


def test_an_object_with_no_fingerprint_gets_a_note(study):
    plain = type("Plain", (Pan,), {"fingerprint": None})()
    [note] = proctor.plan(study, [plain, Pan()], TURNING).notes
    assert "Plain is known only by its class" in note


@pytest.mark.parametrize(
    ("policies", "complaint"),
    [
        ({"a": Pan}, r"Give an object, as in Pan\(\)"),
        ({"a": object()}, "object is not a policy"),
        ({"a/b": Pan()}, "cannot name a policy"),
        (Pan(), "Name the policy"),
        ({"a": Echo()}, "cannot drive an arm"),
        ([Pan(), Pan()], "Two policies are called 'Pan'"),
        ({"a": type("Fast", (Pan,), {"fps": 100})()}, "faster than the rig"),
        ({"a": type("Typo", (Pan,), {"policy_settings": {"overlap": 1}})()}, "Did you mean 'overlap_s'"),
        ({"a": type("Odd", (Pan,), {"fingerprint": lambda self: 7})()}, "must return text"),
        (["python-policy"], "Unknown policy"),
    ],
)
def test_a_bad_policy_is_refused_before_anything_is_frozen(study, policies, complaint):
    with pytest.raises(ProctorError, match=complaint):
        proctor.run(study, policies, TURNING)
    assert not study.exists()


def test_a_policy_that_returns_a_bare_array_is_told_what_to_return(study):
    bare = type("Bare", (Pan,), {"act": lambda self, observation: observation.joints[None]})()
    with pytest.raises(ProctorError, match=r"Policy Bare: .*returned ndarray. Return Chunk\(targets\)"):
        proctor.run(study, [bare], TURNING)
    assert proctor.run(study, [type("Bare", (Pan,), {})()]).total.scored == 2


def test_what_cannot_reach_another_process_is_refused_before_anything_is_frozen(study):
    proctor.register("rig", "bench", open_bench, LIVE)
    for settings, options in [({}, {"workers": 2}), ({"rig": "bench"}, {"judge": Approver()})]:
        with pytest.raises(ProctorError, match="The policy mine cannot be copied to another process"):
            proctor.run(study, {"mine": Locked()}, TURNING | settings, **options)
        assert not study.exists()
    with pytest.raises(ProctorError, match='units = "degrees"'):
        proctor.plan(study, [type("Mute", (Pan,), {"units": None})()], TURNING | {"rig": "bench"})
    assert proctor.run(study, {"mine": Locked()}, TURNING).complete


def test_a_blind_study_needs_every_object_and_shows_no_traceback(study, capsys):
    class Broken(Pan):
        def act(self, observation):
            print("I am Broken")
            raise ValueError("Broken's own words")

    settings = {"protocol": "turning", "rig": "twin_small", "judge": "operator", "max_retries": 0}
    seen = []
    proctor.run(
        study, {"a": Broken(), "b": Pan()}, settings, judge=Approver(), limit=3, on_progress=seen.append
    )
    assert proctor.status(study).total.voids
    assert "Broken" not in f"{seen}{capsys.readouterr()}"
    with pytest.raises(ProctorError, match=r"(?s)a: from Python.*b: from Python"):
        proctor.run(study, judge=Approver())


def test_a_model_object_is_shared_by_threads_and_left_open(study):
    right = Echo("yes")
    right.lock, right.policy_settings = threading.Lock(), {"prices": {"input": 1e6, "output": 0}}
    policies = {"right": right, "wrong": Echo("no")}
    assert proctor.plan(study, policies, QUIZ).estimates["right"].cost
    assert not proctor.plan(study).estimates
    done = proctor.run(study, policies, workers=2)
    assert successes(study) == {"right": 4, "wrong": 0}
    assert done.spend["right"].cost == 80
    assert not right.closed
    with pytest.raises(ProctorError, match="It drives an arm"):
        proctor.run(study, {"arm": Pan()})


def test_a_study_never_runs_a_file_on_its_own_word(study, file):
    proctor.run(study, [f"mine={file}:Pan"], TURNING, limit=1)
    assert not any(b"lab.py" in path.read_bytes() for path in study.rglob("*") if path.is_file())
    (mark := file.with_suffix(".py.ran")).unlink()
    proctor.plan(study)
    proctor.load_study(study).results()
    assert "not checked" in str(proctor.doctor(study=study))
    with pytest.raises(ProctorError, match=r"--policy mine=FILE.py:Pan"):
        proctor.run(study)
    assert not mark.exists()


def test_a_file_is_known_by_its_text_wherever_it_lies(study, file, tmp_path):
    proctor.run(study, [f"mine={file}:Pan"], TURNING, limit=1)
    moved = shutil.copy(file, tmp_path / "moved.py")
    file.write_text(SOURCE)
    with pytest.raises(ProctorError, match="file_sha256"):
        proctor.run(study, {"mine": f"{file}:Pan"})
    assert list(proctor.run(study, [f"{moved}:Pan"]).by_policy) == ["mine"]


def test_a_yaml_or_a_mapping_names_a_file_and_its_settings(study, file, tmp_path):
    (yaml := file.with_name("far.yaml")).write_text("kind: lab.py:Pan\nto_deg: 25\nfps: 15\n")
    proctor.run(study, [yaml, {"kind": f"{file}:Pan", "name": "near", "to_deg": 10}], TURNING)
    assert successes(study) == {"far": 2, "near": 1}
    assert [policy.config["fps"] for policy in Study.open(study).snapshot().policies] == [15, 10]
    (yaml := file.with_name("no.yaml")).write_text("kind: lab.py:Echo\nmodel: 'no'\nhistory: 0\n")
    proctor.run(tmp_path / "quiz", [yaml, f"{file}:Echo"], QUIZ)
    assert successes(tmp_path / "quiz") == {"no": 0, "Echo": 4}


@pytest.mark.parametrize(
    ("text", "spec", "complaint"),
    [
        (SOURCE, "lab.py:Pann", "Did you mean 'Pan'"),
        (SOURCE, "lab.py", "Write lab.py:Class"),
        (SOURCE, "lob.py:Pan", "Cannot read .*lob.py"),
        (SOURCE, "lab.py:Bench", "Bench is not a policy"),
        (SOURCE, {"kind": "lab.py:Pan", "to": 3}, "unexpected keyword argument 'to'"),
        ("\nimport not_installed", "lab.py:Pan", "line 2, raised ModuleNotFoundError"),
        ("class", "lab.py:Pan", "SyntaxError"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_explained(study, file, text, spec, complaint, monkeypatch):
    file.write_text(text)
    monkeypatch.chdir(file.parent)
    with pytest.raises(ProctorError, match=complaint):
        proctor.plan(study, [spec], TURNING)


def test_registered_policies_and_models_take_settings_and_resume_by_name(study, tmp_path):
    proctor.register("policy", "pan", Pan, {"to_deg": 10})
    proctor.register("model", "echo", Echo, {"model": "yes"})
    proctor.run(study, {"near": "pan", "far": {"kind": "pan", "to_deg": 25}}, TURNING, limit=1)
    proctor.run(study)
    assert successes(study) == {"near": 1, "far": 2}
    proctor.run(tmp_path / "quiz", ["echo", "echo:no"], QUIZ)
    assert successes(tmp_path / "quiz") == {"yes": 4, "no": 0}


def test_a_study_reports_without_its_registered_protocol_but_does_not_run(study, monkeypatch):
    proctor.run(study, ["still"], TURNING, limit=1)
    monkeypatch.setattr("proctor.core.registry._added", {})
    assert successes(study) == {"still": 0}
    with pytest.raises(ProctorError, match=r"Unknown protocol 'turning'.*proctor.register"):
        proctor.run(study)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("polcy", "pan", Pan), "Did you mean 'policy'"),
        (("policy", "oracle", Pan), "installed already"),
        (("model", "claude", Echo), "another spelling of anthropic"),
        (("policy", "a:b", Pan), "cannot name"),
        (("policy", "pan", Pan()), "give it to `run`"),
        (("rig", "bench", open_bench, {"spec": {"fsp": 3}}), "fsp"),
    ],
)
def test_a_bad_registration_is_refused(arguments, complaint):
    with pytest.raises(ProctorError, match=complaint):
        proctor.register(*arguments)


def test_the_doctor_checks_objects():
    checkup = proctor.doctor({"fits": Pan(), "wrong": Echo(), "none": object()}, {"rig": "twin"})
    levels = {finding.subject: finding.level for finding in checkup.findings if "policy" in finding.subject}
    assert levels == {"policy fits": "ok", "policy wrong": "problem", "policy none": "problem"}
    assert "It answered" in str(proctor.doctor({"echo": Echo()}, QUIZ))


def test_an_object_demonstrates(tmp_path):
    settings = {"protocol": "turning", "rig": "twin_small"}
    collected = proctor.collect(tmp_path / "demos", settings, policy={"mine": Pan(10)})
    assert (collected.episodes, collected.remaining) == (1, 1)
    assert proctor.collect(tmp_path / "demos", policy=Pan(25)).remaining == 0


@pytest.mark.slow
def test_the_notebook_example_of_the_design(notebook, tmp_path):
    notebook(
        """
        import proctor
        from proctor.sdk import Chunk

        class MyPolicy:
            def reset(self, context):
                pass

            def act(self, observation):
                return Chunk(observation.joints[None], last=True)

        # Only the rig is added to the example, so that forty videos are small.
        settings = {"protocol": "pick_place", "protocol.trials": 20, "rig": "twin_small"}
        proctor.run("study", {"mine": MyPolicy(), "expert": "oracle"}, settings)
        study = proctor.load_study("study")
        assert (len(study.results()), study.summary().empty, study.comparisons().empty) == (40, False, False)
        """
    )
    won = successes(tmp_path / "study")
    assert won["mine"] == 0
    assert won["expert"] >= 18


@pytest.mark.slow
def test_a_notebooks_classes_reach_workers_and_a_live_rigs_policy_process(notebook, tmp_path, file):
    said = notebook(
        SOURCE,
        f"""
        import proctor

        class Loud(Pan):
            def reset(self, context):
                print("I am Loud", flush=True)

        proctor.register("protocol", "turning", Turning, dict(angles_deg=[10, 20]))
        proctor.register("policy", "pan", Pan, dict(to_deg=0))
        proctor.register("rig", "bench", open_bench, LIVE)
        policies = dict(object=Pan(25), registered="pan", file="{file}:Pan")
        proctor.run("workers", policies, {TURNING}, workers=2)
        live = [dict(protocol="turning", rig="bench", record=False), "protocol.angles_deg=[10]"]
        proctor.run("live", policies | dict(object=Loud(25)), live, judge=Approver())
        """,
    )
    assert successes(tmp_path / "workers") == {"object": 2, "registered": 0, "file": 1}
    live = proctor.load_study(tmp_path / "live")
    asked = {
        row.policy: live.trace(row.attempt)["chunks/targets"][-1, 0] for row in live.results().itertuples()
    }
    assert asked == {"object": 25, "registered": 0, "file": 10}
    assert "Loud" not in said


@pytest.mark.slow
def test_a_file_runs_from_the_shell_with_the_modules_beside_it(cli, file, tmp_path):
    file.with_name("wrapper.py").write_text("from lab import Pan\n\nclass Mine(Pan):\n    pass\n")
    cli(
        "run",
        "study",
        "--policy",
        "code/wrapper.py:Mine",
        "protocol=pointing",
        "record=false",
        "--workers",
        2,
    )
    assert proctor.status(tmp_path / "study").by_policy["Mine"].scored == 2


@pytest.mark.slow
def test_objects_files_and_registered_names_reach_a_ray_cluster(cluster, study, file):
    cells = {"__name__": "__main__"}
    exec(SOURCE, cells)
    proctor.register("protocol", "turning", cells["Turning"], {"angles_deg": [10, 20]})
    proctor.run(study, {"object": cells["Pan"](25), "file": f"{file}:Pan"}, TURNING, ray=cluster[0])
    assert successes(study) == {"object": 2, "file": 1}
