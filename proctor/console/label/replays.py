"""The labelling page's routes for an agent's attempt, which a rater sees as a replay and not as a video."""

import base64
from importlib import resources
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from proctor.console.label.service import LabelService
from proctor.console.page_data import PageResponse
from proctor.console.server import file_within
from proctor.core.chat import Reply
from proctor.study.trajectory import (
    AgentTrajectory,
    TrajectoryStep,
    read_pictures,
    read_trajectory,
    trace_path,
)

_TEMPLATES = resources.files("proctor.scoring.report") / "templates"
_SCRIPTS = ("dom.js", "route.js", "replay.js")


def replay_router(service: LabelService) -> APIRouter:
    router, study = APIRouter(), service.study

    def inside(path: Path) -> FileResponse:
        return file_within(study.root, path.relative_to(study.root).as_posix())

    @router.get("/replay.js")
    def script() -> Response:
        """The report's scripts as one module."""
        text = "".join((_TEMPLATES / name).read_text("utf-8") for name in _SCRIPTS)
        return Response(f"{text}\nexport {{ player }};\n", media_type="text/javascript")

    @router.get("/replay.css")
    def style() -> Response:
        return Response((_TEMPLATES / "replay.css").read_bytes(), media_type="text/css")

    @router.get("/rollouts/{handle}/replay")
    def replay(handle: str) -> PageResponse:
        rollout = service.view().rollout(handle)
        trace = Path(inside(trace_path(study.root, rollout.attempt)).path)
        trajectory = _for_a_rater(read_trajectory(trace))
        views = (trajectory.given, trajectory.last_pictures, *(step.pictures for step in trajectory.steps))
        seen = {name for pictures in views for name in pictures.values()}
        pictures = {
            name: f"data:image/{picture.kind};base64,{base64.b64encode(picture.data).decode()}"
            for name, picture in read_pictures(trace).items()
            if name in seen
        }
        shown = study.manifest.report.map_of(rollout.trial.tags)
        return PageResponse(
            {
                "trajectory": trajectory.model_dump(exclude_defaults=True),
                "pictures": pictures,
                "map": shown and shown.model_dump() | {"href": f"/maps/{shown.picture}"},
            }
        )

    @router.get("/maps/{picture}")
    def map_picture(picture: str) -> Response:
        shown = next((each for each in study.manifest.report.maps if each.picture == picture), None)
        return inside(study.map_path(shown)) if shown else Response(status_code=404)

    return router


def _for_a_rater(trajectory: AgentTrajectory) -> AgentTrajectory:
    """Leaves out what would name the policy: its prompt, its model, its tokens and its code's errors."""
    steps = tuple(
        TrajectoryStep(
            place=step.place,
            pictures=step.pictures,
            reply=step.reply and Reply(text=step.reply.text),
            actions=step.actions,
            problem=step.problem and "Nothing was done.",
            via=step.via,
        )
        for step in trajectory.steps
    )
    return trajectory.model_copy(update={"steps": steps})
