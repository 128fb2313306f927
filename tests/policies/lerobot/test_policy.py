"""Real, untrained LeRobot checkpoints drive the twin. LeRobot's own inference engine is the reference."""

import json
import shutil

import h5py
import numpy as np
import pytest
import yaml

import proctor
from proctor import ProctorError
from proctor.arm.tabletop.goals import Setup
from proctor.core.seeds import derive_seed
from proctor.sim.tabletop.rig import open_twin
from proctor.study.folder import Study
from proctor.study.records import Verdict
from tests.policies.checkpoints import SHALLOW_SMOLVLA, policy_file
from tests.shipped import twin_spec
from tests.training.toys import TASK

pytestmark = pytest.mark.slow

SPEC = twin_spec()
SMALL_STUDY = [
    "protocol.tasks=[relative_size]",
    "protocol.conditions=[id]",
    "protocol.fraction=0.1",
    "protocol.time_limit_s=0.5",
]
SMALL_ACT = {
    "dim_model": 64,
    "dim_feedforward": 128,
    "n_encoder_layers": 1,
    "pretrained_backbone_weights": None,
}


def save_checkpoint(folder, kind, cameras, size=(480, 640), renames=None, **settings):
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

    torch.manual_seed(0)
    images = {f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, *size)) for name in cameras}
    config = make_policy_config(
        kind,
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,)), **images},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
        **settings,
    )
    home = torch.tensor(SPEC.home)
    joints = {"mean": home, "std": torch.full((6,), 7.0), "min": home - 20, "max": home + 20}
    pixels = {"mean": torch.full((3, 1, 1), 0.4), "std": torch.full((3, 1, 1), 0.2)}
    stats = {"observation.state": joints, "action": joints} | dict.fromkeys(images, pixels)
    preprocessor, postprocessor = make_pre_post_processors(config, dataset_stats=stats)
    preprocessor.steps[0].rename_map = renames or {}
    for part in (get_policy_class(kind)(config), preprocessor, postprocessor):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "act" / "checkpoints" / "000100" / "pretrained_model"
    return save_checkpoint(folder, "act", ["wrist", "middle"], chunk_size=10, n_action_steps=8, **SMALL_ACT)


@pytest.fixture(scope="module")
def front_act(tmp_path_factory):
    folder = tmp_path_factory.mktemp("front")
    return save_checkpoint(
        folder, "act", ["front"], (120, 160), n_action_steps=1, temporal_ensemble_coeff=0.01, **SMALL_ACT
    )


def trace(study, attempt, key):
    with h5py.File(study / "traces" / f"attempt-{attempt:06d}.h5") as file:
        return file[key][()]


def lerobots_own_actions(folder, study, steps, cameras=SPEC.cameras):
    from lerobot.configs.policies import PreTrainedConfig
    from lerobot.inference.sync import SyncInferenceEngine
    from lerobot.policies import get_policy_class, make_pre_post_processors
    from torch import manual_seed

    snapshot = Study.open(study).snapshot()
    trial = next(trial for trial in snapshot.trials if trial.id == snapshot.attempts[0].trial)
    twin = open_twin({"spec": SPEC.model_dump()})
    twin.reset(Setup.model_validate(trial.setup).scene)
    seen = twin.observe(cameras)
    twin.close()
    frame = {f"observation.images.{name}": seen.frames[name].pixels.copy() for name in cameras}

    config = PreTrainedConfig.from_pretrained(folder)
    policy = get_policy_class(config.type).from_pretrained(folder)
    processors = make_pre_post_processors(config, folder)
    engine = SyncInferenceEngine(
        policy, *processors, {}, SPEC.joint_names, trial.instruction, "cpu", SPEC.robot_type
    )
    manual_seed(derive_seed(0, trial.id))
    return np.array([engine.get_action({**frame, "observation.state": seen.joints}) for _ in range(steps)])


def test_act_drives_the_twin_from_pixels_exactly_as_lerobot_would(act, cli, tmp_path):
    output = cli("run", "study", "--policy", f"lerobot:{act}", *SMALL_STUDY)
    study = tmp_path / "study"

    assert "act-000100" in output
    assert "The study is complete." in output
    assert trace(study, 1, "chunks/tick").tolist() == [0, 8]
    first = trace(study, 1, "chunks/targets")[:8]
    assert first == pytest.approx(lerobots_own_actions(act, study, 8), abs=1e-3)
    # Both attempts start from the same pose and ACT ignores the instruction, so only pixels can differ.
    assert abs(first - trace(study, 2, "chunks/targets")[:8]).max() > 1e-2
    assert np.ptp(trace(study, 1, "joints/measured"), axis=0).max() > 1


