"""From an attempt's staged files to the study, in an order that a kill at any point cannot spoil.

A worker stages its files and writes the outcome last. The driver commits the episode, then the trace, then
the store's rows, and only then clears the staged folder. Every step can be repeated.

A folder that was copied while in use holds parts from different moments. Attempts are known by their number,
so those parts are checked against each other before anything is run, moved or deleted.
"""

import faulthandler
import filecmp
import shutil
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from proctor.core.allowance import spending
from proctor.core.errors import FaultError, ProctorError, UnfitPolicyError
from proctor.core.seeds import derive_seed
from proctor.core.utils import durable
from proctor.core.utils.nested import listed
from proctor.datasets import journal, staged
from proctor.datasets.recorder import Recorder, SavedEpisode
from proctor.engine.early_stopping import EarlyStopping
from proctor.engine.faults import FaultHistory, halted, voided
from proctor.engine.protocol import Commit, EvalProtocol, Job, Judge, Outcome, Queued, Runner
from proctor.engine.schedule import schedule_families
from proctor.study.folder import Study
from proctor.study.order import ordered_families
from proctor.study.pictures import stored_pictures
from proctor.study.records import Attempt, Trial, Void
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.store import Store
from proctor.study.trajectory import trace_path, traced_attempts

_OUTCOME, _CRASH, _EPISODES = "outcome.json", "crash.txt", "episodes"
_crash_handler = threading.Lock()
_ONE_COPY = "Restore the whole folder from one copy"


class _Sealed(Outcome):
    """A staged outcome, and whose it is. Earlier releases did not say."""

    policy: str = ""
    trial: str = ""


def stage(runner: Runner, job: Job) -> Outcome:
    """Run one attempt. Once this returns, a resumed study would find its result."""
    return seal(job, try_once(runner, job))


def try_once(runner: Runner, job: Job) -> Outcome:
    durable.make_folder(job.folder)
    try:
        with spending(job.allowance), _noting_a_crash(job.folder / _CRASH):
            return runner.attempt(job)
    except FaultError as fault:
        return voided(fault)
    except UnfitPolicyError as unfit:
        return halted(unfit, job.policy)


@contextmanager
def _noting_a_crash(path: Path) -> Iterator[None]:
    """If native code ends this process, the next run must not take it for a kill, and try it for ever.

    A process has one handler, so it is left to a program or another attempt that is using it.
    """
    if faulthandler.is_enabled() or not _crash_handler.acquire(blocking=False):
        yield
        return
    try:
        with path.open("wb") as file:
            faulthandler.enable(file, all_threads=False)
            try:
                yield
            finally:
                faulthandler.disable()
    finally:
        _crash_handler.release()
        path.unlink(missing_ok=True)


def read_crash(folder: Path) -> Outcome | None:
    """The outcome of the attempt in this folder, if native code ended the process that ran it."""
    if (crash := folder / _CRASH).is_file() and (said := crash.read_text(errors="replace").strip()):
        return voided(FaultError(f"Proctor's process crashed. {' '.join(said.split())[:400]}"))
    return None


def seal(job: Job, outcome: Outcome) -> Outcome:
    """Mark the job's folder as whole."""
    durable.make_folder(job.folder)
    sealed = _Sealed(**dict(outcome), policy=job.policy, trial=job.trial.id)
    durable.write_text(job.folder / _OUTCOME, sealed.model_dump_json())
    return outcome


def sealed_attempts(staging: Path) -> list[int]:
    """The numbers of the attempts that are staged whole in this folder."""
    names = (path.parent.name for path in staging.glob(f"*/{_OUTCOME}"))
    return sorted(int(name) for name in names if name.isdecimal())


