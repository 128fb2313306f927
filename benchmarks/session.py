"""The trial session on an emulated SO-101 with two 640x480 cameras, driven from a real browser.

python -m benchmarks.session [--seconds 30] [--attempts 8] [--rig so101|ros2] [--unprivileged] [PART...]

`between` times the page, from a key to the next step on the screen, in a study of 900 trials and two policies
that is nine-tenths done. The other parts time commands and count lost frames as benchmarks.real_time does:
`no_page` and `chunks` with its policy, and `single_actions` and `act` with policies that give one action at a
time. `--unprivileged` denies real-time priority to the programs that serve a page.
"""

import argparse
import ctypes
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Page, expect, sync_playwright

import proctor
from benchmarks.real_time import (
    ROOT,
    ROS_PYTHON,
    emulated_servos,
    numbered_film,
    running,
    show_study,
    study_on,
)
from proctor.study.folder import Study
from proctor.study.records import Recording, Verdict
from tests.browser import OFFLINE
from tests.console.operating import PATIENT_PAGE, at, choose_home, press, sign_in, start
from tests.console.programs import serving
from tests.emulators.so101 import HOME, EmulatedArm
from tests.policies import checkpoints
from tests.policies.remote.stand_ins import Model, Openpi
from tests.robot.live.operator import PATIENT, policy_file
from tests.shipped import twin_spec

PATIENCE_MS = 600_000
PR_CAPBSET_DROP, CAP_SYS_NICE = 24, 23
LOG_KEYS_AND_STEPS = """window.events = [];
addEventListener("keydown", () => events.push(["key", performance.now()]), { capture: true });
new MutationObserver(() => events.push([document.body.dataset.phase, performance.now()]))
  .observe(document, { subtree: true, attributeFilter: ["data-phase"] });"""


@contextmanager
def session(folder: Path, *arguments: str) -> Iterator[Page]:
    with serving(folder, "run", "study", *arguments) as program, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(LOG_KEYS_AND_STEPS)
        page.goto(program.url)
        sign_in(page)
        if at(page, "choose_home", "set_up") == "choose_home":
            choose_home(page)
        yield page


