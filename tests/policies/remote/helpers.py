import h5py
import yaml

from proctor.study.folder import Study
from tests.cli.small import BRIEF

UNRECORDED = [*BRIEF, "record=false"]


def server_file(folder, server, name="served", **settings):
    """The deadline is long, so that a busy machine voids nothing."""
    path = folder / f"{name}.yaml"
    path.write_text(
        yaml.safe_dump({"kind": server.kind, "address": server.address, "deadline_s": 60} | settings)
    )
    return str(path)


def snapshot(study):
    return Study.open(study).snapshot()


def traced(study, attempt, key):
    with h5py.File(study / "traces" / f"attempt-{attempt.id:06d}.h5") as file:
        return file[key][()]