def read_sealed(job: Job, recorder: Recorder | None) -> Outcome:
    """The outcome in the job's folder. Refuses another attempt's, and one that was copied in part."""
    sealed = journal.read(_Sealed, job.folder / _OUTCOME)
    is_anothers = bool(sealed.trial) and (sealed.policy, sealed.trial) != (job.policy, job.trial.id)
    if sealed.has_episode and recorder and not is_anothers:
        _refuse_a_partial_episode(job)
        is_anothers = recorder.check(job.episode_folder).trial != job.trial.id
    if is_anothers:
        raise another_attempt(job.folder, job.attempt)
    return Outcome(**{name: getattr(sealed, name) for name in Outcome.model_fields})


def another_attempt(path: Path, attempt: int) -> ProctorError:
    return ProctorError(
        f"{path} is of attempt {attempt} in another copy of this folder, which was resumed separately. "
        f"{_ONE_COPY}, or move that out of it."
    )


def _refuse_a_partial_episode(job: Job) -> None:
    if path := staged.first_missing(job.episode_folder):
        raise ProctorError(
            f"{path} is missing or cut short, as when a folder is copied while it is recorded. "
            f"{_ONE_COPY}, or move {job.folder} out of it to give up that attempt."
        )


def unstage(job: Job) -> None:
    """Clear what a worker that died had written, so that another can begin the job afresh."""
    (job.folder / _OUTCOME).unlink(missing_ok=True)
    job.trace_path.unlink(missing_ok=True)
    shutil.rmtree(job.episode_folder, ignore_errors=True)


def staging_folder(root: Path) -> Path:
    """Of a study or a dataset. Each attempt has a folder in it, named by its number."""
    return root / ".staging"


def clear(job: Job) -> None:
    """Remove a job's folder. The outcome goes first, or a kill could leave a part that looks whole."""
    (job.folder / _OUTCOME).unlink(missing_ok=True)
    shutil.rmtree(job.folder, ignore_errors=True)


