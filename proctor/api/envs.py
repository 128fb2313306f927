"""The Gymnasium environment. `gymnasium.make("proctor.api.envs:CampusNav-v0")` imports and registers it."""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.core.errors import ProctorError, unknown
from proctor.core.values import parse
from proctor.engine.overrides import Overrides, override_list, resolve
from proctor.eval_protocols.campus.nav.cases import CaseMaker
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.eval_protocols.campus.nav.metrics import NavMetrics
from proctor.eval_protocols.campus.nav.pictures import GOAL, VIEWS, facings
from proctor.eval_protocols.campus.nav.settings import NavSettings

type Pixels = NDArray[np.uint8]
type Observation = dict[str, Pixels]


class CampusNavEnv(gymnasium.Env[Observation, np.int64]):
    """A Gymnasium environment of `protocol=campus_nav`'s image-goal cases. `overrides` are a study's."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}

    def __init__(self, overrides: Overrides = (), render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown("render mode", render_mode, self.metadata["render_modes"])
        config = resolve(["protocol=campus_nav", *override_list(overrides)])
        self._settings = settings = parse(NavSettings, config.protocol.settings, "protocol")
        if settings.file:
            raise ProctorError(
                "The environment samples its own cases. Drop protocol.file, or run it in a study."
            )
        self._seed, self._viewer = config.seed, settings.viewer()
        self._cases = CaseMaker.fitted(self._viewer, settings.cases, settings.view_test)
        shape = settings.optics.height, settings.optics.width, 3
        pictures = spaces.Dict({name: spaces.Box(0, 255, shape, np.uint8) for name in (*VIEWS, GOAL)})
        self.observation_space = cast(spaces.Space[Observation], pictures)
        self.action_space = spaces.Discrete(len(settings.actions.names))
        self.render_mode = render_mode
        self._under_way = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Draws a new case. With `options={"case": 7}` it is a study's `case-0007`."""
        super().reset(seed=seed)
        for option in sorted((options or {}).keys() - {"case"}):
            raise unknown("option", option, ["case"])
        if options:
            case = self._cases.numbered(self._seed, int(options["case"]), matched=False)
        else:
            case = self._cases.draw(self.np_random)
        area = self._viewer.site.area
        self._env = CampusEnv(area, case.start, slides=self._settings.slide)
        self._metrics = NavMetrics(area, case.goal, self._settings.judging)
        self._goal, self._under_way = self._viewer.views([case.goal])[0].pixels(), True
        return self._observe(), {"dtg_m": self._metrics.to_goal_m(case.start)}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._under_way:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset().")
        actions, walk = self._settings.actions, self._env
        if action not in self.action_space:
            raise ProctorError(f"The action is {action!r}. Give a whole number below {len(actions.names)}.")
        walk.step((actions.usual(actions.names[action]),))
        truncated = not walk.stopped and len(walk.calls) >= self._settings.limits.actions
        self._under_way = not (walk.stopped or truncated)
        info = (
            {"dtg_m": self._metrics.to_goal_m(walk.place)} if self._under_way else self._metrics.measure(walk)
        )
        blocked = {"blocked": walk.calls[-1][0].blocked}
        return self._observe(), info.get("success", 0.0), walk.stopped, truncated, info | blocked

    def render(self) -> Any:
        """The left, front and right views and the goal image, side by side."""
        if self.render_mode is None:
            return None
        return np.hstack([self._seen[name] for name in ("left", "front", "right", GOAL)])

    def _observe(self) -> Observation:
        views = self._viewer.views(facings(self._env.place, self._settings.side_views_deg))
        self._seen = {name: view.pixels() for name, view in zip(VIEWS, views, strict=True)} | {
            GOAL: self._goal
        }
        return {name: pixels.copy() for name, pixels in self._seen.items()}


gymnasium.register("CampusNav-v0", f"{__name__}:{CampusNavEnv.__name__}")
