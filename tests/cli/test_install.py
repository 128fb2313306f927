"""Proctor as a wheel and from a git URL, in new environments outside the checkout."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path

import av
import pytest

from proctor.core.utils import extras
from proctor.study.folder import Study

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv") or str(ROOT / ".tools/uv/bin/uv")
# `make setup` has filled uv's cache, so nothing is downloaded.
ENVIRONMENT = {
    key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")
} | {
    "UV_OFFLINE": "1",
    "UV_CONSTRAINT": str(ROOT / "constraints.txt"),
    "PATH": f"{Path(UV).parent}{os.pathsep}{os.environ['PATH']}",
}


def call(*command, cwd, code=0):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, timeout=900)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def installed(folder, requirement):
    folder.mkdir()
    call(UV, "venv", "--python", sys.executable, "env", cwd=folder)
    call(UV, "pip", "install", "--python", "env", requirement, cwd=folder)
    return folder


def package_files(folder):
    [package] = folder.glob("env/lib/python*/site-packages/proctor")
    return {path.relative_to(package): path.read_bytes() for path in files_of(package)}


def files_of(package):
    return [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "proctor", folder / "proctor")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        call("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(UV, "build", "--wheel", "--out-dir", folder / "dist", cwd=repository)
    return installed(folder / "a lab", next(folder.glob("dist/*.whl")))


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory):
    return installed(tmp_path_factory.mktemp("git") / "a lab", f"git+{repository.as_uri()}")


def test_the_demo_stops_itself_with_a_conclusion_and_has_video(from_wheel):
    output = call("env/bin/proctor", "demo", cwd=from_wheel)
    study = from_wheel / "studies" / "demo"
    results = list(csv.DictReader((study / "report" / "results.csv").read_text().splitlines()))

    assert str(study / "report" / "index.html") in output
    assert "oracle beat literal" in output
    assert "The study stopped itself" in output
    assert len(Study.open(study).snapshot().attempts) < 40
    assert {row["success"] for row in results if row["policy"] == "oracle"} == {"1"}
    assert {row["success"] for row in results if row["policy"] == "literal"} == {"0", "1"}
    for attempt in Study.open(study).snapshot().attempts:
        for path in attempt.recording.videos.values():
            with av.open(study / path) as video:
                [stream] = video.streams
                assert (stream.frames, stream.width, stream.height) == (attempt.recording.frames, 640, 480)


def test_both_installs_hold_every_file_of_the_package(from_wheel, from_git, repository):
    source = repository / "proctor"
    expected = {path.relative_to(source): path.read_bytes() for path in files_of(source)}
    assert package_files(from_wheel) == package_files(from_git) == expected


@pytest.mark.parametrize("install", ["from_wheel", "from_git"])
def test_the_command_given_for_a_missing_extra_supplies_it(install, request):
    folder = request.getfixturevalue(install)
    check = ["env/bin/python", "-c", "from proctor.sim.splat.extra import *; require_splat_extra()"]
    message = call("env/bin/proctor", "splat", "prepare", "campus", cwd=folder, code=2)
    call(*check, cwd=folder, code=1)

    call(*shlex.split(re.search("Run `(.*)`", message)[1]), cwd=folder)
    call(*check, cwd=folder)


def test_pip_is_given_a_host_for_a_local_repository(tmp_path, monkeypatch):
    origin = {"url": "file:///lab/proctor", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    (tmp_path / "INSTALLER").write_text("pip\n")
    monkeypatch.setattr(extras, "distribution", lambda name: PathDistribution(tmp_path))

    wanted = "proctor[ray] @ git+file://localhost/lab/proctor@abc"
    assert shlex.split(extras.install_command("ray")) == [sys.executable, "-m", "pip", "install", wanted]