class StudyCommitter:
    """Commits attempts to a study, has them judged, and knows which remain. It is the study's only writer.

    The caller must hold the write lock. An interrupted commit is recovered on construction. Without a judge,
    a rollout that has no verdict is left for the operator's session.
    """

    def __init__(
        self, study: Study, store: Store, protocol: EvalProtocol, judge: Judge | None = None
    ) -> None:
        self._study, self._store, self._config, self._judge = study, store, protocol.config, judge
        self._staging, rig = staging_folder(study.root), protocol.traits.episodes
        self._recorder = Recorder(study.root / _EPISODES, rig) if rig else None
        self._warned_of_the_judge = False
        self.snapshot = study.snapshot()
        """As of the last `refresh`."""
        self.early_stopping = EarlyStopping.of(self.snapshot, store)
        self.faults = FaultHistory(self.snapshot.attempts)
        self._retries_used = self.snapshot.retries_used.copy()
        self._order = cache(self._schedule)
        self._recover()
        self.refresh()
        if judge and self.snapshot.unjudged:
            trials = {trial.id: trial for trial in self.snapshot.trials}
            for attempt in self.snapshot.unjudged:
                job = self._job(attempt.id, attempt.policy, trials[attempt.trial])
                self._have_judged(job, Outcome(recording=attempt.recording))
            self.refresh()

    def refresh(self) -> Snapshot:
        self.snapshot = self._store.updated(self.snapshot)
        if self.early_stopping:
            self.snapshot = self.early_stopping.catch_up(self.snapshot)
        self._retries_used = self.snapshot.retries_used.copy()
        return self.snapshot

    def remaining(self, policies: Sequence[str], conditions: Collection[str] | None) -> list[Queued]:
        """As of the last `refresh`, in the order that an uninterrupted run would have taken."""
        to_run = _to_run(self.snapshot)
        return self.faults.reordered(
            (policy, trial)
            for policy, trial in self._order(tuple(policies))
            if (policy, trial.id) in to_run and (conditions is None or trial.condition in conditions)
        )

    def start(self, policy: str, trial: Trial) -> Job:
        pictures = stored_pictures(self._study.root, trial.pictures)  # It may raise, so it comes first.
        job = self._job(self._store.start_attempt(policy, trial.id), policy, trial)
        return replace(job, pictures=pictures)

    def commit(self, job: Job, outcome: Outcome) -> Commit:
        outcome = self._save(job, outcome)
        if outcome.verdict and self._config.judge == "operator":  # Only the guard scores before the person.
            notice = f"Attempt {job.attempt} failed for an unsafe action. {outcome.verdict.note}"
            return Commit(outcome, notice=notice)
        if outcome.verdict and self._judge and not self._warned_of_the_judge:
            self._warned_of_the_judge = True
            warnings.warn(
                "The protocol gives verdicts of its own. `judge` is asked only where it gives none.",
                stacklevel=1,
            )
        outcome = self._have_judged(job, outcome)
        if not (void := outcome.void):
            return Commit(outcome)
        slot = (job.policy, job.trial.id)
        retries_left = self.snapshot.retry_limit(slot) - self._retries_used[slot]
        retry = retries_left >= 0
        # A fault's own words can name a model or its server.
        hidden = self.snapshot.blind and void.is_a_breakdown and not outcome.reason_is_safe
        reason = "The fault's details are kept for the report." if hidden else void.reason
        fate = "is set aside for now" if self.faults.is_set_aside(*slot) else "will be run again"
        fate = fate if retry else "is out of retries"
        if self.early_stopping and not self.early_stopping.is_needed(*slot):
            retry, fate = False, "is no longer needed"
        notice = f"Attempt {job.attempt} is void, and {job.trial.id} {fate}."
        return Commit(
            outcome,
            retry,
            notice=notice if reason == outcome.halt else f"{notice} {reason}",
            void_reason=reason,
            blames_the_trial=void.cause == "fault" and retries_left == -1,
        )

    def recover(self) -> None:
        self.refresh()
        self._recover()

    def _schedule(self, policies: Sequence[str]) -> list[Queued]:
        seed, rule = self._config.seed, self.early_stopping
        families = rule.plan.families if rule else ordered_families(self.snapshot.trials, seed)
        return schedule_families(families, policies, seed, self._config.block_size)

    def _have_judged(self, job: Job, outcome: Outcome) -> Outcome:
        if not outcome.recording or outcome.verdict or outcome.void:
            return outcome
        if self._judge is None and self._config.judge == "operator":
            return outcome
        if self._judge is None:
            raise RuntimeError(f"The protocol gave attempt {job.attempt} no verdict, and there is no judge.")
        answer = self._judge.judge(job.trial, outcome.recording)
        self._store.add(job.attempt, answer)
        if isinstance(answer, Void):
            self._retries_used[job.policy, job.trial.id] += answer.uses_a_retry
        return outcome.model_copy(update={"void" if isinstance(answer, Void) else "verdict": answer})

    def _charged(self, job: Job, void: Void | None) -> Void | None:
        """The void to store. A fault that could be an outage does not use a trial's last retry."""
        slot = (job.policy, job.trial.id)
        has_no_retry = self._retries_used[slot] == self.snapshot.retry_limit(slot)
        ends_the_trial = void and void.cause == "fault" and has_no_retry
        if void and ends_the_trial and not self.faults.blames_the_trial(slot, self._to_run_now):
            void = void.model_copy(update={"cause": "interrupted", "outage": True})
        if void:
            self._retries_used[slot] += void.uses_a_retry
        self.faults.add(job.attempt, slot, void)
        return void

    def _to_run_now(self) -> set[Slot]:
        return _to_run(self._store.updated(self.snapshot))

    def _save(self, job: Job, outcome: Outcome) -> Outcome:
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
        outcome = outcome.model_copy(update={"void": self._charged(job, outcome.void)})
        with self._store.transaction():
            for fact in (outcome.recording, outcome.verdict, outcome.void):
                if fact is not None:
                    self._store.add(job.attempt, fact)
        clear(job)
        return outcome

    def _recover(self) -> None:
        snapshot = self.snapshot
        self._refuse_another_dataset(snapshot)
        self._refuse_later_files(snapshot)
        trials = {trial.id: trial for trial in snapshot.trials}
        jobs = [
            self._job(attempt.id, attempt.policy, trials[attempt.trial])
            for attempt in snapshot.attempts
            if not (attempt.recording or attempt.verdict or attempt.void)
        ]
        outcomes = [self._found(job) for job in jobs]
        for job, outcome in zip(jobs, outcomes, strict=True):
            self._save(job, outcome)
        shutil.rmtree(self._staging, ignore_errors=True)

    def _found(self, job: Job) -> Outcome:
        """The outcome of an attempt that the store has begun and not ended."""
        trace = trace_path(self._study.root, job.attempt)
        if (job.folder / _OUTCOME).exists():
            outcome = read_sealed(job, self._recorder)
            if trace.exists() and job.trace_path.exists() and not filecmp.cmp(trace, job.trace_path, False):
                raise another_attempt(job.folder, job.attempt)
            return outcome
        if crash := read_crash(job.folder):
            return crash
        if trace.exists() or (self._recorder and self._recorder.holds(job.attempt)):
            # Its files keep their number, which no later attempt takes.
            reason = "The study was copied before its result was stored. Its recording is kept, and not used."
        else:
            reason = "Proctor was stopped." if job.folder.exists() else "Proctor was stopped before it began."
        return Outcome(void=Void(cause="interrupted", reason=reason))

    def _refuse_another_dataset(self, snapshot: Snapshot) -> None:
        """Results and episodes would share numbers with the wrong ones, and link to the wrong videos."""
        if self._recorder is None:
            return
        dataset, episodes = self._study.root / _EPISODES, self._recorder.episodes()
        for attempt in snapshot.attempts:
            saved = episodes.pop(attempt.id, None)
            if saved is None and attempt.recording and attempt.recording.episode_index is not None:
                raise ProctorError(
                    f"{dataset} lacks the episode of attempt {attempt.id}. "
                    "Put the folder back, or restore it from the same copy as study.sqlite."
                )
            if saved and not _could_be_its_own(saved, attempt):
                raise ProctorError(
                    f"Episode {saved.index} of {dataset} is another recording of attempt {attempt.id} than "
                    f"the one in study.sqlite. They belong to different copies. {_ONE_COPY}."
                )
        if episodes:
            raise ProctorError(
                f"{dataset} has an episode of attempt {min(episodes)}, and study.sqlite is older and has no "
                "such attempt. Copy study.sqlite again from where the episodes came, once no run is using it."
            )

    def _refuse_later_files(self, snapshot: Snapshot) -> None:
        """New attempts would take their numbers, and then replace them or pass for their owners."""
        root, last = self._study.root, max((attempt.id for attempt in snapshot.attempts), default=0)
        later = [trace_path(root, attempt) for attempt in traced_attempts(root) if attempt > last]
        later += [
            self._staging / str(attempt) for attempt in sealed_attempts(self._staging) if attempt > last
        ]
        if later:
            raise ProctorError(
                f"{root / 'study.sqlite'} is older than these, and has no record of their attempts:\n"
                f"{listed([str(path) for path in later])}\nCopy it again from where they came, once no run "
                "is using it. Or move them out of the study, to run those attempts again."
            )

    def _job(self, attempt: int, policy: str, trial: Trial) -> Job:
        seed = derive_seed(self._study.manifest.seed, trial.id)
        return Job(attempt, policy, trial, seed, self._staging / str(attempt))


def _to_run(snapshot: Snapshot) -> set[Slot]:
    return snapshot.remaining - {(attempt.policy, attempt.trial) for attempt in snapshot.unjudged}


def _could_be_its_own(saved: SavedEpisode, attempt: Attempt) -> bool:
    if not (recording := attempt.recording):
        return attempt.void is not None or saved.trial == attempt.trial
    return (saved.index, saved.trial, saved.frames) == (
        recording.episode_index,
        attempt.trial,
        recording.frames,
    )
