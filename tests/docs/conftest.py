import shutil
import socket

import pytest

from tests.docs.pages import ROOT
from tests.eval_protocols.campus.conftest import phone_folder

__all__ = ["phone_folder"]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The working folder, with what a clone has in docs/. An example that connects or listens fails."""

    def refuse(*address):
        pytest.fail(f"An example used the network: {address}. Put <!-- needs: WHY --> above it.")

    for owner, name in [(socket, "getaddrinfo"), (socket.socket, "connect"), (socket.socket, "bind")]:
        monkeypatch.setattr(owner, name, refuse)
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    return tmp_path
