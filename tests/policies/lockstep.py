"""One rollout on the emulated arm, under Proctor or under `lerobot-rollout`, with time in the test's hands.

The loop is closed, and yet it repeats exactly: the arm reaches each goal before it is read again, a picture
depends on the tick alone, and the nth reply takes `latencies[n]` ticks, however long the model really took.
"""

import sys
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from proctor.arm.operator import EarlyEnd
from proctor.arm.rollout import TimeLimits, roll_out
from proctor.core.arm import EpisodeContext, Frame
from proctor.core.clock import NS_PER_S
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.robot.arms import open_arm
from proctor.robot.direct import DirectHardware
from proctor.robot.live import LiveRig, LiveSettings
from tests.clock import ScheduledClock
from tests.emulators.so101 import EmulatedArm
from tests.robot.arms.helpers import DEGREES, RAISED
from tests.shipped import shipped
from tests.waiting import PATIENCE_S, until

FPS, SEED, INSTRUCTION = 30, 7, "Put the red ball in the bowl."
CAMERAS = {name: {"width": 64, "height": 48} for name in ("wrist", "middle")}
SPEC = DEGREES.model_validate(DEGREES.model_dump() | {"cameras": CAMERAS})
_ARRIVED = 1e-6


@dataclass
class Log:
    tick: int = -1
    commands: dict = field(default_factory=dict)
    """By tick, as LeRobot's driver was given them."""
    goals: list = field(default_factory=list)
    """What the servos held at the start of each tick."""


class _Camera:
    """Serves as LeRobot's and as Proctor's."""

    is_connected, height, width = True, 48, 64

    def __init__(self, name, log):
        self._number, self._log = list(CAMERAS).index(name), log

    def read_latest(self):
        blocks = np.random.default_rng([self._number, self._log.tick + 1]).integers(256, size=(3, 4, 3))
        return blocks.astype(np.uint8).repeat(16, axis=0).repeat(16, axis=1)

    def recent(self):
        return [Frame(self.read_latest(), time.monotonic_ns())]

    def connect(self):
        pass

    close = disconnect = connect


def _begin_tick(log, servos):
    until(lambda: abs(servos.joints() - servos.goals()).max() < _ARRIVED)
    log.tick += 1
    log.goals.append(servos.goals())


def _noting_commands(log):
    from lerobot.robots.so_follower import SOFollower

    send = SOFollower.send_action

    def noted(robot, action):
        log.commands[log.tick] = [action[name] for name in SPEC.joint_names]
        sent = send(robot, action)
        robot.bus.ping("gripper", num_retry=100)  # A write has no answer, so this shows that it has arrived.
        return sent

    return patch.object(SOFollower, "send_action", noted)


@contextmanager
def _arm():
    """It holds its pose, since LeRobot's driver would throw a limp one towards a goal of zero."""
    with TemporaryDirectory() as folder, EmulatedArm(folder, pose=RAISED, holding=True) as servos:
        yield servos


def under_proctor(handle, log, ticks, latencies):
    """Returns the ticks at which the policy was asked."""
    clock, latencies = ScheduledClock(), cycle(latencies)

    def ask(observation):
        chunk, reply = handle.ask(observation).result(PATIENCE_S), Future()
        clock.after(round(next(latencies) * NS_PER_S / FPS), lambda: reply.set_result(chunk))
        return reply

    class Lockstep(ChunkExecutor):
        def begin_tick(self, due_ns):
            _begin_tick(log, servos)
            super().begin_tick(due_ns)

    with _arm() as servos, _noting_commands(log):
        cameras = {name: _Camera(name, log) for name in CAMERAS}
        hardware = DirectHardware(open_arm(servos.settings | {"reply_timeout_s": 30}, SPEC), cameras, FPS)
        rig = LiveRig(LiveSettings(spec=SPEC, **shipped("live/safety")), hardware, clock)
        try:
            handle.reset(EpisodeContext(INSTRUCTION, SEED))
            executor = Lockstep(ask, handle.config, rig.spec, clock)
            rollout = roll_out(rig, executor, EarlyEnd(), TimeLimits(ticks / FPS, 1), None)
        finally:
            hardware.close(release=True)
    assert not rollout.ended_by, rollout.ended_by
    assert not rollout.guard_interventions, "LeRobot has no guard"
    return [tick for tick, _ in executor.chunks]


