"""A simulated arm that costs almost nothing, whose every recording says which policy and trial it is of."""

import os
from pathlib import Path

import av
import h5py
import numpy as np
import pyarrow.parquet as pq

import proctor
from proctor.core.arm import RigSpec
from proctor.core.errors import OutageError
from proctor.core.seeds import derive_seed
from proctor.datasets import layout
from proctor.sdk import ArmRules, BaseArmProtocol, Chunk, Frame, Observation, SuccessWhen, TimeLimits, Trial
from proctor.study.trajectory import trace_path

_SIZE = 16
_JOINT = {"unit": "degrees", "low": -100, "high": 100, "home": 0, "max_speed_per_s": 10_000}
_SPEC = {
    "fps": 10,
    "joints": [{"name": f"{name}.pos", **_JOINT} for name in ("outcome", "signature")],
    "cameras": {"wrist": None, "middle": {"width": _SIZE, "height": _SIZE}},
}
CHANCES = {"sure": 100, "strong": 90, "weak": 20}
"""Each policy's percentage of successes."""


def target(policy, trial):
    """The first joint goes up for a success. The second differs for each policy and trial."""
    succeeds = derive_seed(policy, trial) % 100 < CHANCES[policy]
    return [50 if succeeds else -50, derive_seed(trial, policy) % 190 - 95]


class Dice(BaseArmProtocol):
    def trials(self):
        names = (f"t{number}" for number in range(self.settings["trials"]))
        return [
            Trial(id=name, task="roll", condition="plain", family=name, instruction=name) for name in names
        ]

    def arm_rules(self):
        return ArmRules(
            TimeLimits(attempt_s=0.3, settle_s=0),
            referee=lambda rig, trial: SuccessWhen(lambda observation: observation.joints[0] > 0),
        )


class InstantArm:
    """It is at each target at once, and its camera's brightness shows the second joint."""

    def __init__(self, settings):
        self.spec, self.clock, self._now_ns = RigSpec.model_validate(settings["spec"]), self, 0
        self.reset(None)

    def now_ns(self):
        return self._now_ns

    def sleep_until(self, time_ns):
        self._now_ns = max(self._now_ns, time_ns)

    def reset(self, scene):
        self._joints = self.spec.home

    def observe(self, cameras):
        pixels = np.full((_SIZE, _SIZE, 3), 128 + self._joints[1], np.uint8)
        return Observation(self._joints, self._now_ns, dict.fromkeys(cameras, Frame(pixels, self._now_ns)))

    def send(self, targets):
        self._joints = targets

    def close(self):
        pass


class Roller:
    """It misbehaves as the file `mishap` says: `KIND N` strikes the trials whose number N divides."""

    def __init__(self, settings):
        self._player, self._mishap = settings["player"], Path(settings["mishap"])

    def reset(self, context):
        self._trial = context.instruction

    def act(self, observation):
        kind, _, every = self._mishap.read_text().partition(" ")
        if kind and int(self._trial[1:]) % int(every) == 0:
            MISHAPS[kind]()
        return Chunk(np.tile(np.float32(target(self._player, self._trial)), (3, 1)))


def _outage():
    raise OutageError("The server is down.")


def _hang():
    while True:
        os.read(os.pipe()[0], 1)


MISHAPS = {"outage": _outage, "exception": lambda: 1 / 0, "segfault": os.abort, "hang": _hang}


def register():
    proctor.register("protocol", "dice", Dice, {"trials": 4})
    proctor.register("rig", "instant", InstantArm, {"spec": _SPEC})
    proctor.register("policy", "roller", Roller, {"player": "sure", "mishap": os.devnull})


def design(trials):
    return ["protocol=dice", "rig=instant", f"protocol.trials={trials}"]


def policies(mishap, *names):
    mishap.touch()
    return {name: {"kind": "roller", "player": name, "mishap": str(mishap)} for name in names}


def check_episode(dataset, index, attempt, policy, trial):
    """The rows and the video are those of this attempt."""
    with (dataset / layout.data_path(index)).open("rb") as file:
        rows = pq.ParquetFile(file).read(use_threads=False).to_pylist()
    wanted = target(policy, trial)
    assert {(row["episode_index"], row["attempt"], row["trial"]) for row in rows} == {(index, attempt, trial)}
    assert rows[-1][layout.STATE] == wanted
    with av.open((dataset / layout.video_path(index, "middle")).absolute()) as video:
        *_, last = video.decode(video=0)
    assert abs(last.to_ndarray(format="rgb24").mean() - 128 - wanted[1]) < 3


def check_trace(study, attempt):
    with h5py.File(trace_path(study, attempt.id)) as trace:
        assert (trace.attrs["attempt"], trace.attrs["trial"]) == (attempt.id, attempt.trial)
        assert trace["joints/measured"][-1].tolist() == target(attempt.policy, attempt.trial)
