"""Real kills, at seeded moments of runs that are under way, lose nothing that was saved.

KILLS in the environment says how many.
"""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from proctor.core.seeds import stream
from proctor.core.utils.processes import SPAWN
from tests.promises import killing

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("KILLS", 60))
FILMED = {"pick_place": (0.2, "protocol.trials=12"), "collecting": (0.2, "protocol.demonstrations=12")}
PLANS = FILMED | {
    "campus_nav": (0.3, "protocol.cases.count=12"),
    "cityarena": (0.3, "protocol.ids=[]"),
}
"""Each one's share of the kills, and what makes its plan longer."""
SHARES = [0.15, 0.15, 0.4, 0.1, 0.2]
"""Of the kills: as a run mends what the last one left, in its first attempt, in that one's commit, in its
second attempt, and in that one's commit."""


@pytest.fixture(scope="module")
def nursery():
    with ProcessPoolExecutor(1, SPAWN) as pool:
        yield lambda work, *arguments: pool.submit(work, *arguments).result()


def check_with_stock(dataset, saved):
    """Only the newest video is decoded. The others have been, and their bytes are compared."""
    episodes = sorted(saved.values(), key=lambda content: content["episode"])
    states = np.concatenate([content["rows"]["observation.state"] for content in episodes])
    read = dataset.hf_dataset.with_format("numpy")[: len(states)]["observation.state"]
    assert np.array_equal(read, states)
    last = dataset[len(states) - 1]
    assert last["episode_index"] == len(saved) - 1
    assert last["observation.images.middle"].std() > 0.02


def seen_by_stock(dataset):
    files = (path for path in dataset.glob("[!.]*/**/*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files}


@pytest.mark.parametrize("name", PLANS)
def test_nothing_saved_is_lost_and_the_end_is_that_of_an_unbroken_run(name, kind, nursery, tmp_path, stock):
    share, longer = PLANS[name]
    kills_left = round(share * KILLS)
    kind = replace(kind, overrides=(*kind.overrides, longer))
    random, begun = stream("kills", name), tmp_path / "begun"
    nursery(killing.warm_up, kind, begun, name in FILMED)
    unbroken = shutil.copytree(begun, tmp_path / "unbroken")
    gaps_s = np.diff(nursery(killing.run, kind, unbroken).times_s)
    expected = kind.saved(unbroken)

    for number in count():
        root = shutil.copytree(begun, tmp_path / str(number))
        saved, judged = kind.saved(root), None
        # One attempt may be adopted and two begun before the kill, which must find work still to do.
        while kills_left and len(saved) + 3 < len(expected):
            mark = random.choice(len(SHARES), p=SHARES)
            run = nursery(killing.run, kind, root, mark, random.random() * gaps_s[mark])
            before, saved = saved, kind.saved(root)
            kills_left -= run.killed and len(saved) < len(expected)
            assert len(saved) >= len(before) + run.reported
            assert before.items() <= saved.items() <= expected.items()
            if name in FILMED and saved and judged != (judged := seen_by_stock(kind.episodes(root))):
                check_with_stock(stock(kind.episodes(root)), saved)
        nursery(killing.run, kind, root)
        assert kind.saved(root) == expected
        assert not list(root.glob(".staging/*"))
        if name in FILMED:
            check_with_stock(dataset := stock(kind.episodes(root)), expected)
            assert dataset.num_episodes == len(expected)
        if not kills_left:
            break
