"""Whatever a policy's code does on the twin, Proctor goes on."""

import ctypes
import os
import sys

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.core.arm import Chunk
from proctor.engine.opening import open_study
from proctor.policies.policy_process import needs_a_process
from proctor.study.folder import Study
from tests.api.own_code import NO_CAMERAS, Approver, Pan, Turning
from tests.policies.studies import ONE_TRIAL, SPEC

TURNING = {"protocol": "turning", **NO_CAMERAS}
FRAGILE = '''
import ctypes, os, resource, sys
from proctor.core.arm import Chunk

class Fragile:
    """Every second attempt meets the next mishap in its file."""

    def __init__(self, mishaps):
        self.path = mishaps

    def reset(self, context):
        with open(self.path) as file:
            self.mishap, *later = file.read().split("\\n")
        with open(self.path, "w") as file:
            file.write("\\n".join(later))

    def act(self, observation):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.write(2, b"I am Fragile")
        return eval(self.mishap) if self.mishap else Chunk(observation.joints[None], last=True)
'''
MISHAPS = {
    "1 / 0": "raised ZeroDivisionError",
    "sys.exit(0)": "raised SystemExit",
    "None": "returned no actions",
    "ctypes.string_at(0)": "died (Segmentation fault)",
}


@pytest.fixture(autouse=True)
def turning(monkeypatch):
    monkeypatch.setattr("proctor.core.registry._added", {})
    proctor.register("protocol", "turning", Turning, {"angles_deg": [10, 20, 30, 40]})


def fragile(folder, mishaps):
    (folder / "fragile.py").write_text(FRAGILE)
    (folder / "mishaps").write_text("\n\n".join(mishaps))
    return {"kind": f"{folder / 'fragile.py'}:Fragile", "mishaps": str(folder / "mishaps")}


def voids(study):
    return [attempt.void for attempt in Study.open(study).snapshot().attempts if attempt.void]


@pytest.mark.slow
def test_each_kind_of_crash_voids_its_attempt_and_the_run_goes_on(study, tmp_path):
    assert proctor.run(study, [fragile(tmp_path, MISHAPS)], TURNING).total.scored == 4
    for void, said in zip(voids(study), MISHAPS.values(), strict=True):
        assert (void.cause, said in void.reason) == ("fault", True), void


@pytest.mark.parametrize("mishap", [lambda: 1 / 0, sys.exit, lambda: None, lambda: Chunk(None)])
def test_an_object_that_always_crashes_on_one_trial_loses_that_trial_alone(study, mishap):
    class Cursed(Pan):
        def reset(self, context):
            self.cursed_seed = getattr(self, "cursed_seed", context.seed)
            self.is_cursed = context.seed == self.cursed_seed

        def act(self, observation):
            return mishap() if self.is_cursed else super().act(observation)

    total = proctor.run(study, [Cursed()], TURNING).total
    assert vars(total) == {"scored": 3, "remaining": 0, "out_of_retries": 1, "voids": 3}


@pytest.mark.slow
def test_tensors_with_gradients_or_in_bfloat16_are_read(study):
    import torch

    def giving(convert):
        class Torchy(Pan):
            def act(self, observation):
                return Chunk(convert(torch.tensor(super().act(observation).targets)))

        return Torchy(25)

    kinds = {"grad": torch.Tensor.requires_grad_, "half": torch.Tensor.bfloat16}
    kinds["rows"] = lambda targets: list(targets.requires_grad_())
    proctor.run(study, {name: giving(convert) for name, convert in kinds.items()}, TURNING)
    assert proctor.load_study(study).results().groupby("policy").success.sum().tolist() == [2, 2, 2]


@pytest.mark.slow
def test_what_native_code_prints_does_not_reach_a_blind_operator(study, tmp_path, capfd):
    class Loud(Pan):
        def act(self, observation):
            os.write(2, b"I am Loud")
            ctypes.CDLL(None).printf(b"I am Loud")
            return super().act(observation)

    settings = {"protocol": "turning", "rig": "twin_small", "judge": "operator", "protocol.angles_deg": [10]}
    assert proctor.run(study, [Loud(), fragile(tmp_path, [])], settings, judge=Approver()).complete
    ctypes.CDLL(None).fflush(None)
    os.write(2, b"Proctor can still speak.")
    assert "".join(capfd.readouterr()) == "Proctor can still speak."


def test_a_plug_in_gets_a_process_and_the_shipped_baselines_do_not(study):
    named = ["oracle", "still", "openpi://127.0.0.1:1", "sweep"]
    entries = open_study(study, named, ["protocol=pick_place"], None, to_run=False).policies
    assert [needs_a_process(entry, SPEC) for entry in entries] == [False, False, False, True]


@pytest.mark.parametrize("options", [{}, {"takeover": True, "scripted": True}])
def test_collect_stops_at_once_for_a_wrong_shape_and_says_which(study, options):
    class Wide(Pan):
        def act(self, observation):
            return Chunk(np.zeros((3, 7)))

    with pytest.raises(ProctorError, match=r"Policy Wide: It returned actions of shape \(3, 7\)"):
        proctor.collect(study, ONE_TRIAL, policy=(wide := Wide()), **options)
    assert wide.attempts == 1
