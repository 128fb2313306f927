"""How soon the labelling page opens on 2,892 episodes, beside on 10: `python -m benchmarks.labelling`.

The plan is Spa-Bench's. Every episode is a failure that one other rater has labelled, and is 60 s from two
640x480 cameras. To save the disk, all are links to one recording.
The page has opened once both videos show a frame.
"""

import shutil
import statistics
import tempfile
import time
from itertools import islice, product
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import proctor
from proctor.core.arm import Frame, Observation, Step
from proctor.datasets import layout
from proctor.datasets.recorder import Recorder
from proctor.study.folder import Study
from proctor.study.labels import Label
from proctor.study.records import PolicyEntry, Recording, Verdict
from tests.console.programs import serving
from tests.datasets.recordings import stage
from tests.shipped import twin_spec

EPISODES, FEW, FRAMES, REPEATS, TARGET_S = 2892, 10, 1800, 5, 1.0
POLICIES = ("first", "second", "third", "fourth")
SHOWN = """previous => document.querySelector(".rollout")?.dataset.rollout !== previous
  && [...document.querySelectorAll("video")].filter((video) => video.readyState >= 2).length === 2
  && performance.now()"""


def record_one(folder: Path) -> Path:
    spec, texture = twin_spec(), np.random.default_rng(0).integers(0, 256, (30, 80, 3), np.uint8)
    scenery = texture.repeat(16, axis=0).repeat(16, axis=1)

    def step(tick: int) -> Step:
        joints = (40 * np.sin(tick / 90 + np.arange(6))).astype(np.float32)
        frames = dict.fromkeys(spec.cameras, Frame(scenery[:, tick % 640 :][:, :640], tick))
        return Step(tick, Observation(joints, tick, frames), joints, joints)

    Recorder(folder / "one", spec).commit(stage(folder, 0, spec, map(step, range(FRAMES))))
    return folder / "one"


def build(root: Path, one: Path, episodes: int) -> None:
    proctor.plan(root)
    study, cameras = Study.open(root), twin_spec().cameras
    slots = list(islice(product(study.snapshot().trials, POLICIES), episodes))
    with study.writing() as store, store.transaction():
        for name in POLICIES:
            store.add_policy(PolicyEntry(name=name, kind="oracle"))
        for episode, (trial, policy) in enumerate(slots):
            links = {layout.data_path(episode): layout.data_path(0), layout.INFO: layout.INFO}
            links |= {layout.video_path(episode, name): layout.video_path(0, name) for name in cameras}
            for link, original in links.items():
                if not (path := root / "episodes" / link).exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.hardlink_to(one / original)
            videos = {name: f"episodes/{layout.video_path(episode, name)}" for name in cameras}
            attempt = store.start_attempt(policy, trial.id)
            store.add(attempt, Recording(duration_s=60, frames=FRAMES, episode_index=episode, videos=videos))
            store.add(attempt, Verdict(success=False, author="twin", author_kind="simulator"))
            store.add(
                attempt, Label(failure_mode="grasp", author="rater-a", author_kind="person", role="rating")
            )


def measure(browser: Browser, root: Path) -> dict[str, float]:
    """Each opening is in a new browser profile, with nothing cached."""
    opens_s, labels_s, started_s = [], [], time.perf_counter()
    with serving(root.parent, "label", root.name) as program:
        start_s = time.perf_counter() - started_s
        for _ in range(REPEATS):
            page = browser.new_page()
            page.add_init_script("sessionStorage.rater = 'rater-b'")
            page.goto(program.url, wait_until="commit")
            opens_s.append(page.wait_for_function(SHOWN, arg="").json_value() / 1000)
            handle, pressed_ms = page.evaluate(
                "[document.querySelector('.rollout').dataset.rollout, performance.now()]"
            )
            page.keyboard.press("5")
            labels_s.append((page.wait_for_function(SHOWN, arg=handle).json_value() - pressed_ms) / 1000)
            page.close()
    return {
        "The command prints its address": start_s,
        f"The page opens, the first time (target {TARGET_S:g} s)": opens_s[0],
        f"The page opens, median (target {TARGET_S:g} s)": statistics.median(opens_s),
        "From a mode's key to the next rollout, median": statistics.median(labels_s),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        one = record_one(folder)
        for episodes in (FEW, EPISODES):
            build(folder / str(episodes), one, episodes)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        few, many = (measure(browser, folder / str(episodes)) for episodes in (FEW, EPISODES))
    for title, time_s in many.items():
        print(
            f"{title}: {time_s:.2f} s on {EPISODES:,} episodes, {time_s / few[title]:.1f} times that on {FEW}"
        )


if __name__ == "__main__":
    main()
