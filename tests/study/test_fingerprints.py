"""Studies, checkpoints and prepared scenes hold these values, so no release may change one."""

import pytest

from proctor.datasets.tools.fingerprint import fingerprint
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.policies.training_record import RECORD
from proctor.sim.splat.source import source_of


def filled(root, *names):
    """Each file differs from the others, and along its own length."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes("".join(f"{name}{n}" for n in range(3000)).encode())
    return root


def test_a_checkpoint(tmp_path):
    read = ("config.json", "model.safetensors", "policy_preprocessor.json", "policy_step.safetensors", RECORD)
    checkpoint = Checkpoint(filled(tmp_path, *read, "README.md"), {}, {}, None)
    assert checkpoint.fingerprint() == "1e345a923ef1138ac85fb7d263d42bd81ddd5f35772a754c07fda915299a0e12"


def test_a_dataset(tmp_path):
    meta = ("info.json", "stats.json", "tasks.parquet", "episodes/chunk-000/file-000.parquet")
    data = ("data/chunk-000/file-000.parquet", "data/chunk-000/file-001.parquet")
    filled(tmp_path, *(f"meta/{name}" for name in meta), *data, "videos/wrist/file-000.mp4", "README.md")
    (tmp_path / "videos/wrist/file-001.mp4").write_bytes(b"shorter than a sample")
    assert fingerprint(tmp_path) == "ca6793288a3152963a492946fa09c864eaed8c80350b825754f3efeb3fd1dc20"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scene.ply", "91b9e3a75a780101d421bd96ab633b3100c406a7de7096729f9570d4accf82d0"),
        ("meta.json", "1dbcbc81e43824cafc2d6ad1df7ca1f62e57c42d8bc244d85f8ceb50a52a46b3"),
        (".", "1dbcbc81e43824cafc2d6ad1df7ca1f62e57c42d8bc244d85f8ceb50a52a46b3"),
    ],
)
def test_a_splat_scene(tmp_path, name, value):
    filled(tmp_path, "scene.ply", "meta.json", "quats.webp", "means_l.webp")
    assert source_of(tmp_path / name).fingerprint() == f"sha256:{value}"
