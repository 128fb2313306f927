"""Units, from processors that LeRobot saved and readings that its own bus converted."""

import json

import numpy as np
import pytest
import yaml

import proctor
from proctor.policies.training_data import TrainingRanges
from proctor.policies.units import unit_evidence
from tests.diagnostics.matching import assert_lines
from tests.emulators.so101 import JOINTS
from tests.robot.arms.helpers import DEGREES
from tests.shipped import SHARED_DATA, needs_shared_data

pytestmark = pytest.mark.slow

LOW, HIGH = np.array([-50, -97, -60, -20, -70, 1.0]), np.array([55, 40, 95, 88, 60, 60.0])


def readings(unit, rng):
    """The extremes of some demonstrations, on an arm with a random calibration. All lie within 100."""
    from lerobot.motors import Motor, MotorCalibration, MotorNormMode, SerialMotorsBus

    mode = MotorNormMode.DEGREES if unit == "degrees" else MotorNormMode.RANGE_M100_100
    modes = [mode] * 5 + [MotorNormMode.RANGE_0_100]
    motors = {joint: Motor(i + 1, "sts3215", modes[i]) for i, joint in enumerate(JOINTS)}
    calibration = {
        joint: MotorCalibration(i + 1, 0, 0, int(rng.integers(700, 900)), int(rng.integers(3200, 3400)))
        for i, joint in enumerate(JOINTS)
    }
    bus = SerialMotorsBus("", motors, calibration)
    ends = (dict(enumerate(end + rng.uniform(-1, 1, 6), 1)) for end in (LOW, HIGH))
    return [np.float32(list(bus._normalize(bus._unnormalize(end)).values())) for end in ends]


def save_processors(folder, low, high, cameras=(), keep=("min", "max", "mean", "std")):
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies import make_policy_config, make_pre_post_processors
    from safetensors.torch import save_file

    images = {
        f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, 48, 64)) for name in cameras
    }
    config = make_policy_config(
        "act",
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,)), **images},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
    )
    low, high = torch.tensor(low, dtype=torch.float32), torch.tensor(high, dtype=torch.float32)
    joints = {"min": low, "max": high, "mean": (low + high) / 2, "std": (high - low) / 4}
    stats = {key: {name: joints[name] for name in keep} for key in ("observation.state", "action")}
    for part in (config, *make_pre_post_processors(config, dataset_stats=stats)):
        part.save_pretrained(folder)
    save_file({"weight": torch.ones(1)}, folder / "model.safetensors")  # The doctor loads no model.
    return f"lerobot:{folder}"


def unit_of(low, high):
    ranges = TrainingRanges(np.float64(low), np.float64(high), True)
    return unit_evidence(ranges, [joint.unit for joint in DEGREES.joints]).unit


@pytest.mark.parametrize("unit", ["degrees", "normalised"])
def test_encoder_counts_tell_the_units_apart_on_any_calibration(unit):
    rng = np.random.default_rng(0)
    told = [unit_of(*readings(unit, rng)) for _ in range(300)]
    assert set(told) <= {unit, None}
    assert told.count(unit) >= 297


def test_ranges_that_came_from_no_encoder_are_never_given_a_unit():
    rng = np.random.default_rng(0)
    for decimals in (0, 1, 6):
        for _ in range(300):
            assert (
                unit_of(*np.float32(rng.uniform([[-100], [0]], [[0], [100]], (2, 6)).round(decimals))) is None
            )


@pytest.mark.parametrize(("scale", "unit"), [(1.2, "degrees"), (np.pi / 180, None), (30, None)])
def test_size_alone_tells_only_degrees(scale, unit):
    assert unit_of(LOW * scale, HIGH * scale) == unit


@needs_shared_data
def test_a_real_dataset_from_before_degrees_is_found_normalised():
    stats = json.loads((SHARED_DATA / "lerobot/so101_v30_meta_only/meta/stats.json").read_text())
    assert unit_of(stats["observation.state"]["min"], stats["observation.state"]["max"]) == "normalised"


