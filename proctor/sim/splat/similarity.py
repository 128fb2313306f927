"""Sim.: how alike two pictures are to DINOv2."""

import threading
from functools import cache
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError

_LOADING = threading.Lock()


def require_similarity_extra(otherwise: str) -> None:
    """`otherwise` says how to go without Sim."""
    for package in ("torch", "transformers"):
        if not find_spec(package):
            raise ProctorError(
                f'Sim. needs {package}. Run `make setup`, or `pip install ".[similarity]"`. {otherwise}'
            )


class Embedder:
    """Threads may share it. It stays on the CPU, so that Sim. does not depend on the machine's GPU."""

    def __init__(self, model: str) -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        try:
            kind = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False).model_type
            if not kind.startswith("dino"):
                raise ProctorError(
                    f"{model} is a {kind} model. Sim. needs a DINO, such as facebook/dinov2-small."
                )
            # Torchvision resizes a little differently, and is not always installed.
            self._prepare = transformers.AutoImageProcessor.from_pretrained(
                model, backend="pil", trust_remote_code=False
            )
            self._network = transformers.AutoModel.from_pretrained(
                model, dtype="float32", use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise ProctorError(
                f"Cannot load {model} for Sim.: {str(error).splitlines()[0]}\n"
                "Give a model's id on the Hugging Face Hub, or a folder that holds one."
            ) from None
        self._lock = threading.Lock()

    def embed(self, picture: Picture) -> NDArray[np.float64]:
        """The class token, at unit length."""
        import torch

        with self._lock, torch.inference_mode():
            inputs = self._prepare(images=picture.image().convert("RGB"), return_tensors="pt")
            token = np.asarray(self._network(**inputs).last_hidden_state[0, 0].numpy(), np.float64)
        return token / np.linalg.norm(token)


def similarity(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    """The cosine of two embeddings, short of the digits that change with the number of torch's threads."""
    return round(float(first @ second), 4)


def open_embedder(model: str) -> Embedder:
    """Loaded once in a process."""
    with _LOADING:
        return _loaded(model)


_loaded = cache(Embedder)
