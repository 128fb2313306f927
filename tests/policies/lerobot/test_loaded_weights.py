"""The weights and statistics in a checkpoint's files are those in the model, or it is refused."""

import pytest

import proctor
from proctor import ProctorError
from proctor.policies.lerobot.normalisation import check_loaded_statistics, check_saved_statistics
from proctor.study.folder import Study
from tests.policies.checkpoints import edit_json, edit_tensors
from tests.policies.damage import each_damage_to_pi05
from tests.policies.studies import ONE_TRIAL, load

pytestmark = pytest.mark.slow

STATISTICS = {"pre": "policy_preprocessor*.safetensors", "post": "policy_postprocessor*.safetensors"}


def assert_refused(folder, study, message):
    with pytest.raises(ProctorError, match=message):
        proctor.run(study, [f"lerobot:{folder}"], ONE_TRIAL)
    assert not study.exists() or not Study.open(study).snapshot().attempts


@each_damage_to_pi05
def test_damaged_weights_are_refused_though_pi05s_loader_accepts_them(pi05, study, damage, message):
    from lerobot.policies import get_policy_class

    damage(pi05 / "model.safetensors")
    assert get_policy_class("pi05").from_pretrained(pi05).config.type == "pi05"
    assert_refused(pi05, study, message)


def test_weights_that_are_damaged_after_they_were_checked_are_refused_at_loading(pi05):
    (pi05 / "model.safetensors").write_bytes(b"")
    with pytest.raises(ProctorError, match="cut short"):
        load(pi05)


def test_weights_that_lerobot_renames_and_ties_are_recognised(pi05):
    """As in openpi's own checkpoints: no prefix, older names, and the embeddings only as the output layer."""

    def as_openpi(saved):
        names = {name: name.removeprefix("model.").replace("time_mlp", "action_time_mlp") for name in saved}
        return {new: saved[old] for old, new in names.items() if "embed_tokens" not in old}

    edit_tensors(pi05 / "model.safetensors", as_openpi)
    load(pi05)
    # This layer starts as zeros, as others do, and their saved values must not vouch for it.
    bias = "paligemma_with_expert.paligemma.model.multi_modal_projector.linear.bias"
    edit_tensors(pi05 / "model.safetensors", lambda saved: {k: saved[k] for k in saved.keys() - {bias}})
    with pytest.raises(ProctorError, match="lacks weights"):
        load(pi05)


def test_a_whole_file_that_the_loader_skips_is_refused(pi05, monkeypatch):
    def unreadable(*_, **__):
        raise OSError

    monkeypatch.setattr("transformers.utils.cached_file", unreadable)
    with pytest.raises(ProctorError, match=r"lacks weights.* and \d+ more"):
        load(pi05)


def test_a_missing_layer_is_refused_rather_than_run_at_random(act_copy, study):
    head = "model.action_head.bias"
    edit_tensors(act_copy / "model.safetensors", lambda saved: {k: saved[k] for k in saved.keys() - {head}})
    assert_refused(act_copy, study, r"lacks weights.*action_head\.bias")


def test_a_config_that_leaves_saved_layers_out_is_refused(act_copy, study):
    edit_json(act_copy / "config.json", n_encoder_layers=0)
    assert_refused(act_copy, study, r"leaves out of its model: model\.encoder\.layers\.0")


def test_weights_in_half_precision_or_in_shards_are_recognised(act_copy):
    from huggingface_hub import save_torch_state_dict
    from safetensors.torch import load as tensors_in

    whole = act_copy / "model.safetensors"
    halves = {name: tensor.bfloat16() for name, tensor in tensors_in(whole.read_bytes()).items()}
    whole.unlink()
    save_torch_state_dict(halves, act_copy, max_shard_size="10MB")
    load(act_copy)
    sorted(act_copy.glob("model-*.safetensors"))[1].unlink()
    with pytest.raises(ProctorError, match=r"model-00002-of-\d+\.safetensors is missing"):
        load(act_copy, checked=True)


@pytest.mark.parametrize(
    ("processor", "change", "message"),
    [
        (
            "post",
            lambda saved: {f"so100.buffer.{name}": row for name, row in saved.items()},
            r"no statistic action\.mean.*It has so100\.buffer\.action\.mean",
        ),
        (
            "pre",
            lambda saved: {name: row for name, row in saved.items() if name != "observation.state.std"},
            r"no statistic observation\.state\.std",
        ),
        ("post", lambda saved: saved | {"action.std": saved["action.std"] / 0}, r"action\.std.*not finite"),
    ],
    ids=["prefixed", "missing", "infinite"],
)
def test_statistics_that_lerobot_would_skip_are_refused(act_copy, study, processor, change, message):
    edit_tensors(next(act_copy.glob(STATISTICS[processor])), change)
    assert_refused(act_copy, study, message)


def test_statistics_that_do_not_reach_the_processor_are_refused(saved_act, monkeypatch):
    from lerobot.processor import UnnormalizerProcessorStep

    monkeypatch.setattr(UnnormalizerProcessorStep, "load_state_dict", lambda self, state: None)
    with pytest.raises(ProctorError, match=r"did not load the statistic action\.mean"):
        load(saved_act)


def test_images_that_were_never_normalised_are_only_noted(act_copy, study):
    def without_images(saved):
        return {name: row for name, row in saved.items() if "images" not in name}

    edit_tensors(next(act_copy.glob(STATISTICS["pre"])), without_images)
    notes = proctor.plan(study, [f"lerobot:{act_copy}"], ONE_TRIAL).notes
    assert any("no statistics for observation.images.wrist" in note for note in notes)


@pytest.mark.parametrize("kind", ["groot", "molmoact2"])
def test_models_with_their_own_normalising_steps_are_held_to_the_same_rule(tmp_path, kind):
    import torch
    from lerobot.configs.types import FeatureType, NormalizationMode, PolicyFeature
    from lerobot.policies.groot.processor_groot import GrootActionUnpackUnnormalizeStep
    from lerobot.policies.molmoact2.processor_molmoact2 import MolmoAct2MaskedUnnormalizerProcessorStep
    from lerobot.processor import PolicyProcessorPipeline

    stats = {"action": {"min": -torch.ones(6), "max": torch.ones(6)}}
    if kind == "groot":
        step = GrootActionUnpackUnnormalizeStep(env_action_dim=6, stats=stats)
    else:
        features = {"action": PolicyFeature(FeatureType.ACTION, (6,))}
        modes = {FeatureType.ACTION: NormalizationMode.MIN_MAX}
        step = MolmoAct2MaskedUnnormalizerProcessorStep(features=features, norm_map=modes, stats=stats)
    steps = {"policy_preprocessor": [], "policy_postprocessor": [step]}
    for name in steps:
        PolicyProcessorPipeline(steps[name], name=name).save_pretrained(tmp_path)
    loaded = [PolicyProcessorPipeline.from_pretrained(tmp_path, f"{name}.json") for name in steps]
    assert check_saved_statistics(tmp_path) == []
    check_loaded_statistics(tmp_path, *loaded)

    edit_tensors(next(tmp_path.glob(STATISTICS["post"])), lambda saved: {"action.min": saved["action.min"]})
    with pytest.raises(ProctorError, match=r"no statistic action\.max"):
        check_saved_statistics(tmp_path)
