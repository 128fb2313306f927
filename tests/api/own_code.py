"""A lab's own protocol, policy, rig and model. Of Proctor, it imports `proctor.sdk` alone."""

import time
from contextlib import nullcontext

import numpy as np

from proctor.sdk import (
    ArmRules,
    BaseArmProtocol,
    Chunk,
    LiveRig,
    LiveSettings,
    Observation,
    Reply,
    SuccessWhen,
    TimeLimits,
    Trial,
    Verdict,
    parse,
)

NO_CAMERAS = {"record": False, "rig.spec.cameras": {"wrist": None, "middle": None}}
LIVE = {"spec": {"simulated": False, "live": True, "cameras": {"wrist": None, "middle": None}}}


class Turning(BaseArmProtocol):
    def trials(self):
        return [
            Trial(id=f"to{deg}", task="turn", condition="far" if deg > 15 else "near", setup={"deg": deg})
            for deg in self.settings["angles_deg"]
        ]

    def arm_rules(self):
        return ArmRules(TimeLimits(attempt_s=1, settle_s=0), referee=self.detector)

    def detector(self, rig, trial):
        return SuccessWhen(lambda seen: seen.joints[0] > trial.setup["deg"] - 3)


class Pan:
    units, fps = "degrees", 10

    def __init__(self, to_deg=10):
        self.to_deg, self.attempts = to_deg, 0

    def fingerprint(self):
        return f"to {self.to_deg}"

    def reset(self, context):
        self.attempts += 1

    def act(self, observation):
        goal = observation.joints.copy()
        goal[0] = self.to_deg
        return Chunk(np.linspace(observation.joints, goal, 5))


class Echo:
    def __init__(self, model="yes"):
        self.word, self.closed = model, False

    def ask(self, prompt):
        return Reply(text=self.word, input_tokens=10, output_tokens=1)

    def close(self):
        self.closed = True


class Bench:
    """An arm that is wherever it was last sent."""

    def __init__(self, spec):
        self.joints, self.pose = spec.joints, spec.home

    def observe(self, cameras):
        return Observation(self.pose, time.monotonic_ns(), frames={})

    def write(self, targets):
        self.pose = targets

    def recover(self):
        pass

    def describe(self):
        return {}

    def close(self, *, release):
        pass


def open_bench(settings):
    rig = parse(LiveSettings, settings, "rig")
    return LiveRig(rig, Bench(rig.spec))


class Approver:
    """In the place of the person at the page."""

    def set_up(self, trial):
        pass

    def watching(self, controls):
        return nullcontext()

    def judge(self, trial, recording):
        return Verdict(success=True, author="operator-1", author_kind="person")
