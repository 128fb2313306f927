import shutil
from functools import cache

import pytest

from proctor.scoring.report.canvas import Canvas
from proctor.study.folder import Study
from proctor.study.records import Amendment
from tests.api.cityarena.drop_in import harness
from tests.datasets.conftest import stock
from tests.promises.kinds import WITH_DICE, register

__all__ = ["harness", "stock"]


@pytest.fixture(autouse=True)
def no_pdfs(monkeypatch):
    """They take half of a small report's time, and no promise is about them."""
    monkeypatch.setattr(Canvas, "pdf", lambda canvas: b"")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr("proctor.core.registry._added", {})
    register()


@pytest.fixture(scope="session")
def begun(tmp_path_factory):
    """By name, a folder in which two of the four attempts are saved. It is shared: do not change it."""

    @cache
    def folder(name):
        root = tmp_path_factory.mktemp(name) / "begun"
        assert WITH_DICE[name].begin(root, limit=2) == 2
        if name == "sheet":
            with Study.open(root).writing() as store:
                store.add_amendment(Amendment(kind="unblind"))
        return root

    return folder


@pytest.fixture
def kind(name):
    return WITH_DICE[name]


@pytest.fixture
def root(name, begun, tmp_path):
    return shutil.copytree(begun(name), tmp_path / "study")
