"""The log of decisions: what stands, and which episode it belongs to."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.datasets.decisions import LOG, DecisionLog, Decisions, decide, episode_digests, read_decisions
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.source import Dataset
from tests.datasets.recordings import contents
from tests.datasets.tools.makers import record


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(tmp_path_factory.mktemp("decisions"))


@pytest.fixture
def dataset(original, tmp_path):
    return Dataset.open(shutil.copytree(original, tmp_path / "demos"))


def test_any_run_of_decisions_and_undos_leaves_what_replaying_the_rest_would(dataset):
    rng, log, digests = np.random.default_rng(0), DecisionLog(dataset), episode_digests(dataset)
    made, before, written = [log.add("keep", 0, digests[0], "review")], fingerprint(dataset.root), b""
    for step in range(60):
        action, episode = str(rng.choice(["keep", "drop", "prompt", "undo"])), int(rng.integers(4))
        if action != "undo":
            made.append(
                log.add(action, episode, digests[episode], "review", f"p\n{step}" * (action == "prompt"))
            )
        elif made:
            log.undo(made.pop())
        last = {each.episode: each.action for each in made}
        dropped = {episode for episode, action in last.items() if action == "drop"}
        prompts = {each.episode: each.prompt for each in made if each.prompt and each.episode not in dropped}
        assert Decisions.of(log.read(), digests) == Decisions(last.keys() - dropped, dropped, prompts)
        assert log.path.read_bytes().startswith(written)
        written = log.path.read_bytes()
    assert read_decisions(dataset) == Decisions.of(log.read(), digests)
    assert fingerprint(dataset.root) == before


def test_a_decision_follows_a_renumbered_episode_and_never_passes_to_another(dataset, original, tmp_path):
    decide(dataset, 1, "drop", "review")
    decide(dataset, 2, "prompt", "review", prompt="Lift it")
    decide(dataset, 3, "drop", "collect", reason="withdrawn")
    renumbered = proctor.merge_datasets([original], tmp_path / "renumbered", drop=[1]).path
    shutil.copy(dataset.root / LOG, renumbered / LOG)

    found = read_decisions(Dataset.open(renumbered))
    assert (found.dropped, found.prompts, found.lost) == ({2}, {1: "Lift it"}, {1})
    assert "Not applied: 1 decision" in found.notes("it")[-1]


def test_a_damaged_episode_can_be_dropped(dataset):
    (dataset.root / "data/chunk-000/file-001.parquet").write_bytes(b"")
    decide(dataset, 1, "drop", "review")
    assert read_decisions(dataset).dropped == {1}
    with pytest.raises(ProctorError, match="no episode 4"):
        decide(dataset, 4, "drop", "review")


def test_a_hub_datasets_cache_is_left_alone_and_its_own_decisions_still_stand(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    decide(dataset, 0, "drop", "review")
    cached = contents(dataset.root)
    decide(Dataset.open(dataset.root, "lab/demos"), 2, "drop", "review")

    assert contents(dataset.root) == cached
    assert read_decisions(Dataset.open(dataset.root, "lab/demos@v2")).dropped == {0, 2}
    assert read_decisions(Dataset.open(dataset.root, "lab/other")).dropped == {0}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text + b'{"format_version":1,"id":"cut sh',
        lambda text: text + b"\0" * 50,
        lambda text: text.rstrip(),
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n",
        lambda text: b"\xef\xbb\xbf" + text.rstrip(),
    ],
)
def test_neither_a_power_cut_nor_an_editor_loses_a_saved_decision(dataset, resave):
    decide(dataset, 0, "drop", "review")
    (dataset.root / LOG).write_bytes(resave((dataset.root / LOG).read_bytes()))
    assert read_decisions(dataset).dropped == {0}
    decide(dataset, 1, "drop", "review")
    assert read_decisions(dataset).dropped == {0, 1}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"action": "dorp"}, "Line 2 of .* is damaged"), ({"format_version": 2}, "Upgrade Proctor")],
)
@pytest.mark.parametrize("line_end", ["\n", ""])
def test_a_line_that_cannot_be_understood_is_never_passed_over(dataset, change, message, line_end):
    line = decide(dataset, 0, "drop", "review").model_dump() | change
    with (dataset.root / LOG).open("a") as file:
        file.write(json.dumps(line) + line_end)
    with pytest.raises(ProctorError, match=message):
        read_decisions(dataset)


def test_several_writers_lose_nothing(dataset):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda n: DecisionLog(dataset).add("keep", n, "digest", "review"), range(40)))
    assert sorted(DecisionLog(dataset).read(), key=lambda decision: decision.episode) == made
