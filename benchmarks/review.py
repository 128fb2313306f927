"""What `proctor review` finds, and how fast: `python -m benchmarks.review [--seed N] [--only PART]`.

Finding: the oracle records 200 demonstrations on the twin, and 20 are spoiled, four in each of five ways. The
detectors' thresholds were set on seed 0 and on real datasets, and not on the default seed.

Speed: the real command on 300 and 1,200 episodes of 17 s with two 640x480 cameras, beside `verify`. Every
episode has rows of its own, and hard links to one pair of videos, which are therefore read from memory.
"""

import argparse
import shutil
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

import proctor
from benchmarks.dataset_tools import FEW, MANY, build
from proctor.console.review.service import ReviewService
from proctor.datasets.tools.source import Dataset
from proctor.engine.config import rig_spec
from proctor.engine.overrides import resolve
from tests.browser import OFFLINE
from tests.console.programs import serving
from tests.datasets.spoiling import spoil
from tests.waiting import until

DEMONSTRATIONS, SPOILED, SHOWN = 200, 20, 30
TASK = ["protocol=pick_place", "rig=twin_small"]
PLAYING = "() => [...document.querySelectorAll('video')].filter((each) => each.readyState >= 2).length === 2"


def finding(folder: Path, seed: int) -> None:
    settings = [*TASK, f"protocol.demonstrations={DEMONSTRATIONS}", f"seed={seed}"]
    proctor.collect(folder / "demos", settings, policy="oracle")
    ways = spoil(folder / "demos", folder / "spoiled", rig_spec(resolve(TASK)), SPOILED, seed)
    service = ReviewService(Dataset.open(folder / "spoiled"))
    with service.measuring():
        until(lambda: service.ranking().complete)
    ranked = list(service.ranking().episodes.values())
    found = Counter(ways[each.index] for each in ranked[:SHOWN] if each.index in ways)
    print(f"Spoiled episodes in the first {SHOWN} (target 90%): {found.total()} of {SPOILED}, on seed {seed}")
    for way, count in Counter(ways.values()).items():
        print(f"  {way}: {found[way]} of {count}")
    flagged = Counter(each.index in ways for each in ranked if each.reasons)
    print(f"Given a reason: {flagged[True]} spoiled, and {flagged[False]} of {len(ranked) - SPOILED} others")


def timed(browser: Browser, root: Path) -> dict[str, float]:
    page, started_s = browser.new_page(), time.perf_counter()
    with serving(root.parent, "review", root.name) as program:
        address_s = time.perf_counter() - started_s
        page.goto(program.url, wait_until="commit")
        page.wait_for_function(PLAYING)
        first_s = time.perf_counter() - started_s
        page.keyboard.press("Space")  # Playing would take the ranking's processor.
        server, peak_bytes = psutil.Process(program.process.pid), 0
        with httpx.Client(trust_env=False, timeout=None) as client:
            while not client.get(f"{program.url}queue").json()["complete"]:
                peak_bytes = max(peak_bytes, server.memory_info().rss)
                time.sleep(1)
        ranked_s, cpu_s = time.perf_counter() - started_s, sum(server.cpu_times()[:2])
        page.close()
    return {
        "The command prints its address, s": address_s,
        "From the address to the first episode, s": first_s - address_s,
        "From the command to the first episode, s (target 2)": first_s,
        "All are ranked, s (target 60)": ranked_s,
        "Processor time until then, s": cpu_s,
        "Peak memory, MB": peak_bytes / 2**20,
    }


def speed(folder: Path) -> None:
    build(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        few, many = (timed(browser, folder / str(episodes)) for episodes in (FEW, MANY))
    for title, value in many.items():
        print(f"{title}: {value:.1f} on {MANY:,} episodes, {value / few[title]:.2f} times that on {FEW}")
    started_s = time.perf_counter()
    proctor.verify_dataset(folder / str(MANY))
    ratio = many["All are ranked, s (target 60)"] / (time.perf_counter() - started_s)
    print(f"Ranking takes {ratio:.2f} times as long as `verify`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=4242)
    parser.add_argument("--only", choices=["finding", "speed"])
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        if arguments.only != "speed":
            finding(Path(name), arguments.seed)
        if arguments.only != "finding":
            speed(Path(name))


if __name__ == "__main__":
    main()
