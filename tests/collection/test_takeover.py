"""Takeovers on the twin, by the oracle and by keyboard; a study's failures as the plan; and withdrawing."""

import json
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import proctor
from proctor import ProctorError
from proctor.arm.protocol import open_rig
from proctor.arm.rollout import TimeLimits, roll_out
from proctor.arm.tabletop.baselines import oracle
from proctor.arm.tabletop.recovery import RecoveryPlanner
from proctor.collection.dataset import read_plan
from proctor.core.arm import Chunk, EpisodeContext
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.study.folder import Study
from proctor.study.scene_keys import layout_key, scene_key
from tests.collection.remote import collecting
from tests.waiting import PATIENCE_S, until

pytestmark = pytest.mark.slow

TASK = ["protocol=pick_place", "rig=twin_small", "rig.spec.cameras.wrist=null", "protocol.demonstrations=3"]
SCRIPTED = {"takeover": True, "scripted": True}


class Replay:
    """Repeats one attempt of the oracle's, unseeing, and so misses an object that lies elsewhere."""

    def __init__(self, targets):
        self.targets = targets

    def reset(self, briefing):
        pass

    def act(self, observation):
        return Chunk(self.targets, last=True)


def listing(root):
    return pd.read_parquet(root / "meta/episodes")


def turns(root):
    """For each episode, who had the arm, turn by turn."""
    flags = pd.read_parquet(root / "data").groupby("episode_index").intervention
    return [list(each[each != each.shift()]) for _, each in flags]


@pytest.fixture(scope="module")
def clumsy(tmp_path_factory):
    root = tmp_path_factory.mktemp("failures") / "study"
    proctor.run(root, ["oracle"], [*TASK, "protocol.trials=1", "record=false"])
    return {"clumsy": Replay(proctor.load_study(root).trace(1)["joints/sent"])}


@pytest.fixture(scope="module")
def study(tmp_path_factory, clumsy):
    root = tmp_path_factory.mktemp("failures") / "study"
    proctor.run(root, clumsy | {"oracle": "oracle"}, [*TASK, "protocol.trials=5", "record=false"])
    return root


@pytest.fixture(scope="module")
def corrections(study, clumsy):
    root = study.with_name("corrections")
    proctor.collect(root, policy=clumsy, failures_of=study, **SCRIPTED)
    return root


def test_the_oracle_corrects_a_policy_on_the_scenes_that_it_failed(study, corrections, stock):
    failed = proctor.load_study(study).results().query("not success")
    trials = [trial for trial in Study.open(study).snapshot().trials if trial.id in set(failed.trial)]
    assert 0 < len(trials) < 5
    episodes = listing(corrections)
    assert list(episodes.trial) == [trial.id for trial in trials]
    assert list(episodes.scene) == [scene_key(trial) for trial in trials]
    assert list(episodes.scene) == [layout_key(json.loads(setup)) for setup in episodes.setup]
    assert episodes.scene.is_unique
    assert (set(episodes.success), set(episodes.policy)) == ({True}, {"clumsy"})
    assert turns(corrections) == [[False, True]] * len(trials)
    assert not proctor.verify_dataset(corrections).errors

    dataset = stock(corrections)
    # As in LeRobot's DAggerStrategyConfig.extra_dataset_features.
    assert dataset.features["intervention"] == {"dtype": "bool", "shape": (1,), "names": None}
    assert [dataset[index]["intervention"].item() for index in (0, len(dataset) - 1)] == [False, True]


def test_a_policy_that_does_well_is_left_alone_and_a_failed_attempt_is_kept(tmp_path):
    proctor.collect(tmp_path / "fine", TASK, policy="oracle", limit=2, **SCRIPTED)
    proctor.collect(tmp_path / "fine", ["protocol.time_limit_s=0.5"], policy="still", **SCRIPTED)
    assert turns(tmp_path / "fine") == [[False], [False], [False, True]]
    assert list(listing(tmp_path / "fine").success) == [True, True, False]


class Planned:
    """A planner's chunks as an action source."""

    cameras_needed, finished = (), False

    def __init__(self, plan):
        self._plan, self._targets = plan, None

    def next(self, observation, last_sent):
        self._targets = self._targets or (
            (row, chunk.last) for chunk in self._plan() for row in chunk.targets
        )
        self.last_sent, self.finished = next(self._targets)
        return self.last_sent


