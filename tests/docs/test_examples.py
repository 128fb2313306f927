"""Every example in the README and the manual runs, or says what it needs and is parsed."""

import csv
import re
import subprocess
import sys

import h5py
import pytest

import proctor
from proctor.core import registry
from proctor.core.utils.files import read_yaml
from proctor.engine import overrides
from proctor.engine.policy_specs import parse_policy
from tests.api.own_code import Approver
from tests.cli.test_install import UV
from tests.docs.givens import givens
from tests.docs.pages import PAGES, ROOT, Block, blocks
from tests.docs.reader import call_of, follow

WITH_EXAMPLES = [
    name
    for name, page in PAGES.items()
    if name != "extending" and any(block.commands or block.language == "python" for block in blocks(page))
]


@pytest.fixture(autouse=True)
def nothing_stays_registered(monkeypatch):
    monkeypatch.setattr(registry, "_added", {})


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_a_pages_examples_work_in_order(page, scratch, request):
    follow(blocks(PAGES[page]), givens(page, lambda: request.getfixturevalue("phone_folder")))


def test_the_configs_and_policies_that_pages_show_are_accepted(scratch):
    file, checked = scratch / "shown.yaml", 0
    for block in (block for page in PAGES.values() for block in blocks(page)):
        if block.language == "python" and block.file:
            follow([block], {})  # A policy's YAML may name it.
        if block.language != "yaml":
            continue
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


@pytest.fixture
def install(scratch, monkeypatch):
    """Builds the package in a folder, and installs it where this test alone looks."""

    def install(folder):
        command = [UV, "pip", "install", "--offline", "--python", sys.executable, "--target", "site", folder]
        subprocess.run(command, check=True, timeout=600)
        monkeypatch.syspath_prepend(scratch / "site")
        _forget_plugins()

    yield install
    _forget_plugins()


def _forget_plugins():
    registry.outside_packages.cache_clear()
    registry._added.clear()
    overrides._composed.cache_clear()
    for module in [name for name in sys.modules if name.partition(".")[0] == "my_lab"]:
        del sys.modules[module]


def run_on_the_bench(shown):
    """The page's one command that needs a person."""
    [[_, *words]] = [words for block in shown if block.needs for words in block.commands]
    _, given = call_of(words)
    proctor.run(
        given["study"], given["policies"], [*given["overrides"], "protocol.time_limit_s=1"], judge=Approver()
    )


def assert_the_arms_turned_and_the_pictures_were_named(scratch):
    proctor.run("studies/naming")
    for study in ("pan", "bench"):
        with h5py.File(max(scratch.glob(f"studies/{study}/traces/*.h5"))) as trace:
            assert trace["joints/measured"][-1, 0] > 0
    results = csv.DictReader(
        proctor.report("studies/naming").index.with_name("results.csv").read_text().splitlines()
    )
    right = {(row["policy"], row["trial"]) for row in results if row["success"] == "1"}
    assert right == {("town", "town"), ("campus", "campus")}


@pytest.mark.slow
def test_the_worked_examples_install_and_run(install, scratch):
    """Those of the released manual, which must keep running unchanged."""
    shown = list(blocks(ROOT / "tests/promises/released_extending.md"))
    follow([block for block in shown if block.file], {})
    install("./my-lab")
    follow(shown, {})
    run_on_the_bench(shown)
    assert_the_arms_turned_and_the_pictures_were_named(scratch)


@pytest.mark.slow
def test_the_guide_to_extending_works_with_no_package_and_then_with_one(install, scratch, monkeypatch):
    shown = list(blocks(PAGES["extending"]))
    imports = re.findall(r"^from (proctor\S*) import", "".join(block.text for block in shown), re.MULTILINE)
    assert set(imports) == {"proctor.sdk"}
    package = [block.file for block in shown].index("pyproject.toml")

    monkeypatch.syspath_prepend(scratch)
    follow(shown[:package], {})
    assert proctor.load_study("studies/turning").results().success.sum() == 1
    assert proctor.load_study("studies/pan-yaml").trace(1)["joints/measured"][-1, 0] < -5

    follow([block for block in shown[package:] if block.file], {})
    install(".")
    follow(shown[package:], {})
    run_on_the_bench(shown)
    assert_the_arms_turned_and_the_pictures_were_named(scratch)
