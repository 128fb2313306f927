"""One subscription to a stamped topic: its QoS, its last few samples, and why it may have none."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rclpy.qos import ReliabilityPolicy

from proctor.core.clock import NS_PER_S
from proctor.core.errors import FaultError
from proctor.robot.alignment import Sample
from proctor.robot.ros.graph import STREAM_DEPTH, Graph, monotonic_of, qos
from proctor.robot.ros_topics.settings import AlignBy, Qos, RosSettings

_DISCOVERY_PERIOD_S = 0.25
_SKEW_ALLOWED_NS = 20_000_000
_LONGEST_TRUSTED_DELAY_NS = 50_000_000
"""A stream that is always later than this is aligned by arrival, or it would hold the others back."""
_DELAYS_KEPT = 60


class Stream[Value]:
    """A subscription that keeps a topic's last few samples.

    It is filled on the graph's thread, and may be read on any other.
    """

    def __init__(
        self,
        graph: Graph,
        settings: RosSettings,
        topic: str,
        *,
        kind: Any,
        read: Callable[[Any], Value],
        wanted: Qos,
        max_age_s: float,
        kept: int,
        align_by: AlignBy | None = None,
        align_setting: str = "rig.ros.align_by",
    ) -> None:
        self._node, self._kind, self._read, self._wanted = graph.node, kind, read, wanted
        self._by_stamp = (align_by or settings.ros.align_by) == "stamp"
        self.skew_cure = (
            f"If its driver stamps wrongly, as usb_cam does by up to a second, set {align_setting}=arrival. "
            "If it runs on another machine, synchronise the clocks, with chrony for example"
        )
        self._delays_ns: deque[int] = deque(maxlen=_DELAYS_KEPT)
        self._max_age_ns = round(max_age_s * NS_PER_S)
        self._samples: deque[Sample[Value]] = deque(maxlen=kept)
        self._subscription: Any = None
        self._refusal = ""
        self.topic: str = graph.node.resolve_topic_name(topic)
        self.received = self.refused = 0
        self.reliable: bool | None = None
        """Whether the subscription is reliable. None until there is one."""

    @property
    def newest(self) -> Value | None:
        return self._samples[-1].value if self._samples else None

    @property
    def delay_s(self) -> float | None:
        """The shortest recent time from a stamp to its arrival. A busy moment does not raise it."""
        delays_ns = tuple(self._delays_ns)
        return min(delays_ns) / NS_PER_S if delays_ns else None

    def samples(self) -> tuple[Sample[Value], ...]:
        """Oldest first. Raises `FaultError` unless the newest is fresh."""
        samples = tuple(self._samples)
        if not samples:
            raise FaultError(f"Nothing usable has come on {self.topic}: {self._diagnosis()}.")
        if (age_ns := time.monotonic_ns() - samples[-1].captured_ns) > self._max_age_ns:
            raise FaultError(
                f"The last of {self.topic} is {age_ns / NS_PER_S:.2f} s old, and the limit is "
                f"{self._max_age_ns / NS_PER_S:g} s: {self._diagnosis()}."
            )
        return samples

    def offered(self) -> Qos | None:
        """The weakest reliability that a publisher offers, or None if there is no publisher."""
        offers = {info.qos_profile.reliability for info in self._publishers()}
        if not offers:
            return None
        return "best_effort" if ReliabilityPolicy.BEST_EFFORT in offers else "reliable"

    def describe(self) -> dict[str, Any]:
        return {
            "topic": self.topic,
            "reliable": self.reliable,
            "received": self.received,
            "refused": self.refused,
            "delay_s": self.delay_s,
        }

    def subscribe(self) -> None:
        """Subscribe once there is a publisher to match, and again if it comes back with another QoS."""
        choice = self.offered() if self._wanted == "auto" else self._wanted
        if choice is None or self.reliable == (choice == "reliable") or self._other_type():
            return
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self.reliable = choice == "reliable"
        self._subscription = self._node.create_subscription(
            self._kind, self.topic, self._take, qos(reliable=self.reliable, depth=STREAM_DEPTH)
        )

    def _take(self, message: Any) -> None:
        try:
            stamp_ns = message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec
            arrived_ns = time.monotonic_ns()
            captured_ns = self._captured_ns(stamp_ns, arrived_ns)
            skewed = self._by_stamp and min(self._delays_ns) > _LONGEST_TRUSTED_DELAY_NS
            skew_ns = arrived_ns - captured_ns if skewed else 0
            self._samples.append(Sample(self._read(message), stamp_ns, captured_ns, skew_ns))
            self.received, self._refusal = self.received + 1, ""
        except ValueError as error:
            self.refused, self._refusal = self.refused + 1, str(error)

    def _captured_ns(self, stamp_ns: int, arrived_ns: int) -> int:
        if stamp_ns and any(stamp_ns == sample.stamp_ns for sample in self._samples):
            raise ValueError("its publisher is repeating an old stamp, so the device has frozen")
        if not self._by_stamp:
            return arrived_ns
        if not stamp_ns:
            raise ValueError("its messages have no stamp. Set rig.ros.align_by=arrival")
        age_ns = arrived_ns - monotonic_of(stamp_ns)
        if age_ns < -_SKEW_ALLOWED_NS:
            raise ValueError(f"its stamps are {-age_ns / NS_PER_S:.2f} s in the future. {self.skew_cure}")
        if age_ns > self._max_age_ns:
            raise ValueError(
                f"its messages arrive {age_ns / NS_PER_S:.2f} s after their stamps. Either the transport "
                f"lags, or the stamps are early. {self.skew_cure}"
            )
        self._delays_ns.append(age_ns)
        return arrived_ns - max(0, age_ns)

    def _diagnosis(self) -> str:
        offered = self.offered()
        if offered is None:
            cure = "Start its node, and check the topic in rig.ros and ROS_DOMAIN_ID"
            return f"nothing publishes it. {cure}{self._similar_topic()}"
        if other := self._other_type():
            return f"it carries {other}, not {self._kind.__name__}. Check its topic and `compressed`"
        if offered == "best_effort" and self._wanted == "reliable":
            return (
                "its publisher is best effort, which a reliable subscriber cannot hear. Set its qos to auto"
            )
        silent = "its node or its device has stopped"
        return self._refusal or (silent if self.reliable else f"{silent}, or best-effort QoS is losing it")

    def _similar_topic(self) -> str:
        """A hint that names similar topics.

        A RealSense D405, for one, may publish colour as image_rect_raw.
        """
        beside = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if topic.rpartition("/")[0] == self.topic.rpartition("/")[0]
            and any(name.endswith(f"/{self._kind.__name__}") for name in types)
            and self._node.count_publishers(topic)
        ]
        return f". It may be {' or '.join(beside)}" if beside else ""

    def _other_type(self) -> str | None:
        types = (info.topic_type for info in self._publishers())
        return next((name for name in types if not name.endswith(f"/{self._kind.__name__}")), None)

    def _publishers(self) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(self.topic))


def keep_subscribed(graph: Graph, streams: list[Stream[Any]]) -> None:
    def subscribe() -> None:
        for stream in streams:
            stream.subscribe()

    graph.node.create_timer(_DISCOVERY_PERIOD_S, subscribe)
