"""Independent random streams named after what they decide."""

import hashlib
import json

import numpy as np


def derive_seed(*names: str | int) -> int:
    """A 32-bit seed that depends on the names alone, in every process and on every machine."""
    return int.from_bytes(hashlib.sha256(json.dumps(names).encode()).digest()[:4])


def stream(*names: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*names))
