"""Follows a page's examples in the working folder, as its reader would."""

import inspect
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import proctor
from proctor.cli import app
from proctor.engine.overrides import resolve
from proctor.engine.policy_specs import parse_policy
from proctor.study.folder import Study
from proctor.training.recipe import resolve_recipe
from tests.cli.small import SMALL_CAMERAS
from tests.docs.pages import ROOT

# Appended to the command that plans a study. Sim. is left out because its model is a download.
_SMALL_PLANS = {
    "spa_bench": ["protocol.fraction=0.01", "protocol.time_limit_s=0.5", *SMALL_CAMERAS],
    "campus_nav": [
        "protocol.cases.count=2",
        "protocol.cases.matched=1",
        "protocol.refining.similarity_model=null",
    ],
    "campus_qa": ["protocol.questions=1", "protocol.templates=[marker_distance,which_way]"],
    "cityarena": ["protocol.town.tasks_per_family=1"],
}
_SMALL_COLLECTION = ["protocol.tasks=[relative_size]", "protocol.fraction=0.01", *SMALL_CAMERAS]
_FEW = ["--limit", "2"]
# The dataset that the page is given is too small to support every withheld cell.
_EXIT_CODES = {("dataset", "audit"): 1}
_IMPLIED = {"doctor": ["rig=so101"], "ros_node": ["rig=ros2"], "run_cityarena": ["protocol=cityarena"]}


class _Called(BaseException):
    """In place of a public function's work."""


def call_of(arguments):
    """The public function that a command would call, and what it would give it. Nothing is run."""

    def stand_in(name):
        def called(*given, **named):
            raise _Called(name, given, named)

        return called

    with pytest.MonkeyPatch.context() as patch, pytest.raises(_Called) as caught:  # noqa: PT012
        for name in filter(str.islower, proctor.__all__):
            patch.setitem(vars(proctor), name, stand_in(name))
        pytest.fail(CliRunner().invoke(app, arguments, catch_exceptions=False).output)
    name, given, named = caught.value.args
    return name, inspect.signature(getattr(proctor, name)).bind(*given, **named).arguments


def check(words):
    """For a command that cannot run here: its flags must exist, and its overrides and policies resolve."""
    while re.fullmatch(r"[A-Z_]+=.*", words[0]):
        words = words[1:]
    match words:
        case ["proctor", *arguments]:
            name, given = call_of(arguments)
            _settings(name, given)
            _policies(given)
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text(), target
        case ["python", "-m", module] if module.startswith("benchmarks."):
            assert (ROOT / f"{module.replace('.', '/')}.py").is_file(), module
        case ["ros2", "launch", file, *_]:
            assert (ROOT / file).is_file(), file


def run(words):
    assert words[0] == "proctor", f"Only proctor is run. Put <!-- needs: WHY --> above {words}."
    arguments = [str(path) for word in words[1:] for path in (Path().glob(word) if "*" in word else [word])]
    name, given = call_of(arguments)
    _refuse_what_is_elsewhere(given)
    if name in ("plan", "run") and not Study.exists(given["study"]):
        arguments += _SMALL_PLANS.get(_settings(name, given).protocol.name, [])
    if name == "collect" and _settings(name, given).protocol.name == "spa_bench":
        arguments += _SMALL_COLLECTION
    if name in ("run", "collect"):
        arguments += _FEW
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == _EXIT_CODES.get(tuple(arguments[:2]), 0), f"{words}\n{done.output}"


def follow(blocks, givens):
    """Python blocks share their names, as a notebook's cells do."""
    notebook = {"__name__": "__main__"}
    for block in blocks:
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text)
        elif block.language == "python" and not block.needs:
            _provide(givens, block.text)
            exec(block.text, notebook)
        for words in block.commands:
            if block.needs:
                check(words)
            else:
                _provide(givens, " ".join(words))
                run(words)


def _provide(givens, example):
    for name in [name for name in givens if re.search(rf"(?<![\w-]){re.escape(name)}\b", example)]:
        givens.pop(name)(Path(name))


def _settings(name, given):
    overrides = [*_IMPLIED.get(name, ()), *given.get("overrides", ())]
    config = given.get("config")
    # A lab's file is read if this page has shown it.
    return (resolve_recipe if name == "train" else resolve)(
        overrides, config if config and config.exists() else None
    )


def _policies(given):
    specs = [
        *given.get("policies", ()),
        *([given["policy"]] if "dataset" in given and given.get("policy") else ()),
    ]
    return [parse_policy(spec) for spec in specs if _file_is_here(spec)]


def _file_is_here(spec):
    """A policy's file is read if this page has shown it."""
    file = re.search(r"([^=:]+\.(?:yaml|py))(:\w+)?$", spec)
    return not file or Path(file[1]).exists()


def _refuse_what_is_elsewhere(given):
    """Ray, ZeroMQ and Zenoh would slip past the guard on Python's sockets."""
    assert not given.get("ray"), "It needs a cluster."
    for policy in _policies(given):
        assert not policy.is_served, "It needs a server."
        assert Path(policy.settings.get("path", ".")).exists(), "It would be taken for a name on the Hub."
