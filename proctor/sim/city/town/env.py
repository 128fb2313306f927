"""The town as a navigation environment."""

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
        if isinstance(move, KeyPress) and (pose := after(self._town, self.pose, move)) != self.pose:
            self.pose = pose
            self._observation = self._look()
        return self._observation

    def _look(self) -> NavObservation:
        """The current observation. As in Unity, the pictures are PNG files and the pose has no heading."""
        pose, pictures = self.pose, {}
        if self._frame_px:
            pictures[FRONT] = Picture.of(street_view(self._town, pose, self._frame_px), "png")
        if self._frame_px and self._show_map:
            pictures[MAP] = Picture.of(live_map(self._town, pose.place, pose.segment.direction), "png")
        return NavObservation(Pose2D(x_m=pose.place.real, y_m=pose.place.imag), pictures)
