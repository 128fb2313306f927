"""Judges an attempt in the twin from the simulator's true state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.arm.motion import home_offsets
from proctor.arm.tabletop.failure_modes import FailureDiagnosis, FailureEvent
from proctor.arm.tabletop.goals import Criteria, Setup, StayStill
from proctor.arm.tabletop.history import GraspHistory
from proctor.arm.tabletop.item_poses import shortfall
from proctor.core.arm import Observation, RigSpec
from proctor.core.clock import NS_PER_S
from proctor.sim.tabletop.rig import GroundTruth, TwinRig
from proctor.study.records import Verdict


class JointMonitor:
    """Tracks whether the arm has moved, has settled and is home, from one attempt's measured joints."""

    def __init__(self, spec: RigSpec, criteria: Criteria) -> None:
        self._spec, self._criteria = spec, criteria
        self._latest = self._rest = spec.home
        self._now_ns = self._rest_since_ns = 0
        self._started = False
        self.moved = False
        """Whether any joint, the gripper included, has ever left its starting position."""

    def watch(self, observation: Observation) -> None:
        self._latest, self._now_ns = observation.joints, observation.captured_ns
        if not self._started or np.abs(self._latest - self._rest).max() >= self._criteria.still_tolerance:
            self._rest, self._rest_since_ns = self._latest, self._now_ns
            self.moved, self._started = self._started, True

    @property
    def home(self) -> bool:
        return bool(home_offsets(self._latest, self._spec).max() <= self._criteria.home_tolerance)

    @property
    def settled(self) -> bool:
        """Whether the arm has been still for `settle_s`."""
        return self._now_ns - self._rest_since_ns >= self._criteria.settle_s * NS_PER_S


class TwinSuccessDetector:
    """The `SuccessDetector` of a tabletop trial in the twin. It also names the failure mode."""

    def __init__(
        self, twin: TwinRig, setup: Setup, criteria: Criteria, mode_ids: Mapping[str, str] | None = None
    ) -> None:
        """`mode_ids` gives the study's id for each failure mode that it calls by another."""
        self._mode_ids = mode_ids or {}
        self._twin, self._setup, self._criteria = twin, setup, criteria
        self._arm = JointMonitor(twin.spec, criteria)
        self._ticks: list[tuple[Observation, GroundTruth]] = []
        # An attempt that is stopped before its first tick still gets a verdict.
        self._before = twin.observe(()), twin.truth()

    def watch(self, observation: Observation) -> bool:
        """Whether the attempt can end now.

        An arm that has not yet moved or succeeded gets its whole time limit.
        """
        self._ticks.append((replace(observation, frames={}), self._twin.truth()))
        arm = self._arm
        arm.watch(observation)
        if not (arm.moved and arm.settled and arm.home):
            return False
        return isinstance(self._setup.goal, StayStill) or self._succeeded()

    def verdict(self) -> Verdict:
        if self._succeeded():
            return Verdict(success=True, author="twin", author_kind="simulator")
        diagnosis = FailureDiagnosis(
            self._setup, self._criteria, self._history(), self._arm.moved, self._arm.home
        )
        events = diagnosis.events() or [FailureEvent(0, "other", "The goal was not met.")]
        decisive, *others = (e._replace(mode=self._mode_ids.get(e.mode, e.mode)) for e in events)
        return Verdict(
            success=False,
            author="twin",
            author_kind="simulator",
            failure_mode=decisive.mode,
            flags=tuple(dict.fromkeys(event.mode for event in others if event.mode != decisive.mode)),
            note=" ".join(dict.fromkeys(event.note for event in (decisive, *others))),
        )

    def trace(self) -> Mapping[str, NDArray[Any]]:
        """A row per tick. Items are in the order of the scene's placements."""
        history = self._history()
        return {
            "time_s": history.time_s,
            "item_poses": history.poses.astype("float32"),
            "grip_m": history.grip_m.astype("float32"),
            "touched": history.touched,
            "held": history.held,
        }

    def _history(self) -> GraspHistory:
        return GraspHistory(self._setup.scene, self._ticks or [self._before], self._criteria.symptoms)

    def _succeeded(self) -> bool:
        if isinstance(self._setup.goal, StayStill):
            return not self._arm.moved
        _, truth = self._ticks[-1] if self._ticks else self._before
        return (
            self._arm.home and not truth.touched and not shortfall(self._setup, truth.poses, self._criteria)
        )
