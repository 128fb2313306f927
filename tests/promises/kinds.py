"""A tiny study of each protocol, and a collection, behind one way to begin, resume and read them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import h5py
import pyarrow.parquet as pq
from lab_plugins.arms import Swing

import proctor
from proctor.datasets import layout
from proctor.study.folder import Study
from proctor.study.records import Verdict
from proctor.study.trajectory import PICTURES, read_trajectory, trace_path
from tests.cli.small import FOUR_TRIALS
from tests.promises import dice

_CAMERA = "rig.spec.cameras={wrist:null,middle:{width:64,height:48}}"
_BRIEF = (_CAMERA, "protocol.time_limit_s=0.3")
_SHEET = Path(__file__).parents[2] / "docs/examples/prompts.csv"
_TIMINGS = {"duration_s": True, "details": {"elapsed_s", "latency_s"}}


def register():
    """An installed policy would start a process of its own in every run."""
    proctor.register("policy", "swinging", Swing, {"to": 20})
    dice.register()


class Strict:
    def judge(self, trial, recording):
        return Verdict(success=False, author="operator-1", author_kind="person")


@dataclass(frozen=True)
class StudyKind:
    policies: tuple[str, ...]
    overrides: tuple[str, ...]
    judge: Strict | None = None

    def begin(self, root, **options):
        proctor.plan(root, self.policies, self.overrides)
        return self.resume(root, **options)

    def resume(self, root, overrides=(), **options):
        """Returns how many are left."""
        return proctor.run(root, (), overrides, judge=self.judge, **options).total.remaining

    def episodes(self, root):
        return root / "episodes"

    def saved(self, root):
        """All that has been scored, by policy and trial, without what tells when it was run."""
        snapshot = Study.open(root).snapshot()
        assert not snapshot.retries_used
        assert len(snapshot.scored) == sum(attempt.scored for attempt in snapshot.attempts)
        return {slot: self._content(root, snapshot, attempt) for slot, attempt in snapshot.scored.items()}

    def _content(self, root, snapshot, attempt):
        recording, path = attempt.recording, trace_path(root, attempt.id)
        content = {"verdict": attempt.verdict, "recording": recording.model_dump(exclude=_TIMINGS)}
        with h5py.File(path) as trace:
            if snapshot.manifest.report.attempts == "journeys":
                pictures = {name: _digest(data[()]) for name, data in trace[PICTURES].items()}
                return content | {"journey": read_trajectory(path), "pictures": pictures}
            joints = trace["joints/measured"][()].tolist()
        return content | {"joints": joints, **_episode(self.episodes(root), recording.episode_index)}


@dataclass(frozen=True)
class CollectionKind:
    overrides: tuple[str, ...]
    policy: str = "oracle"

    def begin(self, root, **options):
        return self.resume(root, self.overrides, **options)

    def resume(self, root, overrides=(), **options):
        return proctor.collect(root, overrides, policy=self.policy, **options).remaining

    def episodes(self, root):
        return root

    def saved(self, root):
        receipts = (root / layout.receipt_path(0)).parent.glob("*.json")
        episodes = [json.loads(path.read_text()) for path in receipts]
        assert len({episode["trial"] for episode in episodes}) == len(episodes)
        return {episode["trial"]: _episode(root, episode["index"]) for episode in episodes}


def _episode(root, index):
    rows = pq.read_table((root / layout.data_path(index)).absolute(), use_threads=False)
    columns = [layout.STATE, layout.ACTION, "index", "episode_index", "task_index"]
    video = (root / layout.video_path(index, "middle")).read_bytes()
    return {"episode": index, "rows": rows.select(columns).to_pydict(), "video": _digest(video)}


def _digest(content):
    return hashlib.sha256(content).hexdigest()


ARMS = {
    "spa_bench": StudyKind(("swinging",), (*FOUR_TRIALS, *_BRIEF)),
    "pick_place": StudyKind(("swinging",), ("protocol=pick_place", "protocol.trials=4", *_BRIEF)),
    "sheet": StudyKind(("swinging",), ("protocol=sheet", f"protocol.path={_SHEET}", *_BRIEF), Strict()),
}
JOURNEYS = {
    "campus_nav": StudyKind(
        ("random",),
        (
            "protocol=campus_nav",
            "protocol.refining={similarity_model:null,optimise_pose:false}",
            "protocol.optics={width:32,height:24}",
            "protocol.cases={count:4,matched:0}",
            "protocol.limits.calls=2",
        ),
    ),
    "campus_qa": StudyKind(
        ("random",),
        (
            "protocol=campus_qa",
            "protocol.optics={width:96,height:72}",
            "protocol.questions=4",
            "protocol.templates=[marker_distance]",
        ),
    ),
    "cityarena": StudyKind(
        ("random",),
        (
            "protocol=cityarena",
            "protocol.town={width:64,height:36,tasks_per_family:1}",
            "protocol.ids=[1001,3001,4001,8001]",
            "protocol.limits.steps=3",
        ),
    ),
}
STUDIES = ARMS | JOURNEYS
KINDS = STUDIES | {
    "collecting": CollectionKind(
        (
            "protocol=pick_place",
            "protocol.demonstrations=4",
            "protocol.astray.share=0",
            "rig.spec.fps=10",
            _CAMERA,
        )
    )
}
"""Each has four attempts."""
WITH_DICE = KINDS | {
    "dice": StudyKind(("roller",), tuple(dice.design(4))),
    "collecting dice": CollectionKind(tuple(dice.design(4)), "roller"),
}
"""The same, and a study and a collection that need no twin."""
