"""The review page's HTTP routes."""

import shutil
import threading
from collections import OrderedDict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import av
import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Depends, HTTPException
from fastapi.responses import FileResponse
from pydantic import Field

from proctor.console.label.rater_view import Json, joint_plots
from proctor.console.page_data import PageResponse
from proctor.console.review.service import ReviewService, undoable
from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.datasets.clips import Clips
from proctor.datasets.decisions import Choice, Decisions
from proctor.datasets.joint_log import JointLog
from proctor.datasets.layout import INTERVENTION
from proctor.datasets.quality import runs
from proctor.datasets.tools.source import DamageError, Dataset, Episode, numbers
from proctor.datasets.tools.video_index import read_video_index

Order = Literal["suspect", "number", "dropped"]

_LISTED, _LISTED_BEFORE = 30, 3
_CLIPS_KEPT = 24
_MOST_JOINTS_PLOTTED = 32
_CLIP = "clip.mp4"


class DecisionRequest(Frozen):
    """The body of a request to save a decision."""

    episode: int
    digest: str
    action: Choice
    prompt: Annotated[str, Field(max_length=2000)] = ""


class UndoDecisionRequest(Frozen):
    """The body of a request to undo a decision."""

    decision: str


class ReviewRoutes:
    """The HTTP routes of the review page. `scratch` holds the clips that were last played."""

    def __init__(self, service: ReviewService, scratch: Path) -> None:
        self._service, self._dataset, self._scratch = service, service.dataset, scratch
        features = self._dataset.info.features
        self._cameras = sorted(key for key in self._dataset.cameras if not features[key].is_depth)
        self._clips: OrderedDict[Path, None] = OrderedDict()
        self._cutting = threading.Lock()
        self.router = APIRouter()
        self.router.add_api_route("/queue", self._queue)
        episode, first = "/episodes/{index}/{digest}", [Depends(service.pause)]
        self.router.add_api_route(episode, self._episode, dependencies=first)
        self.router.add_api_route(episode + "/videos/{camera}", self._video, dependencies=first)
        self.router.add_api_route("/decisions", self._decide, methods=["POST"])
        self.router.add_api_route("/undo", self._undo, methods=["POST"])

    def _queue(self, order: Order = "suspect", episode: int | None = None, after: int = -1) -> PageResponse:
        """The list around `episode` or, without one, around the next episode to decide."""
        ranking, log = self._service.ranking(), self._service.log.read()
        decided = self._service.decisions(log)
        indices = list(ranking.episodes) if order == "suspect" else sorted(ranking.episodes)
        if order == "dropped":
            indices = [index for index in indices if index in decided.dropped or index == episode]
        if episode not in ranking.episodes:
            left = [index for index in indices if order == "dropped" or not _decision(decided, index)]
            later = [index for index in left if index > after and order != "suspect"]
            episode = next(iter(later or left), None)
        start = max(0 if episode is None else indices.index(episode) - _LISTED_BEFORE, 0)
        suspects = [index for index, ranked in ranking.episodes.items() if ranked.reasons]
        latest = undoable(log)
        return PageResponse(
            {
                "name": self._dataset.name,
                "total": self._dataset.info.total_episodes,
                "measured": len(ranking.episodes),
                "complete": ranking.complete,
                "warnings": [*filter(None, [self._service.fault]), *decided.warnings(self._dataset.name)],
                "suspects": len(suspects),
                "suspects_left": sum(not _decision(decided, index) for index in suspects),
                "kept": len(decided.kept),
                "dropped": len(decided.dropped),
                "corrected": len(decided.prompts),
                "episode": episode,
                "listed": [
                    {
                        "index": index,
                        "digest": ranking.digests[index],
                        "reasons": [asdict(reason) for reason in ranking.episodes[index].reasons],
                        "decision": _decision(decided, index),
                        "prompt": decided.prompts.get(index, ""),
                    }
                    for index in indices[start : start + _LISTED]
                ],
                "undo": latest.id if latest else None,
            }
        )

    def _episode(self, index: int, digest: str) -> PageResponse:
        dataset, episode = self._dataset, self._service.episode(index, digest)
        shown = {"cameras": len(self._cameras), "frames": max(episode.length, 1), "fps": dataset.info.fps}
        rows = self._service.rows(episode)
        if isinstance(rows, DamageError):
            return PageResponse(shown | {"instructions": [], "joints": [], "takeovers_s": []})
        try:
            instructions = list(dict.fromkeys(dataset.instructions(rows)))
        except DamageError:
            instructions = []
        joints, takeovers_s = joint_plots(_joint_log(dataset, rows)), _takeovers_s(rows, dataset.info.fps)
        return PageResponse(
            shown
            | {
                "instructions": instructions,
                "joints": joints[:_MOST_JOINTS_PLOTTED],
                "takeovers_s": takeovers_s,
            }
        )

    def _video(self, index: int, digest: str, camera: int) -> FileResponse:
        episode = self._service.episode(index, digest)
        if camera not in range(len(self._cameras)):
            raise HTTPException(404, "The dataset has no such camera.")
        folder = self._scratch / f"{index}-{camera}"
        with self._cutting:
            if folder not in self._clips:
                try:
                    self._cut(episode, self._cameras[camera], folder)
                except (ProctorError, av.FFmpegError) as error:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise HTTPException(404, str(error)) from None
            self._clips[folder] = None
            self._clips.move_to_end(folder)
            if len(self._clips) > _CLIPS_KEPT:
                shutil.rmtree(self._clips.popitem(last=False)[0])
        return FileResponse(folder / _CLIP, media_type="video/mp4")

    def _cut(self, episode: Episode, key: str, folder: Path) -> None:
        dataset, fps = self._dataset, self._dataset.info.fps
        if span := episode.videos.get(key):
            frames = min(read_video_index(dataset.root, span.file).count(span, fps), episode.length)
            if not frames:
                raise DamageError(dataset.root, f"{span.file} lacks frames of episode {episode.index}.")
            episode = replace(episode, length=frames)
        Clips(dataset, episode, "", _no_joints(fps), {key: _CLIP}, "").write(folder)

    def _decide(self, request: DecisionRequest) -> Json:
        self._service.decide(request.episode, request.digest, request.action, request.prompt)
        return {}

    def _undo(self, request: UndoDecisionRequest) -> Json:
        undone, digests = self._service.undo(request.decision), self._service.ranking().digests
        alike = [index for index, digest in digests.items() if digest == undone.digest]
        episode = undone.episode if undone.episode in alike else next(iter(alike), None)
        return {"episode": episode, "action": undone.action}


