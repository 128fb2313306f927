"""Kills and signals on the real protocols, whose results must be those of a run that met none."""

import shutil
import signal
import time
from dataclasses import replace
from functools import partial
from random import Random

from proctor.core.utils.signals import EXIT_CODE
from tests.promises import killing
from tests.promises.kinds import KINDS

FILMED = {"pick_place": "protocol.trials=6", "collecting": "protocol.demonstrations=6"}
PLANS = FILMED | {"campus_nav": "protocol.cases.count=6", "cityarena": "protocol.ids=[]"}
"""What makes each plan longer."""
_MEAN_DELAY_S = 0.02


def _resume(kind, root, workers, show):
    kind.resume(root, workers=workers, on_progress=show)


def _strike(number, delay_s, pid):
    time.sleep(delay_s)
    killing.send(pid, number)


def strike_and_compare(name, folder, seed, signals, tally, check_dataset):
    """Send each signal to a run of its own, while work remains. Each new state of a dataset is checked."""
    kind, random = KINDS[name], Random(seed)
    kind = replace(kind, overrides=(*kind.overrides, PLANS[name]))
    root = folder / "struck"
    kind.begin(root, limit=0)
    unbroken = shutil.copytree(root, folder / "unbroken")
    steps = killing.run(partial(_resume, kind, unbroken, 1)).steps
    expected, saved, checked = kind.saved(unbroken), {}, None
    for number in signals:
        if len(saved) + 2 >= len(expected):
            break
        # Workers would give the episodes other numbers after a kill.
        workers = 1 if name in FILMED else random.choice([1, 2])
        step = random.randint(1, steps * 3 // (2 * len(expected)))
        strike = partial(_strike, number, random.expovariate(1 / _MEAN_DELAY_S))
        run = killing.run(partial(_resume, kind, root, workers), step, strike)
        assert (run.code in (0, -number, EXIT_CODE), run.error, run.notices) == (True, "", []), run
        tally["kill"] += run.code == -signal.SIGKILL
        tally["kill with workers"] += run.code == -signal.SIGKILL and bool(run.workers)
        tally["signal"] += run.code == EXIT_CODE
        before, saved = saved, kind.saved(root)
        assert len(saved) >= len(before) + run.reported
        assert before.items() <= saved.items() <= expected.items()
        if name in FILMED and saved and checked != (checked := _visible_files(kind.episodes(root))):
            check_dataset(kind.episodes(root), saved)
    killing.run(partial(_resume, kind, root, 1))
    assert kind.saved(root) == expected
    assert not list(root.glob(".staging/*"))
    if name in FILMED:
        assert check_dataset(kind.episodes(root), expected) == len(expected)
    tally["finished"] += 1


def _visible_files(dataset):
    return {path: path.stat().st_mtime_ns for path in dataset.glob("[!.]*/**/*") if path.is_file()}


def check_with_stock(open_dataset, root, saved):
    """Only the newest video is decoded, since the bytes of all are compared. Returns LeRobot's episodes."""
    dataset = open_dataset(root)
    episodes = sorted(saved.values(), key=lambda content: content["episode"])
    states = [state for content in episodes for state in content["rows"]["observation.state"]]
    assert dataset.hf_dataset.with_format("numpy")[: len(states)]["observation.state"].tolist() == states
    last = dataset[len(states) - 1]
    assert last["episode_index"] == len(saved) - 1
    assert last["observation.images.middle"].std() > 0.02
    return dataset.num_episodes
