"""Checks that a loaded model holds the tensors of its files.

LeRobot's loaders leave layers random when a file does not fit, and some do so whatever went wrong. They also
rename, tie and transpose tensors, each in its own way. So tensors are matched by their values.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from proctor.core.errors import ProctorError
from proctor.policies.lerobot.files import adapter_files, weight_files

_OLD_STATISTICS = "normalize_"
"""In the names of the statistics that models held before LeRobot had processors."""
_NAMES_SHOWN = 3


def check_loaded_weights(model: Any, folder: Path, base: Path | None) -> None:
    """Refuses a model with a tensor that is in no file, and a file with one that is not in the model."""
    own = adapter_files(folder) if base else weight_files(folder)
    # An adapter may have been trained over only a part of its base.
    missing, unused = _compare(model, [*own, *(weight_files(base) if base else ())], own)
    if missing:
        raise ProctorError(
            f"{folder} lacks weights that its model needs, so those layers would be random: "
            f"{_some(missing)}. Save or copy it again, with its own config.json."
        )
    if unused:
        raise ProctorError(
            f"{folder} holds weights that LeRobot leaves out of its model: {_some(unused)}. "
            "Restore the config.json that it was trained with."
        )


def check_starting_weights(model: Any, files: Sequence[Path], new_layers: Sequence[str]) -> None:
    """Check the weights that training starts from.

    It may use only a part of a pretrained model, but may add only the layers that it declares.
    """
    missing, _ = _compare(model, files, ())
    if missing := [name for name in missing if not any(layer in name for layer in new_layers)]:
        raise ProctorError(
            f"{files[0].parent} lacks weights that the model needs, so those layers would start at random: "
            f"{_some(missing)}. Check the files and the settings under lerobot.policy. "
            "If those layers are meant to be new, name them with new_layers=[NAME]."
        )


@dataclass
class _SavedTensor:
    """A tensor in a file. It is read when it is needed, so that the model is never in memory twice."""

    path: Path
    file: Any
    name: str
    used: bool = False

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.file.get_slice(self.name).get_shape())

    @cached_property
    def extremes(self) -> Any:
        return _extremes(self.file.get_tensor(self.name))

    @property
    def is_uniform(self) -> bool:
        return bool(self.extremes[0] == self.extremes[1])

    def equals(self, tensor: Any) -> bool:
        saved = self.file.get_tensor(self.name).to(tensor.device, tensor.dtype)
        return bool(saved.equal(tensor) or (saved.ndim == 2 and saved.T.equal(tensor)))


def _compare(model: Any, files: Sequence[Path], needed: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Describes the model's tensors that are in none of `files`, and those of `needed` that it lacks."""
    with ExitStack() as stack:
        opened = {path: stack.enter_context(safe_open(path, "pt")) for path in files}
        saved = [
            _SavedTensor(path, file, name) for path, file in opened.items() for name in list(file.keys())
        ]
        saved = [tensor for tensor in saved if prod(tensor.shape)]
        by_name = {tensor.name: tensor for tensor in saved}
        by_size = defaultdict(list)
        for tensor in saved:
            by_size[prod(tensor.shape)].append(tensor)

        # Those that kept their names go first, so that a renamed one cannot take an equal tensor of theirs.
        renamed = []
        for names, tensor in _tensors(model):
            same = [by_name[name] for name in names if name in by_name and by_name[name].equals(tensor)]
            for match in same:
                match.used = True
            if not same:
                renamed.append((names[0], tensor))
        missing = [
            _described(name, tensor, by_name.get(name))
            for name, tensor in renamed
            if not _mark_sources(tensor, by_size[tensor.numel()])
        ]
        left = [tensor for tensor in saved if tensor.path in needed and not tensor.used]
        return missing, [
            each.name for each in left if _OLD_STATISTICS not in each.name and not each.is_uniform
        ]


def _tensors(model: Any) -> list[tuple[list[str], Any]]:
    """The model's tensors, each with its names. A tied tensor has several."""
    tied: dict[object, tuple[list[str], Any]] = {}
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor) and tensor.numel():
            tied.setdefault((tensor.data_ptr(), tensor.shape), ([], tensor))[0].append(name)
    return list(tied.values())


def _mark_sources(tensor: Any, candidates: Sequence[_SavedTensor]) -> bool:
    """Marks the saved tensors that a renamed one came from, and says whether there are any."""
    extremes = _extremes(tensor).cpu()
    alike = (each for each in candidates if each.extremes.to(tensor.dtype).equal(extremes))
    if extremes[0] == extremes[1]:
        # A fresh layer is often all zeros or all ones, so each of these needs a saved tensor of its own.
        matches = [each for each in alike if not each.used][:1]
    else:
        matches = [each for each in alike if each.equals(tensor)]
    for match in matches:
        match.used = True
    return bool(matches)


def _extremes(tensor: Any) -> Any:
    return torch.stack([tensor.min(), tensor.max()])


def _described(name: str, tensor: Any, saved: _SavedTensor | None) -> str:
    if tensor.isnan().any():
        return f"{name} (which holds NaN, as after a run that diverged)"
    if saved and saved.shape != tuple(tensor.shape):
        return f"{name} (saved with shape {saved.shape}, not {tuple(tensor.shape)})"
    return name


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
