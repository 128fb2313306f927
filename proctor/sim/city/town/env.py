"""The town as a navigation environment."""

import cmath
import math
from dataclasses import replace

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavObservation, Pose2D
from proctor.sim.city.actions import FRONT, MAP, KeyPress, Move
from proctor.sim.city.town.maps import live_map
from proctor.sim.city.town.streets import Town
from proctor.sim.city.town.views import street_view
from proctor.sim.city.town.walking import StreetPose, after

FRAME_PX = (640, 360)


class TownEnv:
    """A `NavEnv` for one episode in the embedded town."""

    _observation: NavObservation

    def __init__(
        self, town: Town, start_index: int, frame_px: tuple[int, int] | None, *, show_map: bool = True
    ) -> None:
        """If `frame_px` is None, nothing is rendered. That suits an agent that uses no pictures."""
        if not 0 <= start_index < len(town.segments):
            raise ProctorError(
                f"The town has no start index {start_index}: its last is {len(town.segments) - 1}. "
                "Run the town's own tasks in it."
            )
        self._town, self._frame_px, self._show_map = town, frame_px, show_map
        self.pose = self._start = StreetPose(town.segments[start_index])

    @property
    def segment_path(self) -> str:
        """The current segment's name. It includes the town's, so any runner's results show their origin."""
        return f"{self._town.name}/{self.pose.segment.name}"

    def reset(self) -> NavObservation:
        self.pose = self._start
        self._observation = self._look()
        return self._observation

    def step(self, move: Move) -> NavObservation:
        if not isinstance(move, KeyPress):
            return self._observation
        before, self.pose = self.pose, after(self._town, self.pose, move)
        if self.pose != before:
            self._observation = self._look()
        return replace(self._observation, actions=_in_words(move, before, self.pose))

    def _look(self) -> NavObservation:
        """The current observation. As in Unity, the pictures are PNG files. The heading is the camera's."""
        pose, pictures = self.pose, {}
        if self._frame_px:
            pictures[FRONT] = Picture.of(street_view(self._town, pose, self._frame_px), "png")
        if self._frame_px and self._show_map:
            pictures[MAP] = Picture.of(live_map(self._town, pose.place, pose.segment.direction), "png")
        heading_deg = (math.degrees(cmath.phase(pose.segment.direction)) + pose.yaw_deg) % 360
        return NavObservation(
            Pose2D(x_m=pose.place.real, y_m=pose.place.imag, heading_deg=heading_deg), pictures
        )


def _in_words(press: KeyPress, before: StreetPose, now: StreetPose) -> tuple[str, ...]:
    """What a key press really did."""
    match press.action:
        case "W":
            walked_m = abs(now.along_m - before.along_m)
            return (f"walked {walked_m:.1f} m" if walked_m else "could not walk on at the junction",)
        case "A" | "D":
            turn_deg = abs(math.remainder(now.yaw_deg - before.yaw_deg, 360))
            return (f"turned {turn_deg:.0f}° {'left' if press.action == 'A' else 'right'}",)
        case "Q" | "E":
            tilt_deg = abs(now.pitch_deg - before.pitch_deg)
            return (f"looked {tilt_deg:.0f}° {'up' if press.action == 'Q' else 'down'}",)
        case "S":
            return ("looked along the street",)
        case "LEFT" | "UP" | "RIGHT":
            return ("took no street, as it faced no junction" if now == before else "took a new street",)
        case "ANSWER":
            return ()
