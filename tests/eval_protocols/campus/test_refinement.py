"""Sim. with the real DINOv2, and what an episode's end comes to under each setting."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from proctor.core.errors import ProctorError
from proctor.eval_protocols.campus.refinement import Refinement, RefinementSettings, Refiner
from proctor.sim.splat.similarity import open_embedder, similarity
from proctor.sim.splat.walking.geometry import apart_m
from proctor.sim.splat.walking.viewing import Viewer
from tests.eval_protocols.campus.stops import goals_and_stops

pytestmark = pytest.mark.slow

MODEL = RefinementSettings().similarity_model


@pytest.fixture(scope="module")
def episode(phone):
    """The goal's place, and what a refiner is given."""
    viewer = Viewer(phone)
    ((goal, stop),) = goals_and_stops(viewer, seed=3, count=1, ring_m=(1.5, 2))
    return goal, (viewer, stop, viewer.pictures([goal])[0])


def test_sim_is_what_transformers_computes_and_rises_with_the_pose(episode):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    goal, (viewer, stop, picture) = episode
    refined = Refiner(RefinementSettings()).refine(viewer, stop, picture, stopped=True)
    images = [picture.image(), viewer.pictures([stop])[0].image()]
    inputs = AutoImageProcessor.from_pretrained(MODEL)(images=images, return_tensors="pt")
    with torch.no_grad():
        tokens = AutoModel.from_pretrained(MODEL)(**inputs).last_hidden_state[:, 0]
    direct = torch.cosine_similarity(*tokens, dim=0).item()
    assert refined.metrics["sim"] == pytest.approx(direct, abs=0.003)
    assert refined.metrics["sim"] < 0.95
    assert refined.metrics["sim_refined"] > 0.98
    assert apart_m(refined.place, goal) < 0.05
    assert refined.metrics["refined_moved_m"] == pytest.approx(apart_m(stop, goal), abs=0.05)


def test_sim_is_1_at_the_goal_and_falls_with_distance(campus):
    viewer, embedder = Viewer(campus), open_embedder(MODEL)

    def mean_sim(ring_m, turn_deg):
        pairs = goals_and_stops(viewer, 4, 2, ring_m, turn_deg)
        return np.mean([similarity(*map(embedder.embed, viewer.pictures(pair))) for pair in pairs])

    assert 1 == mean_sim((0, 0), 0) > mean_sim((1, 2), 0) > mean_sim((30, 60), 180) + 0.05


def test_threads_share_one_model(episode):
    _, given = episode
    settings = RefinementSettings(optimise_pose=False)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: Refiner(settings).refine(*given, stopped=True), range(2))
        assert len(set(pool.map(open_embedder, [MODEL] * 2))) == 1
    assert first == second
    assert (first.place, list(first.metrics)) == (None, ["sim"])


def test_an_agent_that_did_not_stop_is_not_moved(episode):
    _, given = episode
    refined = Refiner(RefinementSettings()).refine(*given, stopped=False)
    assert refined.place == given[1]
    assert refined.metrics["sim_refined"] == refined.metrics["sim"]
    assert refined.metrics["refined_moved_m"] == 0


def test_without_torch_sim_is_refused_or_absent(episode, monkeypatch):
    goal, given = episode
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ProctorError, match=r"torch is not installed. Run .*similarity_model=null"):
        Refiner(RefinementSettings())
    refined = Refiner(RefinementSettings(similarity_model=None)).refine(*given, stopped=True)
    assert list(refined.metrics) == ["refined_moved_m"]
    assert apart_m(refined.place, goal) < 0.05
    neither = RefinementSettings(similarity_model=None, optimise_pose=False)
    assert Refiner(neither).refine(*given, stopped=True) == Refinement(None, {})
    assert neither.methods == {"Sim.": "Not measured", "Pose optimisation": "Off"}


def test_the_default_model_is_downloaded_at_once_and_loaded_when_it_is_needed(monkeypatch):
    def offline(model, file):
        raise FileNotFoundError("No connection.")

    with monkeypatch.context() as patch:
        patch.setattr("proctor.sim.splat.similarity._opened", pytest.fail)
        Refiner(RefinementSettings())
    with pytest.raises(ProctorError, match="Cannot load /absent/folder"):
        Refiner(RefinementSettings(similarity_model="/absent/folder"))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda model, file: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ProctorError, match=f"Cannot load {MODEL} for Sim.: No connection"):
        Refiner(RefinementSettings())


def test_a_folder_will_do_if_it_holds_a_whole_dinov2(episode, tmp_path):
    from transformers import AutoImageProcessor, Dinov2Config, Dinov2Model

    config = Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2)
    Dinov2Model(config).save_pretrained(tmp_path / "whole")
    AutoImageProcessor.from_pretrained(MODEL).save_pretrained(tmp_path / "whole")
    assert open_embedder(str(tmp_path / "whole")).embed(episode[1][2]).shape == (24,)

    config.num_hidden_layers = 2
    config.save_pretrained(shutil.copytree(tmp_path / "whole", tmp_path / "partial"))
    (shutil.copytree(tmp_path / "whole", tmp_path / "other") / "config.json").write_text(
        '{"model_type": "bert"}'
    )
    (shutil.copytree(tmp_path / "whole", tmp_path / "cut") / "model.safetensors").write_bytes(b"\0" * 5)
    causes = {"partial": "weights lack encoder.layer.1", "other": "is a bert model", "cut": "", "absent": ""}
    for folder, cause in causes.items():
        with pytest.raises(ProctorError, match=f"Cannot load .*{folder} for Sim.*{cause}"):
            open_embedder(str(tmp_path / folder))
