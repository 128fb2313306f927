"""The labelling page's HTTP routes."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from fastapi import APIRouter, HTTPException
from fastapi.responses import FileResponse
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from proctor.console.label.rater_view import Json, describe, opinions, table_plan
from proctor.console.label.service import LabelItem, LabelService, Queue, RaterView
from proctor.console.page_data import PageResponse
from proctor.console.server import file_within
from proctor.core.values import Frozen
from proctor.scoring.agreement import agreements
from proctor.study.damage import is_whole_video
from proctor.study.labels import Label, consensus_by_attempt
from proctor.study.vocabulary import titles

_NO_DATE = "Thu, 01 Jan 1970 00:00:00 GMT"


class LabelRequest(Frozen):
    """The body of a request to save a label."""

    handle: str
    rater: Annotated[str, Field(max_length=60)]
    role: Literal["rating", "settlement"] = "rating"
    failure_mode: str
    """Empty for a success."""
    flags: tuple[str, ...] = ()
    confidence: Literal["", "high", "medium", "low"] = ""
    note: Annotated[str, Field(max_length=2000)] = ""
    moment_s: NonNegativeFloat | None = None
    suggested: bool = False
    stages_completed: NonNegativeInt | None = None
    settlement_seen: int | None = None
    """The id of the settlement that the page showed, if it showed one."""


class UndoRequest(Frozen):
    """The body of a request to undo a label."""

    rater: str
    label: int


class Routes:
    """The HTTP routes of the labelling page."""

    def __init__(self, service: LabelService) -> None:
        self._service = service
        self.router = APIRouter()
        self.router.add_api_route("/study", self._study)
        self.router.add_api_route("/queue", self._queue)
        self.router.add_api_route("/rollouts/{handle}", self._rollout)
        self.router.add_api_route("/rollouts/{handle}/videos/{camera}", self._video)
        self.router.add_api_route("/rollouts/{handle}/plan", self._plan)
        self.router.add_api_route("/labels", self._save, methods=["POST"])
        self.router.add_api_route("/undo", self._undo, methods=["POST"])

    def _study(self) -> Json:
        manifest, codebook = self._service.study.manifest, self._service.codebook
        vocabulary, trials = (
            manifest.report.vocabulary,
            [r.trial for r in self._service.view().rollouts.values()],
        )
        tasks, conditions = {trial.task for trial in trials}, {trial.condition for trial in trials}
        return {
            "title": manifest.report.title,
            "codebook": codebook.model_dump(include={"modes", "precedence"}) | {"edition": codebook.edition},
            "titles": {term.id: term.title for term in vocabulary.reported_modes},
            "tasks": list(titles(vocabulary.tasks, sorted(tasks)).items()),
            "conditions": list(titles(vocabulary.conditions, sorted(conditions)).items()),
        }

    def _queue(
        self, rater: str, queue: Queue = "failed", task: str = "", condition: str = ""
    ) -> PageResponse:
        view = self._service.view()
        rater = view.rater(rater)
        chosen = [
            rollout
            for rollout in view.rollouts.values()
            if task in ("", rollout.trial.task) and condition in ("", rollout.trial.condition)
        ]
        last, settling = view.last_label(rater), queue == "disagreements"
        return PageResponse(
            {
                "rater": rater,
                "rollouts": [(r.handle, _is_done(r, queue, rater)) for r in chosen if r.is_in(queue)],
                # A running count of disagreements would tell a rater how each label compared.
                "left": {
                    name: sum(r.is_in(name) and not _is_done(r, name, rater) for r in chosen)
                    for name in get_args(Queue)
                    if settling or name != "disagreements"
                },
                "undo": last.id if last else None,
                "agreement": _agreement(view) if settling else [],
            }
        )

    def _rollout(self, handle: str, rater: str, queue: Queue = "failed") -> PageResponse:
        view = self._service.view()
        rollout, rater = view.rollout(handle), view.rater(rater)
        shown = describe(self._service.study.root, self._service.codebook, rollout, rater)
        others = opinions(rollout, rater) if queue == "disagreements" else None
        if others and (settlement := view.last_settlement(rollout)):
            others["settlement_id"] = settlement.id
        return PageResponse(shown | {"opinions": others})

    def _plan(self, handle: str) -> PageResponse:
        return PageResponse(table_plan(self._service.view().rollout(handle).trial))

    def _video(self, handle: str, camera: int) -> FileResponse:
        files = [file for _, file in sorted(self._service.view().rollout(handle).recording.videos.items())]
        if camera not in range(len(files)):
            raise HTTPException(404, "The rollout has no such camera.")
        # A file's date would reveal which import it came with, and so which policy.
        undated = {"last-modified": _NO_DATE, "etag": f'"{handle}-{camera}"'}
        path = Path(file_within(self._service.study.root, files[camera]).path)
        if not is_whole_video(path):  # A browser would play what there is, and the rater would judge that.
            raise HTTPException(404, "The video is cut short. Restore it from a copy.")
        return FileResponse(path, 200, undated, "video/mp4")

    def _save(self, request: LabelRequest) -> Json:
        fields = request.model_dump(exclude={"handle", "rater", "settlement_seen"})
        label = Label(author=request.rater, author_kind="person", **fields)
        self._service.save(request.handle, label, request.settlement_seen)
        return {}

    def _undo(self, request: UndoRequest) -> Json:
        undone = self._service.undo(self._service.view().rater(request.rater), request.label)
        handles = {rollout.attempt: handle for handle, rollout in self._service.view().rollouts.items()}
        return {"handle": handles.get(undone.attempt), "label": undone.judgement.model_dump()}


def _is_done(rollout: LabelItem, queue: Queue, rater: str) -> bool:
    return (
        rollout.consensus.settlement is not None
        if queue == "disagreements"
        else rater in rollout.consensus.ratings
    )


def _agreement(view: RaterView) -> list[str]:
    return [
        f"{found.about} ({', '.join(found.raters)}; {found.kappa.rollouts:,} in common). "
        f"{found.kappa.describe()}"
        for found in agreements(view.snapshot, consensus_by_attempt(view.snapshot.label_log))
    ]
