"""The guard limits each step, so it limits speed only if steps come no faster than the rig's rate."""

from proctor.core.clock import NS_PER_S

_HEADROOM = 1.05
"""So that a sender at the rig's own rate, once delayed, catches up instead of waiting ever after."""


class Pacer:
    """Two steps may come together, as a jittery network delivers them."""

    def __init__(self, fps: int) -> None:
        self._period_ns = round(NS_PER_S / fps / _HEADROOM)
        self.due_ns = 0

    def admit(self, now_ns: int) -> bool:
        if now_ns < self.due_ns:
            return False
        self.due_ns = max(self.due_ns + self._period_ns, now_ns)
        return True