def _decision(decided: Decisions, index: int) -> str:
    if index in decided.dropped:
        return "drop"
    return "prompt" if index in decided.prompts else "keep" if index in decided.kept else ""


def _no_joints(fps: float) -> JointLog:
    return JointLog((), fps, np.empty((0, 0), np.float32), None)


def _joint_log(dataset: Dataset, rows: pa.Table) -> JointLog:
    info = dataset.info
    key, action = info.state_key or info.action_key, info.action_key
    if key is None or key not in rows.column_names:
        return _no_joints(info.fps)
    names = info.features[key].labels
    is_target = (
        action and action != key and action in rows.column_names and info.features[action].labels == names
    )
    try:
        measured = numbers(rows, key).astype(np.float32).reshape(len(rows), len(names))
        sent = (
            numbers(rows, action).astype(np.float32).reshape(measured.shape) if action and is_target else None
        )
    except (ValueError, TypeError):
        return _no_joints(info.fps)
    return JointLog(tuple(names), info.fps, measured, sent)


def _takeovers_s(rows: pa.Table, fps: float) -> list[tuple[float, float]]:
    if INTERVENTION not in rows.column_names:
        return []
    return [(run.start / fps, run.stop / fps) for run in runs(numbers(rows, INTERVENTION)[:, 0] == 1)]
