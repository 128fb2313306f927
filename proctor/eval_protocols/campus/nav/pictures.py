"""What an agent is shown of one case: its views at each place, the goal image, and any map."""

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
"""Each with its turn to the left, in side views' angles."""
WITH_A_MAP = (BIRDS_EYE, ROUTE_MAP)


def facings(place: Pose2D, side_views_deg: float) -> list[Pose2D]:
    return [turned(place, turn * side_views_deg) for turn in VIEWS.values()]


@dataclass(frozen=True)
class CasePictures:
    """Nothing is drawn until it is asked for."""

    viewer: Viewer
    settings: NavSettings
    condition: str
    route: tuple[Pose2D, ...]

    @cached_property
    def goal(self) -> Picture:
        return self.viewer.pictures([self.route[-1]])[0]

    @cached_property
    def given(self) -> dict[str, Picture]:
        """Those that come with the task, and never change."""
        agent = self.settings.maps.agent
        if self.condition not in WITH_A_MAP or agent == "current":
            return {GOAL: self.goal}
        return {GOAL: self.goal, MAP: self._map(self.route[0] if agent == "start" else None)}

    def at(self, place: Pose2D) -> dict[str, Picture]:
        views = self.viewer.pictures(facings(place, self.settings.side_views_deg))
        follows = self.condition in WITH_A_MAP and self.settings.maps.agent == "current"
        return dict(zip(VIEWS, views, strict=True)) | ({MAP: self._map(place)} if follows else {})

    def _map(self, agent: Pose2D | None) -> Picture:
        chart = replace(self._marked, image=self._marked.image.copy())
        if agent:
            chart.arrow(agent, "blue")
        return Picture.of(chart.image)

    @cached_property
    def _marked(self) -> BirdsEye:
        """Both settings show the same ground, so that they differ by the route alone.

        Its middle depends only on what is marked, or it would tell of a hidden start or a detour's side.
        """
        maps, start, goal = self.settings.maps, self.route[0], self.route[-1]
        other = goal if maps.agent == "none" else start
        mirrored = [
            Pose2D(x_m=other.x_m + goal.x_m - bend.x_m, y_m=other.y_m + goal.y_m - bend.y_m)
            for bend in self.route
        ]
        chart = BirdsEye.of(self.viewer.site).around([*self.route, *mirrored], maps.margin_m, maps.side_px)
        if self.condition == ROUTE_MAP:
            chart.line(self.route, "magenta")
        chart.dot(self.route[-1], "red", "G")
        chart.scale_bar()
        return chart
