"""The pictures that an agent is shown in one case: its views at each pose, the goal image and any map."""

from dataclasses import dataclass, replace
from functools import cached_property

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.nav.settings import BIRDS_EYE, ROUTE_MAP, NavSettings
from proctor.sim.splat.walking.geometry import turned
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.viewing import Viewer

GOAL, MAP = "goal", "map"
VIEWS = {"front": 0, "left": 1, "right": -1}
"""Each view's rotation to the left, in multiples of `side_views_deg`."""
WITH_A_MAP = (BIRDS_EYE, ROUTE_MAP)


def facings(place: Pose2D, side_views_deg: float) -> list[Pose2D]:
    """The camera poses of the front, left and right views."""
    return [turned(place, turn * side_views_deg) for turn in VIEWS.values()]


@dataclass(frozen=True)
class CasePictures:
    """The pictures of one case. Each is rendered only when it is first needed."""

    viewer: Viewer
    settings: NavSettings
    condition: str
    route: tuple[Pose2D, ...]

    @cached_property
    def goal(self) -> Picture:
        return self.viewer.pictures([self.route[-1]])[0]

    @cached_property
    def given(self) -> dict[str, Picture]:
        """The pictures that come with the task and never change."""
        agent = self.settings.maps.agent
        if self.condition not in WITH_A_MAP or agent == "current":
            return {GOAL: self.goal}
        return {GOAL: self.goal, MAP: self._map(self.route[0] if agent == "start" else None)}

    def at(self, place: Pose2D) -> dict[str, Picture]:
        views = self.viewer.pictures(facings(place, self.settings.side_views_deg))
        follows = self.condition in WITH_A_MAP and self.settings.maps.agent == "current"
        return dict(zip(VIEWS, views, strict=True)) | ({MAP: self._map(place)} if follows else {})

    def _map(self, agent: Pose2D | None) -> Picture:
        birds_eye = replace(self._marked, image=self._marked.image.copy())
        if agent:
            birds_eye.arrow(agent, "blue")
        return Picture.of(birds_eye.image)

    @cached_property
    def _marked(self) -> BirdsEye:
        """The map, without the agent. Both map conditions show the same area, and differ only by the route.

        Its centre depends only on what is marked. Otherwise it would reveal a hidden start, or the side of a
        detour.
        """
        maps, start, goal = self.settings.maps, self.route[0], self.route[-1]
        other = goal if maps.agent == "none" else start
        mirrored = [
            Pose2D(x_m=other.x_m + goal.x_m - bend.x_m, y_m=other.y_m + goal.y_m - bend.y_m)
            for bend in self.route
        ]
        birds_eye = BirdsEye.of(self.viewer.site).around(
            [*self.route, *mirrored], maps.margin_m, maps.side_px
        )
        if self.condition == ROUTE_MAP:
            birds_eye.line(self.route, "magenta")
        birds_eye.dot(self.route[-1], "red", "G")
        birds_eye.scale_bar()
        return birds_eye
