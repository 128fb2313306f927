"""A blind study of two policies with real episodes, and raters who use the page's own requests."""

from contextlib import contextmanager

import httpx

from proctor.console.label.routes import Routes
from proctor.console.label.service import LabelService
from proctor.console.server import Address, serve
from proctor.datasets.recorder import Recorder
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict
from tests.datasets.recordings import SPEC, stage, step
from tests.scoring.studies import BARE

POLICIES = ("zebra", "quokka")
MARKUP = '<img src=x onerror="alert(1)"> & <b>it</b>'
FRAMES = 30
TRIALS = [
    Trial(id="t0", task="counting", condition="ood", instruction=MARKUP),
    Trial(id="t1", task="relative_size", condition="ood", instruction="Take the largest."),
    Trial(id="t2", task="counting", condition="no_intervention", instruction="Leave one in the bowl."),
    Trial(id="t3", task="counting", condition="direct", instruction="Take the cup."),
]
SECRET = {"failure_mode": "drift", "note": "what the operator thought"}
VERDICTS = {
    ("zebra", "t0"): {"success": False, **SECRET},
    ("zebra", "t1"): {"success": False, **SECRET},
    ("zebra", "t2"): {"success": False},
    ("zebra", "t3"): {"success": True, "unsure": True},
    ("quokka", "t0"): {"success": False, **SECRET},
    ("quokka", "t1"): {"success": True, "metrics": {"reach_m": 0.25}},
    ("quokka", "t2"): {"success": True},
    ("quokka", "t3"): {
        "success": False,
        "author": "guard",
        "author_kind": "simulator",
        "failure_mode": "other",
    },
}


def filmed_study(root):
    manifest = Manifest(origin="planned", judged_blind=True, report=BARE)
    study = Study.create(
        root, manifest, TRIALS, [PolicyEntry(name=name, kind="scripted") for name in POLICIES]
    )
    recorder = Recorder(root / "episodes", SPEC)
    with study.writing() as store, store.transaction():
        for slot, verdict in VERDICTS.items():
            attempt = store.start_attempt(*slot)
            episode = recorder.commit(
                stage(root, attempt, steps=[step(attempt, tick) for tick in range(FRAMES)])
            )
            videos = {camera: f"episodes/{path}" for camera, path in episode.videos.items()}
            store.add(
                attempt, Recording(duration_s=1, frames=FRAMES, episode_index=episode.index, videos=videos)
            )
            store.add(attempt, Verdict(**{"author": "operator-1", "author_kind": "person"} | verdict))
    return study


def handles(study):
    """By policy and trial, which the page itself never learns."""
    slots = {attempt.id: (attempt.policy, attempt.trial) for attempt in study.snapshot().attempts}
    return {slots[rollout.attempt]: handle for handle, rollout in LabelService(study).view().rollouts.items()}


class Raters:
    def __init__(self, study, client):
        self.study, self.client, self.handles = study, client, handles(study)

    def queue(self, rater, queue="failed", **filters):
        return self.client.get("/queue", params={"rater": rater, "queue": queue, **filters}).json()

    def slots(self, *arguments, **filters):
        listed = dict(self.queue(*arguments, **filters)["rollouts"])
        return {slot for slot, handle in self.handles.items() if handle in listed}

    def look(self, rater, slot, queue="failed"):
        return self.client.get(
            f"/rollouts/{self.handles[slot]}", params={"rater": rater, "queue": queue}
        ).json()

    def say(self, rater, slot, mode, status=200, **details):
        saying = {"handle": self.handles[slot], "rater": rater, "failure_mode": mode, **details}
        answer = self.client.post("/labels", json=saying)
        assert answer.status_code == status, answer.text
        return answer.json().get("detail")

    def undo(self, rater):
        self.client.post(
            "/undo", json={"rater": rater, "label": self.queue(rater)["undo"]}
        ).raise_for_status()

    def result(self, slot):
        """`success`, or the mode that counts."""
        attempt = self.study.snapshot().scored.get(slot)
        return attempt and ("success" if attempt.verdict.success else attempt.failure_mode)


@contextmanager
def labelling(study):
    with (
        serve("label", Address("127.0.0.1", 0), Routes(LabelService(study)).router) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
    ):
        yield Raters(study, client)