def nearly_finished_study(root: Path, policies: list[str], overrides: list[str]) -> None:
    """The store is read at every step, so it should be as full as it gets."""
    proctor.plan(root, policies, overrides)
    study = Study.open(root)
    snapshot = study.snapshot()
    with study.writing() as store:
        store.add_home(dict(zip(twin_spec().joint_names, HOME, strict=True)))
    with study.writing() as store, store.transaction():
        for trial in snapshot.trials[: len(snapshot.trials) * 9 // 10]:
            for policy in snapshot.policies:
                attempt = store.start_attempt(policy.name, trial.id)
                store.add(attempt, Recording(duration_s=60, frames=1800))
                store.add(attempt, Verdict(success=True, author="operator-1", author_kind="person"))


def between(folder: Path, servos: EmulatedArm, rig: list[str], arguments: argparse.Namespace) -> None:
    """The policies stay at home, since the way back is the arm's time and not the software's."""
    policies = [policy_file(folder, name=name, to=0) for name in ("first", "second")]
    nearly_finished_study(folder / "study", policies, rig)
    with session(folder) as page:
        for _ in range(arguments.attempts):
            start(page)
            page.locator("#elapsed").get_by_text("3", exact=True).wait_for()
            press(page, "Space", "End early")
            press(page, "s", "Success")
        at(page, "set_up")
        events = page.evaluate("events")
    waits_s: dict[str, list[float]] = {"rollout": [], "verdict": [], "set_up": []}
    pressed, checking_ms, before = None, 0.0, ""
    for event, time_ms in events:
        if event == "key":
            pressed = time_ms, before
        elif pressed and event in waits_s:  # The page sets its phase again at each update.
            (key_ms, pressed_at), pressed = pressed, None
            if event == pressed_at == "set_up":
                checking_ms = time_ms - key_ms  # A warning about the reset, which the start then adds to.
            else:
                waits_s[event].append((time_ms - key_ms + checking_ms) / 1000)
                checking_ms = 0.0
        before = event
    start_s, save_s, next_s = np.array([waits_s["rollout"], waits_s["verdict"], waits_s["set_up"][1:]])
    total_s = start_s + save_s + next_s
    print(
        f"Between attempts: median {np.median(total_s):.2f} s and at most {total_s.max():.2f} s, "
        f"{total_s.max():.0%} of the 1 s allowed (end to verdict {np.median(save_s):.2f} s, "
        f"verdict to set-up {np.median(next_s):.2f} s, start to rollout {np.median(start_s):.2f} s)"
    )


class SingleActions(Model):
    """Stands in for a GPU, which takes 10 ms and none of this computer's processors."""

    def __call__(self, instruction, joints, images):
        time.sleep(0.01)
        return np.float32([joints])


def no_page(folder: Path, servos: EmulatedArm, rig: list[str], arguments: argparse.Namespace) -> None:
    study_on(f"{rig[0]} without the page", folder, servos, arguments.seconds, rig)


def live_view(
    kind: str, folder: Path, servos: EmulatedArm, rig: list[str], arguments: argparse.Namespace
) -> None:
    if kind == "chunks":
        policy = policy_file(folder, "sweep", think_s=0.2, overlap_s=0.4)
    elif kind == "single_actions":
        policy = policy_file(folder, "openpi", address=Openpi(SingleActions()).address)
    else:
        stats = checkpoints.around(HOME, std=2)
        path = checkpoints.save_act(folder / "act", cameras=["wrist"], stats=stats, **checkpoints.ENSEMBLING)
        policy = policy_file(folder, "lerobot", path=str(path), spare_cameras=True)
    seconds = arguments.seconds
    overrides = [*rig, "protocol.fraction=0.01", f"protocol.time_limit_s={seconds}"]
    with session(folder, "--policy", policy, *overrides) as page:
        page.evaluate("""window.pictures = 0; document.addEventListener(
            "load", () => (pictures += document.body.dataset.phase === "rollout"), { capture: true })""")
        start(page)
        # Playwright's own polling would take more of the processor than the page does.
        time.sleep(seconds)
        at(page, "verdict", "held")
        rate = page.evaluate("pictures") / seconds
    title = f"{rig[0]} with the live view ({rate:.0f} pictures a second), {kind}"
    show_study(title, folder / "study", servos, seconds)


def deny_real_time_priority() -> None:
    """To the programs that this one starts from now on."""
    resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_NICE)


def main() -> None:
    with_the_page = {kind: partial(live_view, kind) for kind in ("chunks", "single_actions", "act")}
    parts = {"between": between, "no_page": no_page, **with_the_page}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--attempts", type=int, default=8)
    parser.add_argument("--rig", choices=["so101", "ros2"], default="so101")
    parser.add_argument("--unprivileged", action="store_true")
    parser.add_argument("parts", nargs="*", choices=[*parts, []])
    arguments = parser.parse_args()
    if arguments.rig == "ros2" and not find_spec("rclpy"):
        os.execv(ROS_PYTHON, [ROS_PYTHON, "-m", "benchmarks.session", *sys.argv[1:]])
    # The policies are plugins, which the command and its spawned processes must find too.
    os.environ["PYTHONPATH"] = str(ROOT / "tests" / "outside")
    sys.path.append(os.environ["PYTHONPATH"])
    expect.set_options(timeout=PATIENCE_MS)
    for name in arguments.parts or parts:
        with TemporaryDirectory() as scratch, emulated_servos(folder := Path(scratch)) as servos:
            if arguments.unprivileged:
                deny_real_time_priority()
            with running(arguments.rig, folder, servos, numbered_film(folder / "film.avi")) as rig:
                # A stall should show in the figures, and not void the attempt.
                parts[name](folder, servos, [*rig, *PATIENT, *PATIENT_PAGE], arguments)
    if len(sys.argv) == 1:
        for others in (["--rig=ros2", "no_page", *with_the_page], ["--unprivileged", "chunks"]):
            subprocess.run([sys.executable, "-m", "benchmarks.session", *others], check=True)


if __name__ == "__main__":
    main()
