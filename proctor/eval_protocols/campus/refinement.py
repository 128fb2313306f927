"""The steps after an episode: the image similarity (Sim.) of its last view, and pose optimisation."""

from dataclasses import dataclass

from pydantic import Field

from proctor.core.chat import Picture
from proctor.core.navigation import Pose2D
from proctor.core.utils.extras import require
from proctor.core.values import Frozen
from proctor.sim.splat.similarity import DEFAULT_MODEL, check_model, open_embedder, similarity
from proctor.sim.splat.walking.geometry import apart_m
from proctor.sim.splat.walking.viewing import Viewer

_WITHOUT_SIM = "Or leave Sim. out, with protocol.refining.similarity_model=null."


class RefinementSettings(Frozen):
    """The settings of image similarity and pose optimisation."""

    similarity_model: str | None = Field(DEFAULT_MODEL, min_length=1)
    """An id on the Hugging Face Hub, or a folder. If it is None, Sim. is not measured."""
    optimise_pose: bool = True
    radius_m: float = Field(6, gt=0, le=20)
    turn_deg: float = Field(45, gt=0, le=90)
    """How far pose optimisation may move the final pose (`radius_m`), and turn it either way."""

    def check(self) -> None:
        """Raises if a required package is missing. It loads nothing."""
        if self.similarity_model:
            require("similarity", "torch", "transformers", otherwise=_WITHOUT_SIM)

    @property
    def methods(self) -> dict[str, str]:
        """Rows for the report's provenance."""
        sim = f"Cosine of the class tokens of {self.similarity_model}: last front view against goal image"
        pose = f"Photometric, within {self.radius_m:g} m and {self.turn_deg:g}° of the agent's own stop"
        return {
            "Sim.": sim if self.similarity_model else "Not measured",
            "Pose optimisation": pose if self.optimise_pose else "Off",
        }


@dataclass(frozen=True)
class Refinement:
    """The optimised pose of one episode, and its similarity metrics."""

    place: Pose2D | None
    """None if pose optimisation is off."""
    metrics: dict[str, float]
    """`sim`, `sim_refined` and `refined_moved_m`. What was not measured is absent."""


class Refiner:
    """Measures image similarity and optimises an episode's final pose. Threads may share it."""

    def __init__(self, settings: RefinementSettings) -> None:
        """Checks the model now, so that a failed download is found before any episode is paid for."""
        settings.check()
        self._settings = settings
        if settings.similarity_model:
            check_model(settings.similarity_model)

    def refine(self, viewer: Viewer, end: Pose2D, goal: Picture, *, stopped: bool) -> Refinement:
        """Refines one episode. An agent that did not stop by itself claimed no arrival, and is not moved."""
        settings = self._settings
        if not settings.optimise_pose:
            return Refinement(None, self._similarities(viewer, goal, sim=end))
        # Here, so that planning does not wait for SciPy to load.
        from proctor.sim.splat.pose_optimisation.pictures import SearchScene
        from proctor.sim.splat.pose_optimisation.search import optimise_pose

        bounds = {"radius_m": settings.radius_m, "turn_deg": settings.turn_deg}
        place = optimise_pose(SearchScene.of(viewer), end, goal, **bounds) if stopped else end
        metrics = self._similarities(viewer, goal, sim=end, sim_refined=place)
        return Refinement(place, {**metrics, "refined_moved_m": apart_m(end, place)})

    def _similarities(self, viewer: Viewer, goal: Picture, **places: Pose2D) -> dict[str, float]:
        if not self._settings.similarity_model:
            return {}
        embedder = open_embedder(self._settings.similarity_model)
        wanted, distinct = embedder.embed(goal), list(dict.fromkeys(places.values()))
        seen = dict(zip(distinct, map(embedder.embed, viewer.pictures(distinct)), strict=True))
        return {metric: similarity(seen[place], wanted) for metric, place in places.items()}
