"""Every example in the README and the manual runs, or says what it needs and is parsed."""

import csv
import subprocess
import sys
from contextlib import nullcontext

import h5py
import pytest

import proctor
from proctor.core import registry
from proctor.core.utils.files import read_yaml
from proctor.engine import overrides
from proctor.engine.policy_specs import parse_policy
from proctor.study.records import Verdict
from tests.cli.test_install import UV
from tests.docs.givens import givens
from tests.docs.pages import PAGES, Block, blocks
from tests.docs.reader import call_of, follow

WITH_EXAMPLES = [
    name
    for name, page in PAGES.items()
    if name != "extending" and any(block.commands or block.language == "python" for block in blocks(page))
]


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_a_pages_examples_work_in_order(page, scratch, request):
    follow(blocks(PAGES[page]), givens(page, lambda: request.getfixturevalue("phone_folder")))


def test_the_configs_and_policies_that_pages_show_are_accepted(scratch):
    file, checked = scratch / "shown.yaml", 0
    for block in (block for page in PAGES.values() for block in blocks(page) if block.language == "yaml"):
        file.write_text(block.text)
        shown = read_yaml(file)
        if "kind" in shown:
            checked += bool(parse_policy(str(file)))
        elif "rig" in shown or "protocol" in shown:
            checked += bool(overrides.resolve(config_file=file))
    assert checked >= 10


@pytest.mark.parametrize(
    ("command", "needs", "complaint"),
    [
        ("proctor status missing", "", "missing"),
        ("proctor run study --pollicy oracle", "an arm", "pollicy"),
        ("proctor run study protocol.fractoin=0.1", "an arm", "fractoin"),
        ("proctor cityarena run --task-idea 1", "Unity", "task-idea"),
        ("proctor run study --policy lerobot:outputs/act", "", "Hub"),
        ("make everything", "", "needs"),
        ("make everything", "a download", "everything"),
    ],
)
def test_a_broken_example_fails(command, needs, complaint, scratch):
    with pytest.raises((AssertionError, pytest.fail.Exception, proctor.ProctorError), match=complaint):
        follow([Block("sh", command, needs)], {})


class Approver:
    """In the place of the person at the page."""

    def set_up(self, trial):
        pass

    def watching(self, controls):
        return nullcontext()

    def judge(self, trial, recording):
        return Verdict(success=True, author="operator-1", author_kind="person")


@pytest.fixture
def my_lab(scratch, monkeypatch):
    """The package of docs/guides/extending.md, built and installed where this test alone looks."""
    follow([block for block in blocks(PAGES["extending"]) if block.file], {})
    install = [UV, "pip", "install", "--offline", "--python", sys.executable, "--target", "site", "./my-lab"]
    subprocess.run(install, check=True, timeout=600)
    monkeypatch.syspath_prepend(scratch / "site")
    _forget_plugins()
    yield
    _forget_plugins()


def _forget_plugins():
    registry.outside_packages.cache_clear()
    overrides._composed.cache_clear()


@pytest.mark.slow
def test_the_worked_examples_install_and_run(my_lab, scratch):
    shown = list(blocks(PAGES["extending"]))
    follow(shown, {})
    [[_, *on_the_bench]] = [words for block in shown if block.needs for words in block.commands]
    _, given = call_of(on_the_bench)
    proctor.run(
        given["study"], given["policies"], [*given["overrides"], "protocol.time_limit_s=1"], judge=Approver()
    )
    proctor.run("studies/naming")

    for study in ("pan", "bench"):
        with h5py.File(max(scratch.glob(f"studies/{study}/traces/*.h5"))) as trace:
            assert trace["joints/measured"][-1, 0] > 0
    results = csv.DictReader(
        proctor.report("studies/naming").index.with_name("results.csv").read_text().splitlines()
    )
    right = {(row["policy"], row["trial"]) for row in results if row["success"] == "1"}
    assert right == {("town", "town"), ("campus", "campus")}
