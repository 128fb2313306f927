"""A stock checkpoint's units, rate and cameras on a real arm: what is worked out, what is asked, and when."""

import json
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.api import comparing
from proctor.arm import setup
from proctor.arm.home import HomeQuestion, home_options
from proctor.arm.setup import SetupAnswers, set_up_study
from proctor.engine.config import rig_spec
from proctor.engine.opening import open_study
from proctor.engine.overrides import resolve
from proctor.engine.policy_specs import parse_policy
from proctor.policies.handles import LocalPolicy
from proctor.policies.undeclared import undeclared
from proctor.study.folder import Study
from proctor.study.policy_setup import read_setup
from proctor.study.records import Recording
from tests.diagnostics.test_policies import HIGH, LOW, readings, save_processors
from tests.emulators.so101 import HOME
from tests.policies.checkpoints import edit_json

pytestmark = pytest.mark.slow

CAMERA = {"type": "opencv", "index_or_path": 0, "width": 64, "height": 48, "fps": 30}
ARM = [
    "--robot.type=so101_follower",
    f"--robot.cameras={json.dumps(dict.fromkeys(['front', 'wrist'], CAMERA))}",
]
TASK = ["protocol=sheet", "protocol.instruction=Wave", "protocol.repeats=2"]
SUITED = {"units": "degrees", "fps": "30"}


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "lerobot"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def checkpoint(folder, unit=None, cameras=("front", "wrist"), dataset="lab/socks", **config):
    """With no `unit`, its statistics fit both."""
    save_processors(folder, *(readings(unit, np.random.default_rng(1)) if unit else (LOW, HIGH)), cameras)
    (folder / "train_config.json").write_text(json.dumps({"dataset": {"repo_id": dataset, "root": None}}))
    edit_json(folder / "config.json", **config)
    return folder


def dataset(folder, fps, cameras=(), **state):
    (folder / "meta").mkdir(parents=True)
    features = {f"observation.images.{name}": {"dtype": "video"} for name in cameras}
    (folder / "meta/info.json").write_text(
        json.dumps({"fps": fps, "features": features | {"observation.state": state}})
    )


def lacks(folder, **settings):
    return undeclared("act", "lerobot", parse_policy(str(folder)).settings | settings, rig_spec(resolve(ARM)))


def asked(folder, **settings):
    return {
        question.key: [value for value, _ in question.choices]
        for question in lacks(folder, **settings).questions
    }


@pytest.mark.parametrize("place", ["lab/socks", "hub/datasets--lab--socks/snapshots/0a1b"])
def test_encoder_counts_give_the_units_and_a_dataset_in_lerobots_cache_the_rate(tmp_path, place):
    dataset(tmp_path / "lerobot" / place, 15)
    assert lacks(checkpoint(tmp_path / "act", "degrees")).settings({}) == {"units": "degrees", "fps": 15}


@pytest.mark.parametrize(("shift", "found"), [(0, {"fps": 15}), (3, {})])
def test_other_data_under_the_name_of_its_dataset_decides_nothing(tmp_path, shift, found):
    dataset(root := tmp_path / "lerobot/lab/socks", 15)
    ends = {"min": np.float64(LOW).tolist(), "max": (np.float64(HIGH) + shift).tolist()}
    (root / "meta/stats.json").write_text(json.dumps({"observation.state": ends}))
    assert lacks(checkpoint(tmp_path / "act")).found == found


def test_what_the_files_leave_open_is_asked_unless_it_is_declared(tmp_path):
    folder = checkpoint(tmp_path / "act")
    assert asked(folder) == {"units": ["degrees", "normalised"], "fps": []}
    assert list(asked(folder, fps=30)) == ["units"]
    units = ["degrees"] * 5 + ["percent"]
    dataset(tmp_path / "lerobot/lab/socks", 30, units=units)
    assert lacks(folder).settings({}) == {"units": units, "fps": 30}


@pytest.mark.parametrize("text", ["", "[]", '{"fps": 0}', '{"fps": "fast"}', '{"fps": 30, "features": 3}'])
def test_damaged_metadata_decides_nothing(tmp_path, text):
    dataset(tmp_path / "lerobot/lab/socks", 30)
    (tmp_path / "lerobot/lab/socks/meta/info.json").write_text(text)
    assert list(asked(checkpoint(tmp_path / "act", "degrees"))) == ["fps"]


