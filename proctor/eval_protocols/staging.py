"""From an attempt's staged files to the study, in an order that a kill at any point cannot spoil.

A worker stages its files and writes the outcome last. The driver commits the episode, then the trace, then
the store's rows, and only then clears the staged folder. Every step can be repeated.
"""

import shutil
from pathlib import Path

from proctor.core import durable
from proctor.core.errors import FaultError, ProctorError
from proctor.core.seeds import derive_seed
from proctor.datasets import journal
from proctor.datasets.recorder import Recorder
from proctor.eval_protocols.protocol import Job, Outcome, Runner, Traits
from proctor.study.folder import Study
from proctor.study.journey import trace_path
from proctor.study.records import Trial, Void
from proctor.study.snapshot import Snapshot
from proctor.study.store import Store

_OUTCOME, _EPISODES = "outcome.json", "episodes"


def stage(runner: Runner, job: Job) -> Outcome:
    """Run one attempt. Once this returns, a resumed study would find its result."""
    return seal(job, try_once(runner, job))


def try_once(runner: Runner, job: Job) -> Outcome:
    durable.make_folder(job.folder)
    try:
        return runner.attempt(job)
    except FaultError as fault:
        return Outcome(void=Void(cause="fault", reason=str(fault)))


def seal(job: Job, outcome: Outcome) -> Outcome:
    """Mark the job's folder as whole."""
    durable.make_folder(job.folder)
    durable.write_text(job.folder / _OUTCOME, outcome.model_dump_json())
    return outcome


def unstage(job: Job) -> None:
    """Clear what a worker that died had written, so that another can begin the job afresh."""
    (job.folder / _OUTCOME).unlink(missing_ok=True)
    job.trace_path.unlink(missing_ok=True)
    shutil.rmtree(job.episode_folder, ignore_errors=True)


class Committer:
    """The driver's side: the only writer of the study."""

    def __init__(self, study: Study, store: Store, traits: Traits) -> None:
        self._study, self._store = study, store
        self._staging = study.root / ".staging"
        self._recorder = Recorder(study.root / _EPISODES, traits.episodes) if traits.episodes else None

    def start(self, policy: str, trial: Trial) -> Job:
        return self._job(self._store.start_attempt(policy, trial.id), policy, trial)

    def commit(self, job: Job, outcome: Outcome) -> Outcome:
        """Returns the outcome as stored, with its episode's place."""
        if outcome.has_episode and outcome.recording and self._recorder:
            episode = self._recorder.commit(job.episode_folder)
            videos = {camera: Path(_EPISODES, path).as_posix() for camera, path in episode.videos.items()}
            recording = outcome.recording.model_copy(
                update={"episode_index": episode.index, "videos": videos}
            )
            outcome = outcome.model_copy(update={"recording": recording})
        if job.trace_path.exists() and outcome.recording:
            durable.move(job.trace_path, trace_path(self._study.root, job.attempt))
        with self._store.transaction():
            for fact in (outcome.recording, outcome.verdict, outcome.void):
                if fact is not None:
                    self._store.add(job.attempt, fact)
        shutil.rmtree(job.folder, ignore_errors=True)
        return outcome

    def recover(self, snapshot: Snapshot) -> None:
        """Adopt each attempt that was staged whole, and void those cut short."""
        self._refuse_a_dataset_that_is_behind(snapshot)
        trials = {trial.id: trial for trial in snapshot.trials}
        for attempt in snapshot.attempts:
            if attempt.recording or attempt.verdict or attempt.void:
                continue
            job = self._job(attempt.id, attempt.policy, trials[attempt.trial])
            if (job.folder / _OUTCOME).exists():
                self.commit(job, journal.read(Outcome, job.folder / _OUTCOME))
            else:
                reason = (
                    "Proctor was stopped." if job.folder.exists() else "Proctor was stopped before it began."
                )
                self.commit(job, Outcome(void=Void(cause="interrupted", reason=reason)))
        shutil.rmtree(self._staging, ignore_errors=True)

    def _refuse_a_dataset_that_is_behind(self, snapshot: Snapshot) -> None:
        """New episodes would take the lost ones' places, and old results would link to the wrong videos."""
        for attempt in snapshot.attempts:
            filmed = attempt.recording is not None and attempt.recording.episode_index is not None
            if filmed and self._recorder and not self._recorder.holds(attempt.id):
                raise ProctorError(
                    f"{self._study.root / _EPISODES} lacks the episode of attempt {attempt.id}. "
                    "Put the folder back, or restore it from the same copy as study.sqlite."
                )

    def _job(self, attempt: int, policy: str, trial: Trial) -> Job:
        seed = derive_seed(self._study.manifest.seed, trial.id)
        return Job(attempt, policy, trial, seed, self._staging / str(attempt))
