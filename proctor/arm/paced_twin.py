"""The twin at the speed of the wall clock, for a person to watch or steer."""

import time
from collections.abc import Callable, Collection, Mapping
from typing import Any

from proctor.core.arm import Frame, Joints, Observation, Rig
from proctor.core.clock import Clock, WallClock
from proctor.core.errors import FaultError, StoppedError
from proctor.core.tabletop import Scene

_POLL_S = 0.05


class PacedTwin:
    """A rig with a `LiveRig`'s controls, which is never faster than the wall clock.

    A slow machine or policy gets slow motion, and so loses no frame. Time stands still between rollouts, and
    while nobody is `attending`.
    """

    at_home = True
    """It is put there by each reset, and can hurt nobody on the way."""

    def __init__(
        self, twin: Rig, attending: Callable[[], bool] = lambda: True, wall: Clock | None = None
    ) -> None:
        self._twin, self.spec, self._attending = twin, twin.spec, attending
        self._wall, self._wall_ns = wall or WallClock(), 0
        self._stopped, self._interruption = False, ""
        self.viewer: Callable[[Mapping[str, Frame]], None] | None = None
        """Is given the cameras' frames after each reset."""

    @property
    def clock(self) -> Clock:
        return self

    @property
    def stopped(self) -> bool:
        return self._stopped

    def stop(self) -> None:
        """From any thread. The next tick raises instead."""
        self._stopped = True

    def interrupt(self, reason: str) -> None:
        self._interruption = reason

    def resume(self) -> None:
        self._stopped, self._interruption = False, ""

    def check_health(self) -> str:
        """Nothing changes while its time stands still."""
        return ""

    def describe(self) -> dict[str, Any]:
        return {}

    def reset(self, scene: Scene | None) -> None:
        self._twin.reset(scene)
        if self.viewer:
            self.viewer(self.observe(self.spec.cameras).frames)

    def confirm_ready(self) -> None:
        if self._stopped:
            raise StoppedError("The arm was stopped.")
        if self._interruption:
            raise FaultError(self._interruption)

    def observe(self, cameras: Collection[str]) -> Observation:
        return self._twin.observe(cameras)

    def send(self, targets: Joints) -> None:
        self._twin.send(targets)

    def hold(self) -> None:
        """It holds whenever its time stands still."""

    def close(self) -> None:
        self._twin.close()

    def now_ns(self) -> int:
        return self._twin.clock.now_ns()

    def sleep_until(self, time_ns: int) -> None:
        """After a slow tick it goes on at the usual speed, rather than rushing to catch up."""
        while not (self._attending() or self._stopped):
            time.sleep(_POLL_S)
        self._wall_ns = max(self._wall_ns + time_ns - self.now_ns(), self._wall.now_ns())
        self._wall.sleep_until(self._wall_ns)
        self._twin.clock.sleep_until(time_ns)
        self.confirm_ready()