def test_a_camera_of_another_name_is_asked_for_even_if_only_one_is_free(tmp_path):
    folder = checkpoint(tmp_path / "act", cameras=["top", "wrist"])
    assert asked(folder)["camera:top"] == ["front"]
    settings = lacks(folder).settings(SUITED | {"camera:top": "front"})
    assert settings == {"units": "degrees", "fps": 30, "cameras": {"wrist": "wrist", "front": "top"}}
    LocalPolicy.build(
        "act", "lerobot", parse_policy(str(folder)).settings | settings, lacks(folder).rig
    ).check()


def test_an_input_is_left_unfilled_only_if_the_model_allows_it_and_its_dataset_or_a_person_says_so(tmp_path):
    three = ["front", "wrist", "side"]
    with pytest.raises(ProctorError, match="cameras that it is not given: side"):
        proctor.plan(tmp_path / "study", [checkpoint(tmp_path / "act", cameras=three)], [*ARM, *TASK])
    folder = checkpoint(tmp_path / "vla", cameras=three, empty_cameras=0)
    assert lacks(folder).settings(SUITED | {"camera:side": "-"})["spare_cameras"]
    dataset(tmp_path / "lerobot/lab/socks", 30, three[:2])
    assert (lacks(folder).found["spare_cameras"], list(asked(folder))) == (True, ["units"])
    dataset(tmp_path / "lerobot/lab/three", 30, three)
    folder = checkpoint(tmp_path / "wide", cameras=three, dataset="lab/three", empty_cameras=0)
    with pytest.raises(ProctorError, match="cameras that it is not given: side"):
        proctor.plan(tmp_path / "study", [folder], [*ARM, *TASK])


def test_an_answer_that_cannot_be_run_is_refused(tmp_path):
    policy = lacks(checkpoint(tmp_path / "act", cameras=["top", "hand"]))
    right = SUITED | {"camera:top": "front", "camera:hand": "wrist"}
    assert policy.settings(right)["cameras"] == {"front": "top", "wrist": "hand"}
    for change, message in [
        ({"units": ""}, "no answer yet"),
        ({"camera:top": "-"}, "no answer yet"),
        ({"units": "normalised"}, "--robot.use_degrees=false"),
        ({"fps": "60"}, "rig.spec.fps=60"),
        *(({"fps": text}, "not a whole number") for text in ("0", "-5", "nan", "²", "9" * 5000)),
        ({"camera:hand": "front"}, "chosen twice"),
    ]:
        with pytest.raises(ProctorError, match=message):
            policy.settings(right | change)


@pytest.fixture
def begin(tmp_path, monkeypatch):
    """Sets a study up as a run does, on an arm that rests at HOME. Returns the screens and the rates."""

    @contextmanager
    def home_question(config, trained):
        yield HomeQuestion(None, tuple(home_options(rig_spec(config), np.float32(HOME), trained)))

    def begin(policies, fps):
        screens = []

        def ask(screen):
            screens.append(screen)
            home = screen.home.options[0].pose if screen.home.options else None
            return SetupAnswers(home, [SUITED | {"fps": fps}] * len(screen.groups))

        opened = open_study(tmp_path / "study", policies, [*ARM, *TASK], None, to_run=True)
        with opened.study.writing() as store:
            _, ready = set_up_study(opened.study, store, opened.protocol, opened.policies, fps and ask, print)
        return screens, [policy.config["fps"] for policy in ready]

    monkeypatch.setattr(setup, "home_question", home_question)
    return begin


def record_a_rollout(root):
    study = Study.open(root)
    with study.writing() as store:
        policy, trial = min(study.snapshot().remaining)
        store.add(store.start_attempt(policy, trial), Recording(duration_s=1, frames=30))


