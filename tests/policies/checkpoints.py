"""Tiny, untrained checkpoints, saved by LeRobot's own classes.

    save_act(folder, cameras=["wrist"], size=(48, 64), stats=around(pose))
    save_act(folder, constant=pose)                    # asks for that pose, whatever it sees
    save_act(folder, **ENSEMBLING)
    save_diffusion(folder)
    save_smolvla(folder, narrow_backbone(other_folder))
    with narrow_pi05(): save_pi05(folder, backbone)    # it loads only within such a block

Each returns its folder. Other keywords are settings of LeRobot's config. The weights depend on `seed` alone.
"""

import json
from unittest.mock import patch

import numpy as np
import yaml

from tests.shipped import twin_spec

ENSEMBLING = {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}
_ACT = {
    "chunk_size": 10,
    "n_action_steps": 8,
    "dim_model": 32,
    "dim_feedforward": 64,
    "n_encoder_layers": 1,
    "n_vae_encoder_layers": 1,
    "pretrained_backbone_weights": None,
}
_DIFFUSION = {
    "horizon": 8,
    "n_action_steps": 4,
    "down_dims": (16, 32),
    "diffusion_step_embed_dim": 16,
    "spatial_softmax_num_keypoints": 4,
    "num_inference_steps": 2,
    "use_separate_rgb_encoder_per_camera": False,
    "pretrained_backbone_weights": None,
}
SHALLOW_SMOLVLA = {"num_vlm_layers": 2, "num_steps": 2, "resize_imgs_with_padding": [128, 128]}
SHALLOW_PI05 = {"num_inference_steps": 2, "image_resolution": (28, 28)}


def around(pose, std=7.0, reach=20.0):
    """The statistics of joints that stayed near a pose."""
    pose = np.float32(pose)
    low, high = pose - reach, pose + reach
    return {"mean": pose, "std": np.full_like(pose, std), "min": low, "max": high, "q01": low, "q99": high}


def build(
    kind, cameras=("wrist", "middle"), size=(48, 64), *, stats=None, action_stats=None, seed=0, **settings
):
    """The policy and its two processors. `stats` serve for the action too, unless it has its own."""
    import torch
    from lerobot.configs.types import FeatureType, PolicyFeature
    from lerobot.policies import get_policy_class, make_policy_config, make_pre_post_processors

    torch.manual_seed(seed)
    images = {f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, *size)) for name in cameras}
    config = make_policy_config(
        kind,
        input_features={"observation.state": PolicyFeature(FeatureType.STATE, (6,)), **images},
        output_features={"action": PolicyFeature(FeatureType.ACTION, (6,))},
        device="cpu",
        **settings,
    )
    stats = stats or around(twin_spec().home)
    state, action = (
        {name: torch.tensor(np.float32(row)) for name, row in each.items()}
        for each in (stats, action_stats or stats)
    )
    pixels = {"mean": torch.full((3, 1, 1), 0.4), "std": torch.full((3, 1, 1), 0.2)}
    all_stats = {"observation.state": state, "action": action} | dict.fromkeys(images, pixels)
    return get_policy_class(kind)(config), *make_pre_post_processors(config, dataset_stats=all_stats)


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def save_act(folder, *, constant=None, stats=None, **settings):
    import torch

    stats = stats or around(twin_spec().home if constant is None else constant)
    policy, *processors = build("act", stats=stats, **_ACT | settings)
    if constant is not None:
        head = policy.model.action_head
        head.weight.data.zero_()
        head.bias.data = torch.tensor(np.float32((np.float32(constant) - stats["mean"]) / stats["std"]))
    return save(folder, policy, *processors)


def save_diffusion(folder, **settings):
    return save(folder, *build("diffusion", **_DIFFUSION | settings))


def save_smolvla(folder, backbone, **settings):
    return save(folder, *build("smolvla", vlm_model_name=backbone, **SHALLOW_SMOLVLA | settings))


def save_pi05(folder, backbone, **settings):
    return save(folder, *build("pi05", text_tokenizer_name=backbone, **SHALLOW_PI05 | settings))


def narrow_pi05():
    """No setting makes pi0.5 small, so this shrinks its layers. Its loader and its RTC stay LeRobot's own."""
    from lerobot.policies.pi05 import modeling_pi05

    paligemma = modeling_pi05.PaliGemmaForConditionalGenerationWithPiGemma

    def narrow_paligemma(config):
        vision = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "projection_dim": 16}
        config.vision_config.update(vision | {"num_attention_heads": 2})
        return paligemma(config=config)

    return patch.multiple(
        modeling_pi05,
        get_gemma_config=lambda variant: modeling_pi05.GemmaConfig(16, 2, 32, 8, 1, 8),
        PaliGemmaForConditionalGenerationWithPiGemma=narrow_paligemma,
    )


def narrow_backbone(folder):
    """SmolVLA's own, with its real tokenizer, at a size that takes no time to build."""
    from transformers import AutoConfig, AutoProcessor

    name = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
    config = AutoConfig.from_pretrained(name)
    small = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    config.vision_config.update(small)
    config.text_config.update(small | {"num_key_value_heads": 2, "head_dim": 16})
    for part in (config, AutoProcessor.from_pretrained(name)):
        part.save_pretrained(folder)
    return str(folder)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(path, change):
    """`change` is given them all by name, and returns those to save."""
    from safetensors.torch import load, save_file

    save_file(change(load(path.read_bytes())), path)


def policy_file(folder, name, path, **settings):
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"kind": "lerobot", "path": str(path), **settings}))
    return str(folder / f"{name}.yaml")
