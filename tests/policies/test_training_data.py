"""Where the arm was in a checkpoint's training data, and the refusal of ranges that cannot be this arm's."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proctor
from proctor import ProctorError
from proctor.policies.training_data import TrainingRanges, training_poses, training_ranges
from proctor.policies.units import refuse_another_arms_ranges
from tests.emulators.fixtures import servos
from tests.policies.checkpoints import edit_tensors, policy_file
from tests.policies.studies import ONE_TRIAL
from tests.robot.arms.helpers import DEGREES
from tests.robot.live.operator import ScriptedOperator
from tests.shipped import twin_spec

__all__ = ["servos"]

LOW, HIGH = np.array([-50, -103, -60, -20, -70, 1.0]), np.array([55, 40, 95, 88, 60, 60.0])
# LeRobot's conversion to its older frame.
SIGNS, OFFSETS = np.array([1, -1, 1, 1, 1, 1]), np.array([0, 90, 90, 0, 0, 0])
OLDER_LOW, OLDER_HIGH = np.sort([SIGNS * LOW + OFFSETS, SIGNS * HIGH + OFFSETS], axis=0)
REAL_ARM = ["rig=so101", "protocol=pick_place", "protocol.trials=1"]


def set_ranges(folder, low, high):
    import torch

    rows = {"min": low, "max": high, "q01": low, "q99": high, "mean": (low + high) / 2}
    rows = {f"observation.state.{name}": torch.tensor(row).float() for name, row in rows.items()}
    edit_tensors(next(folder.glob("policy_preprocessor*.safetensors")), lambda saved: saved | rows)


@pytest.mark.slow
@pytest.mark.parametrize("rig", [ONE_TRIAL, REAL_ARM], ids=["twin", "so101"])
def test_run_refuses_the_older_joint_frame_by_name(act_copy, servos, study, tmp_path, rig):
    set_ranges(act_copy, OLDER_LOW, OLDER_HIGH)
    policy = policy_file(tmp_path, "old", act_copy, units="degrees", fps=10)
    arm = servos.overrides if rig is REAL_ARM else []
    with pytest.raises(
        ProctorError, match=r"older joint frame.*shoulder_lift\.pos was trained from 50 to 193"
    ):
        proctor.run(study, [policy], [*rig, *arm], judge=ScriptedOperator() if arm else None)
    assert not study.exists()
    assert not servos.packets()


@pytest.mark.slow
def test_molmoact2_passes_in_the_older_frame_only_if_it_converts_it(tmp_path):
    import torch
    from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
    from lerobot.policies.molmoact2 import processor_molmoact2 as molmo
    from lerobot.processor import PolicyProcessorPipeline

    def saved(**conversion):
        ends = {"q01": torch.tensor(OLDER_LOW), "q99": torch.tensor(OLDER_HIGH)}
        normaliser = molmo.MolmoAct2MaskedNormalizerProcessorStep(
            features={"observation.state": PolicyFeature(FeatureType.STATE, (6,))},
            norm_map={FeatureType.STATE: NormalizationMode.QUANTILES},
            stats={"observation.state": ends},
        )
        steps = [molmo.MolmoAct2StateFrameTransformStep(**conversion), normaliser]
        PolicyProcessorPipeline(steps, name="policy_preprocessor").save_pretrained(tmp_path)
        return training_ranges(tmp_path, 6)

    converted = saved(joint_signs=SIGNS.tolist(), joint_offsets=OFFSETS.tolist())
    assert (converted.low.tolist(), converted.high.tolist()) == (LOW.tolist(), HIGH.tolist())
    refuse_another_arms_ranges(converted, DEGREES)
    write_dataset(tmp_path / "demos", [SIGNS * LOW + OFFSETS])
    (tmp_path / "train_config.json").write_text(json.dumps({"dataset": {"root": str(tmp_path / "demos")}}))
    assert training_poses(tmp_path, 6).start.tolist() == LOW.tolist()
    with pytest.raises(ProctorError, match=r"older joint frame.*joint_signs and joint_offsets"):
        refuse_another_arms_ranges(saved(), DEGREES)
    with pytest.raises(ProctorError, match="do not fit 6 joints"):
        saved(joint_signs=[1] * 7, joint_offsets=[0] * 7)


@pytest.mark.parametrize(
    ("scale", "shift", "rig", "message"),
    [
        (4095 / 360, 2048, DEGREES, r"cannot have come from this arm: shoulder_pan\.pos"),
        (np.pi / 180, 0, DEGREES, "suggests radians"),
        (1, [90, 0, 0, 0, 0, 0], twin_spec(), "trained from 40 to 145, but moves from -110 to 110"),
    ],
    ids=["encoder-counts", "radians", "another-zero"],
)
def test_ranges_that_cannot_be_this_arms_are_refused(scale, shift, rig, message):
    refuse_another_arms_ranges(TrainingRanges(LOW, HIGH, True), rig)
    with pytest.raises(ProctorError, match=message):
        refuse_another_arms_ranges(TrainingRanges(LOW * scale + shift, HIGH * scale + shift, True), rig)


@pytest.mark.slow
def test_one_wild_reading_is_not_taken_for_another_frame(act_copy):
    set_ranges(act_copy, LOW, HIGH)
    file = next(act_copy.glob("policy_preprocessor*.safetensors"))
    edit_tensors(file, lambda saved: saved | {"observation.state.max": saved["observation.state.max"] + 100})
    ranges = training_ranges(act_copy, 6)
    assert ranges.high.tolist() == (HIGH + 100).tolist()
    refuse_another_arms_ranges(ranges, DEGREES)


def write_dataset(root, starts):
    """Each episode has a file of its own, and moves far from its start."""
    (root / "meta").mkdir(parents=True)
    (root / "meta/info.json").write_text('{"fps": 30}')
    (root / "data/chunk-000").mkdir(parents=True)
    for number, start in enumerate(starts):
        rows = {"frame_index": [0, 1, 2], "observation.state": [start, start + 40, start + 50]}
        pq.write_table(pa.table(rows), root / f"data/chunk-000/file-{number:03d}.parquet")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["root", "repo_id"])
def test_the_start_is_the_median_first_pose_of_the_dataset_if_it_is_here(
    act_copy, tmp_path, monkeypatch, key
):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path))
    named = {"root": str(tmp_path / "lab/demos"), "repo_id": "lab/demos"}
    (act_copy / "train_config.json").write_text(json.dumps({"dataset": {key: named[key]}}))
    assert training_poses(act_copy, 6).start is None

    write_dataset(tmp_path / "lab/demos", [LOW, LOW + 1, LOW + 30])
    assert training_poses(act_copy, 6).start.tolist() == (LOW + 1).tolist()
    assert training_poses(act_copy, 7).start is None
    (tmp_path / "lab/demos/data/chunk-000/file-001.parquet").write_bytes(b"junk")
    assert training_poses(act_copy, 6).start is None