def test_the_oracle_finishes_from_any_moment_of_an_attempt():
    protocol = open_protocol(resolve(TASK))
    rules, rng, held = protocol.arm_rules(), np.random.default_rng(0), []
    with closing(open_rig(protocol.config)) as rig:
        for trial, stop_s in zip(protocol.plan().trials, np.arange(0.5, 6, 0.5), strict=False):
            rig.reset(rules.scene(trial))
            state, detector, policy = rules.insight(rig, trial), rules.referee(rig, trial), oracle({})
            policy.reset(EpisodeContext("", 0, state))
            first = Planned(lambda policy=policy: iter(lambda: policy.act(None), None))
            roll_out(rig, first, detector, TimeLimits(stop_s, 1), None)
            held.append(bool(rig.truth().held))
            roll_out(
                rig,
                Planned(RecoveryPlanner(state, first.last_sent, rng).chunks),
                detector,
                TimeLimits(12, 1),
                None,
            )
            assert detector.verdict().success, stop_s
    assert set(held) == {False, True}


def test_a_person_takes_over_by_keyboard_and_withdraws_the_episode(tmp_path):
    root, options = tmp_path / "corrections", {"policy": "still", "takeover": True}
    with collecting(root, [*TASK, "protocol.time_limit_s=600"], **options) as (page, call):

        def a_moment():
            until(lambda: page.news["state"]["elapsed_s"] > 0)

        first = page.stage("set_up")
        page.press("go", "policy")
        a_moment()
        page.press("pause", "paused")
        a_moment()
        page.press("steer", "correcting", axes={"z": 1})
        a_moment()
        page.press("hand_back", "policy")
        a_moment()
        assert page.press("go", "review")["takeovers"] == 1
        second = page.press("failure", "set_up")
        assert (second["episode"], second["kept"], second["last_episode"]) == (1, 1, 0)
        again = page.press("withdraw", "set_up")
        assert (again["episode"], again["kept"], again["trial"]) == (1, 0, first["trial"])
        page.press("quit", "closed")
        assert (call.result(PATIENCE_S).episodes, call.result().remaining) == (0, 3)
    assert (turns(root), list(listing(root).success)) == ([[False, True, False]], [False])
    rows = pd.read_parquet(root / "data")
    assert (
        0
        < abs(np.diff(np.stack(rows.action), axis=0))[: rows.intervention.idxmax() + 4].max()
        <= 40 / 10 + 1e-3
    )
    assert rows.scheduled_ns.diff().max() > 2e8, "The pause is not recorded."


def test_a_dropped_episode_is_recorded_again(tmp_path):
    demos, clean = tmp_path / "demos", tmp_path / "clean"
    proctor.collect(demos, TASK, policy="oracle")
    assert (read_plan(demos).format_version, "scene" in listing(demos)) == (1, False)
    proctor.merge_datasets([demos], out=clean, drop="1")
    with pytest.raises(ProctorError, match="proctor collect FOLDER --withdraw N"):
        proctor.collect(clean, policy="oracle")
    with pytest.raises(ProctorError, match=r"no episode 3 to withdraw\. Its episodes are 0 to 2"):
        proctor.collect(demos, policy="oracle", withdraw=[1, 3])
    assert proctor.collect(demos, withdraw=[1], limit=0).remaining == 1
    done = proctor.collect(demos, policy="oracle", withdraw=[1])
    assert (done.episodes, done.remaining) == (3, 0)
    shutil.rmtree(clean)
    proctor.merge_datasets([demos], out=clean)
    assert list(listing(clean).source_episode) == [0, 2, 3]
    assert sorted(listing(clean).trial) == [trial.id for trial in read_plan(demos).trials]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "oracle"}, "holds a policy's attempts with takeovers"),
        ({"takeover": True}, "Add --policy"),
        ({"policy": "oracle", "scripted": True}, "Add --takeover"),
        ({"policy": "oracle", "workers": 2, **SCRIPTED}, "Drop --workers"),
    ],
)
def test_what_would_spoil_the_corrections_is_refused(corrections, options, message):
    with pytest.raises(ProctorError, match=message):
        proctor.collect(corrections, **options)


def test_failures_are_taken_only_from_a_study_that_has_them_and_is_not_blind(
    study, clumsy, corrections, tmp_path
):
    assert proctor.collect(corrections, policy=clumsy, failures_of=study, **SCRIPTED).remaining == 0
    with pytest.raises(ProctorError, match="no trial that oracle failed"):
        proctor.collect(tmp_path / "a", policy="oracle", failures_of=study)
    with pytest.raises(ProctorError, match="are for protocol=pick_place"):
        proctor.collect(tmp_path / "a", ["protocol=spa_bench"], failures_of=study)
    proctor.plan(tmp_path / "blind", ["still", "oracle"], [*TASK[:2], "protocol.trials=2", "judge=operator"])
    with pytest.raises(ProctorError, match="judged blind"):
        proctor.collect(tmp_path / "a", failures_of=tmp_path / "blind")
    assert not (tmp_path / "a").exists()
