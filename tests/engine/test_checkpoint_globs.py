"""Folders, training runs and globs as policies."""

from pathlib import Path

import pytest

import proctor
from proctor import ProctorError
from proctor.engine.policy_specs import named_apart, policy_requests

STEPS = ["act-020000", "act-900000", "act-1000000"]


def save_run(folder, steps):
    for step in steps:
        (model := Path(folder, "checkpoints", step, "pretrained_model")).mkdir(parents=True)
        (model / "config.json").write_text("{}")
        (model.parent / "training_state").mkdir()
    Path(folder, "checkpoints/last").symlink_to(steps[-1])
    Path(folder, "checkpoints/notes.txt").touch()


def names(*specs):
    return [request.name for request in named_apart(policy_requests(specs))]


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_run("out/act", ["020000", "900000", "1000000"])


@pytest.mark.parametrize(
    "spec",
    [
        "out/act",
        Path("out/act"),
        "out/*",
        "out/act/checkpoints",
        "out/act/checkpoints/*",
        "out/act/checkpoints/*/",
        "out/act/checkpoints/*/*",
        "out/**/pretrained_model",
        "lerobot:out/act/checkpoints/*",
    ],
)
def test_a_run_or_a_glob_is_its_checkpoints_in_step_order(spec, tmp_path):
    requests = policy_requests([spec])
    assert [request.name for request in requests] == STEPS
    assert requests[0].settings["path"].startswith(str(tmp_path / "out/act/checkpoints/020000"))
    assert policy_requests(requests) == requests


def test_a_bare_checkpoint_or_hub_id_is_lerobots():
    for spec in ("out/act/checkpoints/020000", "out/act/checkpoints/last/pretrained_model", "lab/pi05_cups"):
        assert policy_requests([spec]) == policy_requests([f"lerobot:{spec}"])


def test_existing_specs_keep_their_meaning():
    save_run("oracle", ["5"])
    assert [request.kind for request in policy_requests(["oracle", "./oracle"])] == ["oracle", "lerobot"]
    assert names("lerobot:out/act") == names("lerobot:out/*") == ["act"]


def test_odd_folders_are_not_patterns_or_kinds():
    save_run("12:30 [lr=1]", ["5"])
    assert names("12:30 [lr=1]") == ["12:30 [lr=1]-5"]


def test_names_are_distinct():
    save_run("old/act", ["020000"])
    assert names("*/act") == names("old/act", "out/act") == ["old-act-020000", "out-act-020000", *STEPS[1:]]
    assert names("mine=out/act") == ["mine-020000", "mine-900000", "mine-1000000"]
    assert names("mine=*/act/checkpoints/02*") == ["mine-old-act-020000", "mine-out-act-020000"]


def test_one_file_declares_a_whole_run():
    Path("out/all.yaml").write_text("kind: lerobot\npath: act/checkpoints/*\nunits: degrees\n")
    assert [(r.name, r.settings["units"]) for r in policy_requests(["out/all.yaml"])] == [
        (name, "degrees") for name in STEPS
    ]


def test_a_mistake_is_named():
    with pytest.raises(ProctorError, match="No checkpoint matches"):
        names("out/pi*")
    with pytest.raises(ProctorError, match="put a pattern in quotes"):
        proctor.plan("study", ["out/act/checkpoints/020000"], ["out/act/checkpoints/900000"])
    with pytest.raises(ProctorError, match="names 3"):
        proctor.collect("demos", ["protocol=pick_place", "protocol.trials=1"], policy="out/act")


def test_the_doctor_checks_each_checkpoint():
    findings = proctor.doctor(["out/act"], ["rig=twin"]).findings
    assert [f.subject for f in findings if "normalisation" in f.text] == [f"policy {name}" for name in STEPS]
