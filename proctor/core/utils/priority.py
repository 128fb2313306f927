"""Scheduling priorities: real time for the threads that read and command a live rig, and low for a policy.

Linux grants real-time priority to root and to users with an `rtprio` limit. Anyone else runs without it.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from weakref import WeakSet

_NICENESS = 10
_EXEMPT_THREADS: WeakSet[threading.Thread] = WeakSet()


class Priority(IntEnum):
    """The real-time priority of each kind of thread. All are below the kernel's interrupt threads, at 50."""

    BACKGROUND = 5
    CAMERA_NODE = 10
    CONTROL_LOOP = 20
    ARM_NODE = 30


def lower_priority() -> None:
    """Lower a policy's process, so that it yields to a control loop that cannot get real-time priority."""
    with real_time_priority(Priority.BACKGROUND):
        if sys.platform == "linux" and os.sched_getscheduler(0) != os.SCHED_OTHER:
            return
    # On Linux each thread has its own niceness.
    for native_id in [int(task.name) for task in Path("/proc/self/task").glob("*")] or [0]:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, native_id, _NICENESS)


def keep_starting_priority() -> None:
    """Leave this thread out of `real_time_priority`. A busy one would delay the kernel's serial work."""
    _EXEMPT_THREADS.add(threading.current_thread())


def keep_usual_priority() -> None:
    """Like `keep_starting_priority`, for a thread that inherited the control loop's priority."""
    keep_starting_priority()
    _set_priority(0, 0)


@contextmanager
def real_time_priority(priority: Priority) -> Iterator[None]:
    """The calling thread runs as soon as it wakes, ahead of a policy and a browser.

    The process's other Python threads are raised too, though less, since one that lost the processor while
    it held the GIL would keep the caller waiting.
    """
    # A user who has set a scheduling policy, with chrt for example, keeps it.
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    try:
        _set_python_threads(Priority.BACKGROUND)
        _set_priority(0, priority)
        yield
    finally:
        _set_python_threads(0)


def _set_python_threads(priority: int) -> None:
    for thread in threading.enumerate():
        if thread.native_id and thread not in _EXEMPT_THREADS:
            _set_priority(thread.native_id, priority)


def _set_priority(native_id: int, priority: int) -> None:
    """A priority of 0 is the usual scheduling. Threads that this one starts inherit it."""
    if sys.platform == "linux":
        with suppress(OSError):  # Not allowed, not supported, or the thread has ended.
            policy = os.SCHED_RR if priority else os.SCHED_OTHER
            os.sched_setscheduler(native_id, policy, os.sched_param(priority))
