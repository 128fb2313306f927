"""The Sim. metric: the similarity of two pictures' DINOv2 embeddings. It needs the `similarity` extra."""

import os
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError

DEFAULT_MODEL = "facebook/dinov2-small"
_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_KINDS = ("dinov2", "dinov2_with_registers")
_LOADING = threading.Lock()


class Embedder:
    """Embeds pictures with DINOv2. Threads may share it.

    It runs on the CPU, so that Sim. does not depend on the machine's GPU.
    """

    def __init__(self, model: str) -> None:
        from safetensors import SafetensorError

        try:
            self._prepare, self._network = _load(os.path.expanduser(model))  # noqa: PTH111
        except (OSError, ValueError, SafetensorError) as error:
            raise _unloadable(model, error) from None
        self._lock = threading.Lock()

    def embed(self, picture: Picture) -> NDArray[np.float64]:
        """The class token, at unit length."""
        import torch

        with self._lock, torch.inference_mode():
            inputs = self._prepare(images=picture.image().convert("RGB"), return_tensors="pt")
            token = np.asarray(self._network(**inputs).pooler_output[0].numpy(), np.float64)
        return token / np.linalg.norm(token)


def similarity(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The cosine of two embeddings, rounded so that it does not depend on the number of torch's threads."""
    return round(float(first @ second), 4)


def check_model(model: str) -> None:
    """Raises if the model cannot be used.

    The default is known to load, so it is only downloaded. Importing torch and transformers takes as long as
    planning a study, and can wait until the first episode has ended.
    """
    if model != DEFAULT_MODEL:
        open_embedder(model)
        return
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for file in _FILES:
            if not isinstance(try_to_load_from_cache(model, file), str):
                hf_hub_download(model, file)
    except OSError as error:
        raise _unloadable(model, error) from None


def _unloadable(model: str, error: Exception) -> ProctorError:
    return ProctorError(
        f"Cannot load {model} for Sim.: {str(error).splitlines()[0]}\n"
        f"Give the id of a DINOv2 on the Hugging Face Hub, such as {DEFAULT_MODEL}, "
        "or a folder that holds one."
    )


def open_embedder(model: str) -> Embedder:
    """The embedder of this model, which is loaded once in a process."""
    with _LOADING:
        return _opened(model)


_opened = cache(Embedder)


def _load(model: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False)
    if config.model_type not in _KINDS:
        raise ValueError(f"It is a {config.model_type} model.")
    network, found = transformers.AutoModel.from_pretrained(
        model, dtype="float32", use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    # Transformers would fill the gaps with random numbers, and only warn.
    if missing := found["missing_keys"]:
        raise ValueError(f"Its weights lack {min(missing)}.")
    # Torchvision resizes a little differently, and is not always installed.
    prepare = transformers.AutoImageProcessor.from_pretrained(model, backend="pil", trust_remote_code=False)
    return prepare, network
