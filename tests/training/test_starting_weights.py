"""Training starts from the weights and statistics that it was given, or does not start."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import proctor
from proctor import ProctorError
from proctor.policies.training_data import training_poses
from proctor.policies.training_record import read_record
from proctor.training.trainer import _train
from tests.policies.checkpoints import SHALLOW_PI05
from tests.policies.damage import each_damage_to_pi05

pytestmark = pytest.mark.slow


@pytest.fixture
def train(demos, pi05, backbone, tmp_path, monkeypatch):
    """One update of `recipe=pi05`, by the real trainer. It runs in this process, where pi0.5 is narrow."""
    monkeypatch.setattr("proctor.api.training.launch", lambda job, _, hear, stopping: _train(job, hear))
    policy = SHALLOW_PI05 | {"image_resolution": [28, 28], "text_tokenizer_name": backbone}
    policy |= {"pretrained_path": str(pi05), "dtype": "float32", "gradient_checkpointing": False}
    recipe = {"recipe": "pi05", "batch_size": 2, "lerobot": {"policy": policy, "num_workers": 0}}
    (tmp_path / "lab.yaml").write_text(yaml.safe_dump(recipe))

    def train(*overrides, dataset=demos):
        proctor.train(dataset, overrides, config=tmp_path / "lab.yaml", out=tmp_path / "run", limit=1)
        return tmp_path / "run/checkpoints/last/pretrained_model"

    return train


@each_damage_to_pi05
def test_a_damaged_base_model_is_refused_before_the_first_update(train, pi05, tmp_path, damage, message):
    damage(pi05 / "model.safetensors")
    with pytest.raises(ProctorError, match=message):
        train()
    assert not list(tmp_path.glob("run/checkpoints/*"))


def test_a_new_layer_must_be_declared_and_a_resumed_checkpoint_must_be_whole(train):
    remembering = ["lerobot.policy.use_proprioceptive_memory=true", "lerobot.policy.memory_frames=2"]
    with pytest.raises(ProctorError, match=r"proprio_history_proj.*new_layers=\[NAME\]"):
        train(*remembering)
    remembering.append("new_layers=[proprio_history_proj]")
    checkpoint = train(*remembering)
    assert read_record(checkpoint).update == 1

    (checkpoint / "model.safetensors").write_bytes(b"")
    with pytest.raises(ProctorError, match="cut short"):
        train(*remembering)


def test_a_dataset_without_the_models_statistics_is_refused(train, demos, tmp_path):
    copy = shutil.copytree(demos, tmp_path / "copy")
    statistics = json.loads((copy / "meta/stats.json").read_text())
    del statistics["action"]["q01"]
    (copy / "meta/stats.json").write_text(json.dumps(statistics))
    with pytest.raises(ProctorError, match=r"no statistic action\.q01"):
        train(dataset=copy)


def test_a_checkpoint_knows_where_its_episodes_start_once_the_dataset_has_gone(train, demos, tmp_path):
    checkpoint = train(dataset=shutil.copytree(demos, tmp_path / "copy"))
    shutil.rmtree(tmp_path / "copy")
    firsts = pd.read_parquet(demos / "data").groupby("episode_index")["observation.state"].first()
    assert training_poses(checkpoint, 6).start == pytest.approx(np.median([*firsts], axis=0), abs=0.01)
