"""What the fingerprints of checkpoints, datasets and scenes are made from."""

import hashlib
from pathlib import Path


def sha256_of(*files: Path) -> bytes:
    """Of their bytes end to end."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.digest()
