"""One episode in the town."""

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavObservation, Pose2D
from proctor.sim.city.actions import FRONT, MAP, Move, Press
from proctor.sim.city.town.maps import live_map
from proctor.sim.city.town.streets import Town
from proctor.sim.city.town.views import street_view
from proctor.sim.city.town.walking import Pose, after

FRAME_PX = (640, 360)


class TownWorld:
    _sight: NavObservation

    def __init__(
        self, town: Town, start_index: int, frame_px: tuple[int, int] | None, *, show_map: bool = True
    ) -> None:
        """With no frame size nothing is drawn, for an agent that does not look."""
        if not 0 <= start_index < len(town.segments):
            raise ProctorError(
                f"The town has no start index {start_index}: its last is {len(town.segments) - 1}. "
                "Run the town's own tasks in it."
            )
        self._town, self._frame_px, self._show_map = town, frame_px, show_map
        self.pose = self._start = Pose(town.segments[start_index])

    @property
    def segment_path(self) -> str:
        """It names the town too, so that any runner's results say where they are from."""
        return f"{self._town.name}/{self.pose.segment.name}"

    def reset(self) -> NavObservation:
        self.pose = self._start
        self._sight = self._look()
        return self._sight

    def step(self, move: Move) -> NavObservation:
        if isinstance(move, Press) and (pose := after(self._town, self.pose, move)) != self.pose:
            self.pose = pose
            self._sight = self._look()
        return self._sight

    def _look(self) -> NavObservation:
        """As from Unity, the pictures are PNG files and there is no heading."""
        pose, pictures = self.pose, {}
        if self._frame_px:
            pictures[FRONT] = Picture.of(street_view(self._town, pose, self._frame_px), "png")
        if self._frame_px and self._show_map:
            pictures[MAP] = Picture.of(live_map(self._town, pose.place, pose.segment.direction), "png")
        return NavObservation(Pose2D(x_m=pose.place.real, y_m=pose.place.imag), pictures)