def test_one_screen_asks_once_for_a_run_and_its_answers_are_final_at_the_first_rollout(tmp_path, begin):
    for step in ("1", "2"):
        checkpoint(tmp_path / "run/checkpoints" / step / "pretrained_model", chunk_size=100 + int(step))
    dataset(tmp_path / "lerobot/lab/known", 10)
    policies = [tmp_path / "run", checkpoint(tmp_path / "known", "degrees", dataset="lab/known")]
    with pytest.raises(ProctorError, match=r"run-1, run-2: .*no page to ask on.*units"):
        begin(policies, None)

    [screen], rates = begin(policies, "15")
    assert ([list(group.policies) for group in screen.groups], rates) == ([["run-1", "run-2"]], [15, 15, 10])
    assert (bool(screen.home.options), screen.groups[0].earlier) == (True, {})
    [screen], rates = begin([], "30")
    assert (screen.groups[0].earlier["fps"], rates) == ("15", [30, 30, 10])
    assert begin([], None) == ([], [30, 30, 10])

    assert [each.described() for each in read_setup(tmp_path / "study").values()][1:] == [
        "degrees (says the operator); 30 Hz (says the operator)",
        "degrees (from its files); 10 Hz (from its files)",
    ]

    record_a_rollout(tmp_path / "study")
    shutil.rmtree(tmp_path / "lerobot")
    assert begin(policies, "5") == begin([], "5") == ([], [30, 30, 10])
    tested, rig = Study.open(tmp_path / "study").snapshot().policies[0], rig_spec(resolve(ARM))
    assert setup.with_worked_out_settings(tested, rig, tmp_path / "study").config["fps"] == 30
    with pytest.raises(ProctorError, match="no page to ask on"):
        setup.with_worked_out_settings(
            tested.model_copy(update={"fingerprint": "0"}), rig, tmp_path / "study"
        )

    late = checkpoint(tmp_path / "late", dataset="lab/late")
    for fps in ("6", "3"):
        [screen], rates = begin([late], fps)
        assert ([list(group.policies) for group in screen.groups], screen.home.options) == ([["late"]], ())
        assert rates == [30, 30, 10, int(fps)]


@pytest.fixture
def compared(tmp_path, monkeypatch):
    """Runs `compare` up to its plan, without the doctor."""

    def plan(root, policies, overrides, *, replan, **_):
        proctor.plan(root, policies, overrides, replan=replan)
        return SimpleNamespace(complete=False)

    def compare(policies, overrides):
        said = []
        proctor.compare(
            tmp_path / "study", policies, overrides, task="Wave", trials=2, on_progress=said.append
        )
        return Study.open(tmp_path / "study").snapshot(), repr(said)

    monkeypatch.setattr(comparing, "run", plan)
    monkeypatch.setattr(comparing, "_check", lambda *_: None)
    return compare


def test_compare_runs_the_arm_in_its_checkpoints_units_unless_a_flag_says_otherwise(tmp_path, compared):
    old, new = checkpoint(tmp_path / "old", "normalised"), checkpoint(tmp_path / "new", "degrees")
    unknown = checkpoint(tmp_path / "unknown")
    for policies, flags in (([old, unknown], ["--robot.use_degrees=true"]), ([old, new], [])):
        with pytest.raises(ProctorError, match=r"old: It was trained in normalised.*use_degrees=false"):
            compared(policies, [*ARM, *flags])
    assert compared([old, unknown], ARM)[0].manifest.config["rig"]["name"] == "so101_normalised"
    assert compared([new, unknown], [])[0].manifest.config["rig"]["name"] == "so101"


def test_a_rehearsal_guesses_the_cameras_and_resumes_though_the_run_has_saved_more(tmp_path, compared):
    def save(step):
        folder = tmp_path / "run/checkpoints" / str(step) / "pretrained_model"
        checkpoint(folder, cameras=["front", "handeye"], chunk_size=100 + step)

    save(1), save(2)
    (tmp_path / "run/checkpoints/last").symlink_to("2")
    first, _ = compared(sorted(tmp_path.glob("run/checkpoints/*")), [])
    assert [policy.name for policy in first.policies] == ["run-1", "run-2"]
    assert first.policies[0].config["cameras"] == {"wrist": "handeye", "middle": "front"}
    record_a_rollout(tmp_path / "study")
    save(3)
    for again in ([tmp_path / "run"], sorted(tmp_path.glob("run/checkpoints/*"))):
        resumed, said = compared(again, [])
        assert (resumed.policies, "began without them: run-3" in said) == (first.policies, True)
