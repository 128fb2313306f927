"""One ROS node in its own context, so that Proctor does not disturb its host program's rclpy."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from proctor.core.clock import NS_PER_S
from proctor.core.errors import ProctorError

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STREAM_DEPTH = 15
"""Half a second of frames, for a reader that was held up or a fragment that must be sent again."""


def qos(*, reliable: bool, depth: int) -> Any:
    reliability = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
    return QoSProfile(depth=depth, reliability=reliability)


def stamp_of(monotonic_ns: int) -> Any:
    sec, nanosec = divmod(monotonic_ns + _wall_minus_monotonic_ns(), NS_PER_S)
    return Time(sec=sec, nanosec=nanosec)


def monotonic_of(stamp_ns: int) -> int:
    return stamp_ns - _wall_minus_monotonic_ns()


def _wall_minus_monotonic_ns() -> int:
    """A thread can lose the processor between two readings, so the tightest of three tries counts."""
    tries = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(3)]
    before_ns, wall_ns, _ = min(tries, key=lambda readings: readings[2] - readings[0])
    return wall_ns - before_ns


class Graph:
    """Proctor's connection to a ROS graph: one node and its executor.

    It is also a `Clock`, which serves callbacks while it sleeps.
    """

    def __init__(self, name: str, ros_args: Sequence[str] = ()) -> None:
        self._context = rclpy.Context()
        try:
            # rclpy's handlers would shut the context down while the arm still has to park.
            rclpy.init(
                args=["proctor", *ros_args],
                context=self._context,
                signal_handler_options=SignalHandlerOptions.NO,
            )
            self.node = rclpy.create_node(name, context=self._context, start_parameter_services=False)
        except RuntimeError as error:
            self._context.try_shutdown()
            raise ProctorError(f"ROS 2 did not start: {error}. Check --ros-args and ROS_DOMAIN_ID.") from None
        self.log = self.node.get_logger()
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._closing = threading.Event()
        # Waking the executor is not enough: it returns only once it has run a callback.
        self._wake = self.node.create_guard_condition(lambda: None)
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)

    def now_ns(self) -> int:
        return time.monotonic_ns()

    def sleep_until(self, time_ns: int) -> None:
        self.serve_one(time_ns)
        while self.now_ns() < time_ns:
            self.serve_one(time_ns)

    def serve_one(self, deadline_ns: int) -> None:
        self._executor.spin_once(max(0, deadline_ns - self.now_ns()) / NS_PER_S)

    def serve_in_background(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._wake.trigger()
            self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()

    def _serve(self) -> None:
        while not self._closing.is_set():
            self._executor.spin_once()


@contextmanager
def exit_requests() -> Iterator[list[int]]:
    """Signals are noted instead of acted on, so that neither the first nor a second cuts parking short."""
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    wakeup_fd = signal.set_wakeup_fd(-1)  # The command line's deadline does not apply to a node.
    try:
        yield received
    finally:
        signal.set_wakeup_fd(wakeup_fd)
        for number, handler in handlers.items():
            signal.signal(number, handler)
