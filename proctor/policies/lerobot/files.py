"""A checkpoint's safetensors files: which they are, and whether they are whole. It needs no torch."""

import json
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.values import Frozen, parse
from proctor.policies.training_record import COPY_AGAIN

_ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS, _INDEX, _ADAPTER = "model.safetensors", "model.safetensors.index.json", "adapter_model.safetensors"
_LFS_POINTER = b"version https://git-lfs"


class _Index(Frozen, extra="ignore"):
    weight_map: dict[str, str]


class _AdapterConfig(Frozen, extra="allow"):
    base_model_name_or_path: str
    revision: str | None = None


def read_saved[Model: Frozen](model: type[Model], path: Path) -> Model:
    return parse(model, read_json(path, COPY_AGAIN), str(path))


def tensor_names(path: Path) -> list[str]:
    """The names in a file's header. Refuses a file that is missing, or not as long as its header says."""
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise ProctorError(f"{path} is missing. {COPY_AGAIN}")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ProctorError(f"{path} is a Git LFS pointer, not the tensors. Run `git lfs pull` there.")
    try:
        with safe_open(path, "numpy") as tensors:
            return list(tensors.keys())
    except SafetensorError as error:
        raise ProctorError(f"{path} is cut short or damaged ({error}). {COPY_AGAIN}") from None


def weight_files(folder: Path) -> list[Path]:
    """A model's weights file, or its shards. Each is checked to be complete."""
    files = [folder / _WEIGHTS]
    if not files[0].is_file() and (folder / _INDEX).is_file():
        shards = read_saved(_Index, folder / _INDEX).weight_map.values()
        files = [folder / name for name in sorted(set(shards))] or files
    return _whole(files)


def adapter_files(folder: Path) -> list[Path]:
    return _whole([folder / _ADAPTER])


def adapter_settings(folder: Path) -> str:
    """A PEFT adapter's config as JSON, without the path of its base model, since that may move."""
    return json.dumps(read_saved(_AdapterConfig, folder / _ADAPTER_CONFIG).model_extra, sort_keys=True)


def adapters_base(folder: Path) -> Path | None:
    """Where LeRobot finds the weights under a PEFT adapter. None if the folder holds no adapter."""
    if not (folder / _ADAPTER_CONFIG).is_file():
        return None
    adapter = read_saved(_AdapterConfig, folder / _ADAPTER_CONFIG)
    try:
        return weights_source(adapter.base_model_name_or_path, adapter.revision)
    except ProctorError as error:
        raise ProctorError(
            f"{folder} is an adapter, and its base model is not to be found. {error} "
            f"If the model has moved, change base_model_name_or_path in {_ADAPTER_CONFIG}."
        ) from error


def weights_source(path: str, revision: str | None) -> Path:
    """The folder itself, or one with just the weights of that model on the Hub."""
    if Path(path).is_dir():
        return Path(path)
    return download(path, revision, only=[_WEIGHTS, _INDEX, "model-*.safetensors", "adapter_*"])


def download(
    repo_id: str, revision: str | None, only: list[str] | None = None, without: list[str] | None = None
) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(repo_id, revision=revision, allow_patterns=only, ignore_patterns=without)
        )
    except (OSError, ValueError) as error:
        raise ProctorError(
            f"{repo_id} is neither a folder here nor a model that the Hugging Face Hub would give. "
            "Check the spelling, and `hf auth login` for a private model."
        ) from error


def _whole(files: list[Path]) -> list[Path]:
    for path in files:
        if not tensor_names(path):
            raise ProctorError(f"{path} holds no weights. {COPY_AGAIN}")
    return files
