"""Proctor's nodes as real processes, on loopback and in a domain of their own. Run it in .venv-ros.

with emulated_graph(folder, width=640, height=480) as graph:
    proctor.run(study, policies, graph.overrides, judge=operator)
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import filelock

from proctor.engine.overrides import resolve
from tests.emulators.so101 import HOME, EmulatedArm
from tests.robot.cameras.sources import lab_cameras
from tests.waiting import PATIENCE_S, until

# Higher ids would use ports that Linux hands out to other programs.
_DOMAINS = itertools.cycle(range(40, 100))


def rig_settings(*overrides):
    return resolve(["rig=ros2", *overrides]).rig.settings


@contextmanager
def own_domain():
    """For this process and its children. The lock keeps another run of the tests out of it."""
    for domain in _DOMAINS:
        lock = filelock.FileLock(
            Path(tempfile.gettempdir()) / f"proctor-ros-domain-{domain}.lock", mode=0o666
        )
        with suppress(filelock.Timeout, PermissionError):
            lock.acquire(blocking=False)
            break
    with tempfile.TemporaryDirectory() as logs:
        loopback = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
        try:
            with patch.dict(os.environ, loopback, ROS_DOMAIN_ID=str(domain), ROS_LOG_DIR=logs):
                yield
        finally:
            lock.release()


class Node:
    def __init__(self, folder, *arguments, module=("proctor", "ros")):
        self._command, self._folder = [sys.executable, "-m", *module, *map(str, arguments)], folder
        self.start()

    def start(self):
        descriptor, self._log = tempfile.mkstemp(".log", "node-", self._folder)
        with os.fdopen(descriptor, "w") as log:
            self.process = subprocess.Popen(
                self._command, cwd=Path(__file__).parents[3], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    @property
    def log(self):
        return Path(self._log).read_text()

    def says(self, text):
        until(lambda: self.process.poll() is not None or text in self.log)
        assert text in self.log, self.log
        return self

    def ready(self):
        return self.says("ublishing /")

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # Politely first, since a killed node leaves its shared memory behind.
        try:
            self.end()
        finally:
            self.process.kill()
            self.process.wait()


class EmulatedGraph:
    """`servos`, the `arm` node, `cameras` by name, the wrist's `video`, and the `overrides` for a study."""


@contextmanager
def emulated_graph(folder, *, width=64, height=48, frames=30, scene=None, pose=HOME, overrides=()):
    """The arm node on emulated servos, and a node for each of `lab_cameras`. The wrist's stamps are early."""
    graph = EmulatedGraph()
    with own_domain(), ExitStack() as stack:
        graph.servos = stack.enter_context(EmulatedArm(folder / "servos", scene=scene, pose=pose))
        cameras = lab_cameras(folder / "cameras", width, height, frames=frames)
        graph.video = cameras.video
        graph.overrides = [
            "rig=ros2",
            "rig.spec.simulated=true",
            *cameras.overrides,
            *graph.servos.overrides,
            *overrides,
        ]
        graph.arm = stack.enter_context(Node(folder, "arm", *graph.overrides))
        graph.cameras = {
            name: stack.enter_context(Node(folder, "camera", name, *graph.overrides, module=(module, "ros")))
            for name, module in {"wrist": "tests.robot.ros.early_stamps", "middle": "proctor"}.items()
        }
        for node in (graph.arm, *graph.cameras.values()):
            node.ready()
        yield graph