def test_a_draft_holds_what_was_worked_out_and_leaves_the_rest_to_fill_in(examine, rig, tmp_path):
    policy = save_processors(tmp_path / "act", *readings("degrees", np.random.default_rng(1)))
    assert_lines(examine(policies=[policy]), "warning policy act: The page will ask.*rate.*act.yaml")
    draft = tmp_path / "act.yaml"
    expected = {
        "kind": "lerobot",
        "name": "act",
        "path": str(tmp_path / "act"),
        "units": "degrees",
        "fps": None,
    }
    assert yaml.safe_load(draft.read_text()) == expected
    assert "whole encoder counts in degrees" in draft.read_text()
    assert_lines(examine(policies=[str(draft)]), "The page will ask.*At what rate")

    draft.write_text(draft.read_text().replace("fps: null", "fps: 30"))
    assert examine(policies=[str(draft)]) == []
    proctor.plan(tmp_path / "study", [str(draft)], ["rig=so101", *rig])
    save_processors(tmp_path / "act", LOW, HIGH)
    findings = proctor.doctor(study=tmp_path / "study").findings
    assert_lines([f.text for f in findings if f.level != "ok"], "Its weights are not those")


@pytest.mark.parametrize("keep", [("min", "max", "mean", "std"), ("mean", "std"), ()])
def test_ambiguous_units_are_left_for_the_user_even_when_the_rate_is_known(examine, rig, tmp_path, keep):
    policy = save_processors(tmp_path / "act", LOW, HIGH, keep=keep)
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta" / "info.json").write_text('{"fps": 15}')
    (tmp_path / "act" / "train_config.json").write_text(json.dumps({"dataset": {"root": str(tmp_path)}}))
    assert_lines(examine(policies=[policy]), *([] if keep else ["has no statistic"]), "cannot be told")
    draft = yaml.safe_load((tmp_path / "act.yaml").read_text())
    assert (draft["units"], draft["fps"]) == (None, 15)
    assert ("-97.1 to   97.1 degrees, now 96.0" in (tmp_path / "act.yaml").read_text()) == bool(keep)


def test_a_draft_overwrites_nothing_and_is_not_repeated(examine, tmp_path):
    policy = save_processors(tmp_path / "act", LOW, HIGH)
    (tmp_path / "act.yaml").write_text("mine")
    for _ in range(2):
        assert_lines(examine(policies=[policy]), "act-2.yaml")
    assert (tmp_path / "act.yaml").read_text() == "mine"


def test_a_declaration_that_the_evidence_contradicts(examine, tmp_path):
    save_processors(tmp_path / "act", *readings("normalised", np.random.default_rng(1)))
    (tmp_path / "wrong.yaml").write_text("{kind: lerobot, path: act, units: degrees, fps: 30}")
    assert_lines(examine(policies=[str(tmp_path / "wrong.yaml")]), "trained in normalised.*so101_normalised")


def test_other_zero_points_and_other_faults_are_all_told(examine, servos, tmp_path):
    low, high = LOW.copy(), HIGH.copy()
    low[[1, 4]], high[[1, 4]] = (20, 0), (120, 0.001)
    policy = save_processors(tmp_path / "old", low, high, cameras=["front"])
    servos.set_pose((-90, 30, 0, 0, 0, 5))
    assert_lines(
        examine("rig.spec.joints.1.home=-95", policies=[policy]),
        "problem .*cameras that it is not given: front",
        "warning .*will ask.*rate",
        "warning .*shoulder_lift.pos was trained from 20 to 120, but moves from -105 to 105",
        "warning .*its home is -95",
        "warning policy old: shoulder_pan.pos was trained from -50 to 55, but is now at -90",
        "warning .*wrist_roll.pos hardly moved",
    )


def test_damaged_statistics_are_a_finding(examine, tmp_path):
    policy = save_processors(tmp_path / "act", LOW, HIGH)
    next((tmp_path / "act").glob("policy_preprocessor*.safetensors")).write_bytes(b"junk")
    assert_lines(examine(policies=[policy]), "cut short or damaged")


def test_absent_weights_are_a_finding(examine, tmp_path):
    policy = save_processors(tmp_path / "act", LOW, HIGH)
    (tmp_path / "act/model.safetensors").unlink()
    assert_lines(examine(policies=[policy]), "model.safetensors is missing", "will ask.*units")
