"""From a policy's chunks to one requested target per tick of the rig."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import ArmPolicy, Joints, Observation, RigSpec
from proctor.core.errors import ProctorError
from proctor.policies.config import ArmPolicyConfig


class Playback:
    """Lasts one attempt, so no queued action or filter state can reach the next."""

    def __init__(self, policy: ArmPolicy, config: ArmPolicyConfig, rig: RigSpec) -> None:
        self._policy = policy
        self._cameras = config.camera_names(rig)
        self._ticks_per_action = rig.fps / (config.fps or rig.fps)
        self._joint_count = len(rig.joints)
        self._weights = None
        if smoothing := config.smoothing:
            weights = [1 if name in smoothing.skip else smoothing.weight for name in rig.joint_names]
            self._weights = np.array(weights, np.float32)
        self._queue: deque[Joints] = deque()
        self._held: Joints | None = None
        self._ticks = 0
        self._actions = 0
        self._ended = False
        self.chunks: list[tuple[int, NDArray[np.float32]]] = []
        """Each chunk as the policy gave it, with the tick at which it was asked."""

    @property
    def finished(self) -> bool:
        """The policy's last chunk has been played."""
        return self._ended and not self._queue

    @property
    def cameras_needed(self) -> tuple[str, ...]:
        """For the next tick: none while a chunk is playing."""
        return () if self._queue or self._ended else tuple(self._cameras)

    def next(self, observation: Observation, last_sent: Joints) -> Joints:
        target = last_sent if self._held is None else self._held
        if not self._queue and not self._ended:
            self._queue.extend(self._resampled(self._ask(observation), target))
        if self._queue:
            target = self._held = self._queue.popleft()
        self._ticks += 1
        return target if self._weights is None else self._weights * target + (1 - self._weights) * last_sent

    def _ask(self, observation: Observation) -> NDArray[np.float32]:
        frames = {theirs: observation.frames[ours] for ours, theirs in self._cameras.items()}
        chunk = self._policy.act(replace(observation, joints=observation.joints.copy(), frames=frames))
        targets = np.array(chunk.targets, np.float32)
        if targets.ndim != 2 or not len(targets) or targets.shape[1] != self._joint_count:
            raise ProctorError(
                f"A policy returned actions of shape {targets.shape}, not (steps, {self._joint_count}). "
                "Check that it was trained for this rig."
            )
        self._ended = chunk.last
        self.chunks.append((self._ticks, targets))
        return targets

    def _resampled(self, targets: NDArray[np.float32], previous: Joints) -> NDArray[np.float32]:
        """Each action is reached, along a straight line, at the end of its own period."""
        if self._ticks_per_action == 1:
            return targets
        first, self._actions = self._actions, self._actions + len(targets)
        # Counting from the attempt's start keeps an uneven ratio, such as 30:20, from drifting.
        ticks = np.arange(self._ticks, math.floor(self._actions * self._ticks_per_action + 1e-9)) + 1
        action_ticks = [self._ticks, *(np.arange(first + 1, self._actions + 1) * self._ticks_per_action)]
        paths = np.vstack([previous, targets]).T
        return np.array([np.interp(ticks, action_ticks, path) for path in paths], np.float32).T
