"""Ways in which a checkpoint's weights go wrong, each with what Proctor must say of it."""

import os

import pytest

from tests.policies.checkpoints import edit_tensors

_HEAD = "model.action_out_proj.weight"


def _point_to_lfs(path):
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 14467165872\n")


def _edit(change):
    return lambda path: edit_tensors(path, change)


_OF_PI05 = {
    "truncated": (lambda path: os.truncate(path, path.stat().st_size // 2), "cut short"),
    "absent": (os.unlink, r"model\.safetensors is missing"),
    "lfs-pointer": (_point_to_lfs, "git lfs pull"),
    "wrong-shape": (
        _edit(lambda saved: saved | {_HEAD: saved[_HEAD][:7].clone()}),
        r"action_out_proj\.weight \(saved with shape \(7, 16\), not \(32, 16\)\)",
    ),
    "one-tensor-missing": (
        _edit(lambda saved: {name: tensor for name, tensor in saved.items() if name != _HEAD}),
        r"lacks weights.*random: model\.action_out_proj\.weight\.",
    ),
}
each_damage_to_pi05 = pytest.mark.parametrize(("damage", "message"), _OF_PI05.values(), ids=_OF_PI05)
