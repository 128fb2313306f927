"""Scenes that the tests of walking, questions and pose optimisation share."""

import numpy as np
import pytest
from filelock import FileLock
from matplotlib.figure import Figure

import proctor
from proctor.sim.splat.scene.folder import read_record
from proctor.sim.splat.walking.site import open_site
from tests.sim.splat.made_files import ply, ply_columns
from tests.sim.splat.phone_capture import phone_capture

_ENDS_M = np.array([(-10, -6, 0), (6, 6, 0)])  # 20 m apart.


@pytest.fixture(scope="session")
def campus():
    """The setting `campus` opens this same site again at no cost."""
    return open_site("campus")


@pytest.fixture(scope="session")
def phone_folder(tmp_path_factory, worker_id):
    """The tilted, mis-scaled courtyard, prepared as a user would. It is shared: do not change it."""
    base = tmp_path_factory.getbasetemp()
    home = (base if worker_id == "master" else base.parent) / "phone"
    home.mkdir(exist_ok=True)
    with FileLock(home / "lock"):
        if not (home / "ready").exists():
            _prepare(home / "yard.ply", home / "yard.scene")
            (home / "ready").touch()
    return home / "yard.scene"


@pytest.fixture(scope="session")
def phone(phone_folder):
    return open_site(str(phone_folder))


def _prepare(file, folder):
    capture = phone_capture(0)
    file.write_bytes(ply(ply_columns(capture.gaussians)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proctor.api.splat_prepare.draw_preview_map", lambda *_: Figure((1, 1)))
        patch.setattr("proctor.sim.splat.scene.overhead._LONGER_SIDE_PX", 100)
        proctor.prepare_splat(file, out=folder)
        frame = read_record(folder).frame
        ends = frame.to_world(capture.to_file(_ENDS_M))[:, :2] / frame.metres_per_unit
        proctor.prepare_splat(file, out=folder, between=ends.tolist(), metres=20)
