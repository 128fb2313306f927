"""The state machine of tests/promises, until 1,000 runs have been killed: `benchmarks.kills [KILLS [SEED]]`.

Only a SIGKILL that ends a run is counted. The folder of a sequence that breaks a promise is kept.
"""

import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from functools import partial
from itertools import count
from pathlib import Path
from random import Random

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_ENDPOINT": "http://127.0.0.1:9"}
sys.path.append(str(Path(__file__).parents[1] / "tests" / "outside"))

EVENTS = {"kill": 14, "signal": 3, "copy": 2, "rater": 1}
"""How often each is chosen."""
LONGEST_SEQUENCE = 30
REAL_PROTOCOL_EVERY = 6


def open_with_lerobot(root: Path) -> object:
    import datasets
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    datasets.config.HF_DATASETS_CACHE = root.parent / "cache"
    return LeRobotDataset("local/episodes", root=root)


def main(kills: int = 1000, first_seed: int = 0) -> None:
    from tests import waiting

    waiting.PATIENCE_S = 3600  # It may run at a low priority on a busy machine.
    from tests.promises import kinds, machine, unbroken

    kinds.register()
    tally: Counter[str] = Counter()
    for seed in count(first_seed):
        if tally["kill"] >= kills:
            break
        random, folder = Random(seed), Path(tempfile.mkdtemp(prefix=f"kills-{seed}-"))
        try:
            if seed % REAL_PROTOCOL_EVERY == REAL_PROTOCOL_EVERY - 1:
                name = random.choice(list(unbroken.PLANS))
                numbers = random.choices([signal.SIGKILL, signal.SIGTERM], [6, 1], k=LONGEST_SEQUENCE)
                check, before = partial(unbroken.check_with_stock, open_with_lerobot), tally["kill"]
                unbroken.strike_and_compare(name, folder, seed, numbers, tally, check)
                tally["kill on a real protocol"] += tally["kill"] - before
            else:
                name = random.choice(list(machine.SUBJECTS))
                events = random.choices(list(EVENTS), list(EVENTS.values()), k=LONGEST_SEQUENCE)
                machine.play(machine.SUBJECTS[name], folder / "lab", seed, events, tally)
            shutil.rmtree(folder)
        except Exception:
            tally["FAILED"] += 1
            print(f"Sequence {seed} ({name}) failed, in {folder}:\n{traceback.format_exc()}")
        print(f"After sequence {seed}: {tally['kill']} kills, {tally['FAILED']} failures", flush=True)
    for event, times in sorted(tally.items()):
        print(f"{times:6,} {event}")
    sys.exit(bool(tally["FAILED"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