def under_lerobot(folder, log, ticks, *flags, latencies=None):
    """What `lerobot-rollout` does between parsing its flags and exiting. `latencies` are for RTC."""
    import torch
    from lerobot.rollout import build_rollout_context, create_strategy

    cameras, over = {name: _Camera(name, log) for name in CAMERAS}, threading.Event()
    with _arm() as servos, _noting_commands(log), ExitStack() as stack:
        with patch("lerobot.robots.so_follower.so_follower.make_cameras_from_configs", return_value=cameras):
            config = _parsed(folder, servos, flags)
            context = build_rollout_context(config, over)
        robot, strategy = context.hardware.robot_wrapper, create_strategy(config.strategy)
        stack.callback(strategy.teardown, context)
        worker = _HeldWorker(context.policy.inference, log, latencies, stack) if latencies else None
        observe = robot.get_observation

        def observe_in_lockstep():
            if worker and log.tick >= 0:
                worker.end_tick()
            _begin_tick(log, servos)
            if log.tick == ticks - 1:
                over.set()
            return observe()

        robot.get_observation = observe_in_lockstep
        strategy.setup(context)
        torch.manual_seed(SEED)
        strategy.run(context)
        if worker:
            worker.await_request()
        assert not context.policy.inference.failed, context.policy.inference.failure_traceback


def _parsed(folder, servos, flags):
    from lerobot.configs import parser
    from lerobot.scripts.lerobot_rollout import RolloutConfig

    def parsed(config: RolloutConfig):
        return config

    cameras = {name: {"type": "opencv", "index_or_path": 0, "fps": FPS, **CAMERAS[name]} for name in CAMERAS}
    command = [
        "lerobot-rollout",
        f"--policy.path={folder}",
        *(f"--robot.{key}={servos.settings[key]}" for key in ("type", "port", "id", "calibration_dir")),
        f"--robot.cameras={cameras}",
        "--robot.num_read_retries=100",
        f"--task={INSTRUCTION}",
        "--return_to_initial_position=false",
        *flags,
    ]
    with patch.object(sys, "argv", command):
        return parser.wrap()(parsed)()


class _HeldWorker:
    """Holds each reply of LeRobot's RTC thread back until its time has come on the test's clock."""

    def __init__(self, engine, log, latencies, stack):
        from lerobot.inference import rtc

        self._engine, self._runtime, self._log = engine, engine._runtime, log
        self._latencies, self._predict = cycle(latencies), rtc.predict_chunk
        self._now = self._due = None
        self._released = threading.Semaphore(0)
        self._runtime.clock = self._now_s
        # The thread may ask only at the end of a tick, or it would race the loop for the queue.
        should_request, self._may_ask = self._runtime.should_request, False
        self._runtime.should_request = lambda **keywords: self._may_ask and should_request(**keywords)
        stack.enter_context(patch("lerobot.rollout.robot_wrapper.time", monotonic=self._now_s))
        stack.enter_context(patch.object(rtc, "predict_chunk", self._predict_until_due))
        stack.callback(self._released.release, 100)

    def end_tick(self):
        self.await_request()
        if self._due is not None and self._due <= self._log.tick + 1:
            request, self._now, self._due = self._runtime.pending, self._due, None
            self._released.release()
            until(lambda: self._runtime.pending is not request)
            with self._runtime.lock:
                self._now = None

    def await_request(self):
        def is_idle():
            with self._runtime.lock:
                return self._runtime.pending is None and not self._runtime.should_request()

        self._may_ask = True
        until(lambda: self._due is not None or is_idle() or self._engine.failed)
        self._may_ask = False

    def _now_s(self):
        return (self._log.tick if self._now is None else self._now) / FPS

    def _predict_until_due(self, *arguments, **keywords):
        prediction = self._predict(*arguments, **keywords)
        self._due = self._log.tick + next(self._latencies)
        self._released.acquire()
        return prediction
