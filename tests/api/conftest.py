import subprocess
import sys
import textwrap

import pytest

from proctor.core import registry


@pytest.fixture(autouse=True)
def nothing_stays_registered(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})


@pytest.fixture
def notebook(tmp_path):
    """Runs cells as a notebook's kernel does: in a `__main__` that has no file for a child to import."""

    def run(*cells):
        code = "\n".join(map(textwrap.dedent, cells))
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