def test_smolvla_learns_from_demonstrations_then_drives_the_twin_through_its_own_renames(
    backbone, cli_in_process, tmp_path
):
    from safetensors import safe_open

    shallow = SHALLOW_SMOLVLA | {"vlm_model_name": backbone}
    base = save_checkpoint(tmp_path / "base", "smolvla", ["camera1", "camera2"], (256, 256), **shallow)
    inputs = json.loads((base / "config.json").read_text())["input_features"]
    lerobot = {
        "policy": {
            "pretrained_path": str(base),
            "load_vlm_weights": False,
            "input_features": inputs,
            **shallow,
        },
        "rename_map": {"observation.images.wrist": "observation.images.camera1"},
        "num_workers": 0,
    }
    (tmp_path / "lab.yaml").write_text(yaml.safe_dump({"recipe": "smolvla", "lerobot": lerobot}))
    proctor.collect(tmp_path / "demos", [*TASK, "protocol.demonstrations=1"], policy="oracle")
    output = cli_in_process(
        "train", "demos", "--config", "lab.yaml", "epochs=0.07", "batch_size=2", "checkpoints=1"
    )
    smolvla = tmp_path / "outputs/demos-smolvla/checkpoints/last/pretrained_model"

    assert "Training is complete, after 2 updates." in output
    with (
        safe_open(base / "model.safetensors", "pt") as old,
        safe_open(smolvla / "model.safetensors", "pt") as new,
    ):
        names = old.keys()
        changed = [name for name in names if not old.get_tensor(name).equal(new.get_tensor(name))]
    assert any("lm_expert" in name for name in changed)
    assert not any(".vlm." in name for name in changed)

    proctor.run(tmp_path / "study", [f"lerobot:{smolvla}"], SMALL_STUDY, limit=1)
    chunk = trace(tmp_path / "study", 1, "chunks/targets")
    assert chunk.shape == (50, 6)
    assert chunk == pytest.approx(lerobots_own_actions(smolvla, tmp_path / "study", 50, ["wrist"]), abs=1e-2)
    assert np.ptp(trace(tmp_path / "study", 1, "joints/measured"), axis=0).max() > 1


def test_swapping_shows_an_operator_nothing_and_changes_no_result(act, front_act, tmp_path, capfd):
    class Operator:
        def judge(self, trial, recording):
            return Verdict(success=False, author="op", author_kind="person")

    policies = [
        policy_file(tmp_path, "chunked", act, actions_per_chunk=5, smoothing={"weight": 0.25}),
        policy_file(tmp_path, "ensembled", front_act, cameras={"middle": "front"}),
    ]
    notes = proctor.plan(tmp_path / "swapped", policies, [*SMALL_STUDY, "judge=operator"]).notes
    assert any("resized to 160x120" in note for note in notes)
    capfd.readouterr()
    proctor.run(tmp_path / "swapped", overrides=["runtime.hold_one_policy=true"], judge=Operator())
    assert tuple(capfd.readouterr()) == ("", "")

    proctor.run(tmp_path / "resident", policies, [*SMALL_STUDY, "record=false"])
    for attempt in Study.open(tmp_path / "swapped").snapshot().attempts:
        swapped, resident = (
            trace(tmp_path / name, attempt.id, "joints/sent") for name in ("swapped", "resident")
        )
        assert swapped == pytest.approx(resident, abs=1e-3)
        lengths = trace(tmp_path / "swapped", attempt.id, "chunks/length")
        assert lengths.tolist() == ([5] * 3 if attempt.policy == "chunked" else [1] * 15)


def test_unmapped_cameras_are_refused_on_the_twin_before_a_study_exists(front_act, tmp_path):
    with pytest.raises(ProctorError, match=r"cameras that it is not given: front.*cameras: \{wrist: front\}"):
        proctor.run(tmp_path / "study", [f"lerobot:{front_act}"], SMALL_STUDY)
    assert not (tmp_path / "study").exists()


def test_a_checkpoint_may_move_but_not_change(act, tmp_path):
    copy = shutil.copytree(act, tmp_path / "copy")
    proctor.plan(tmp_path / "study", [f"mine=lerobot:{act}"], SMALL_STUDY)
    assert proctor.plan(tmp_path / "study", [f"lerobot:{copy}"]).policies == ("mine",)

    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"n_action_steps": 2}))
    with pytest.raises(ProctorError, match="fingerprint"):
        proctor.run(tmp_path / "study", [f"mine=lerobot:{copy}"])
