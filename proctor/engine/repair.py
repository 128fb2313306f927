"""Mending a study or a collection whose parts are from different moments, as in a copy made while it ran.

A result stays only if it has its own episode, and a file stays only if its attempt is on record. The rest is
set aside, and those attempts are run again. Every step can be repeated after a kill.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.set_aside import repair_command, set_aside
from proctor.core.utils.versions import NewerFormatError
from proctor.core.utils.words import counted
from proctor.datasets import staged
from proctor.datasets.repair import Rewind, WholeEpisode
from proctor.datasets.tools.source import STUDY_EPISODES
from proctor.engine.protocol import EvalProtocol, Job, Judge
from proctor.engine.staging import StudyCommitter, read_sealed, sealed_attempts, staging_folder
from proctor.study.folder import Study
from proctor.study.origins import was_imported
from proctor.study.records import Amendment, Attempt
from proctor.study.store import Store
from proctor.study.trajectory import trace_path, traced_attempts

_MOST_MENDED_UNASKED = 1
"""A run mends a folder by itself if that costs no more attempts than a kill does."""
_LACKED_ITS_EPISODE = "The study was copied while it ran, and the copy lacks this attempt's episode."
_HALF_STORED = "The study was copied while this result was stored, and the copy has only part of it."


@dataclass(frozen=True)
class Repair:
    """What it takes to mend a folder."""

    root: Path
    rewind: Rewind
    files: Sequence[Path]
    """To be set aside, besides the dataset's."""
    attempts: set[int]
    """Those whose work is lost."""
    give_up: Callable[[], None] = lambda: None
    """Takes back the results whose episodes are lost."""

    @property
    def is_needed(self) -> bool:
        return bool(self.attempts or self.files or self.rewind.files or self.rewind.rebuilds)

    @property
    def cost(self) -> int:
        """How many attempts are lost. An episode that lacks some files may not say whose it is."""
        return max(len(self.attempts), self.rewind.episodes_set_aside)

    def carry_out(self) -> list[str]:
        """Returns what to tell the user."""
        self.give_up()  # First, so that no result points at an episode's number once that is free.
        told = [f"Mended {self.root}, whose parts were from different moments."]
        if self.attempts:
            noun = "attempts" if len(self.attempts) > 1 else "attempt"
            numbers = ", ".join(map(str, sorted(self.attempts)))
            told.append(f"To be run again without using a retry, since a part is missing: {noun} {numbers}.")
        if (files := [*self.files, *self.rewind.files]) or self.rewind.rebuilds:
            told.append(set_aside(self.root, files, copies=self.rewind.rewritten))
        if self.rewind.rebuilds:
            self.rewind.rebuild()
            told.append(f"The dataset now has {counted(len(self.rewind.kept), 'episode')}.")
        return told


def mending[Opened](open_it: Callable[[], Opened], plan: Callable[[], Repair], show: OnProgress) -> Opened:
    """Open a folder to add to it. If it is refused, make a small repair, or name the command for a large."""
    try:
        return open_it()
    except NewerFormatError:
        raise
    except ProctorError as refusal:
        try:
            repair = plan()
        except ProctorError:
            raise refusal from None
        if not repair.is_needed:
            raise
        if repair.cost > _MOST_MENDED_UNASKED or repair.rewind.lacks_files:
            raise ProctorError(
                f"{refusal}\nIf there is no better copy, {repair_command(repair.root)} sets "
                f"{counted(max(repair.cost, 1), 'attempt')} aside, to be run again."
            ) from None
    show(Progress(0, 0, "\n".join(repair.carry_out())))
    return open_it()


def open_committer(
    study: Study, store: Store, protocol: EvalProtocol, judge: Judge | None, show: OnProgress
) -> StudyCommitter:
    """The study's committer, after any small repair that the study needs."""
    committer = mending(
        partial(StudyCommitter, study, store, protocol, judge), partial(plan_repair, study, store), show
    )
    if halves := [a for a in committer.snapshot.attempts if _is_half_stored(study, protocol, a)]:
        for attempt in halves:
            store.give_up(attempt.id, _HALF_STORED)
            show(Progress(0, 0, f"Attempt {attempt.id} is void, and will be run again. {_HALF_STORED}"))
        committer.refresh()
    return committer


def plan_repair(study: Study, store: Store) -> Repair:
    snapshot, staging = study.snapshot(), staging_folder(study.root)
    attempts, trials = {a.id: a for a in snapshot.attempts}, {trial.id: trial for trial in snapshot.trials}

    def belongs(episode: WholeEpisode) -> bool:
        if not (attempt := attempts.get(episode.attempt)) or attempt.trial != episode.saved.trial:
            return False
        saved, recording = episode.saved, attempt.recording
        return not recording or (recording.episode_index, recording.frames) == (saved.index, saved.frames)

    def can_stay_staged(number: int) -> bool:
        if not (attempt := attempts.get(number)):
            return False
        job = Job(number, attempt.policy, trials[attempt.trial], 0, staging / str(number))
        return bool(attempt.recording or attempt.verdict or attempt.void) or is_staged_whole(job)

    rewind = Rewind.plan(study.root / STUDY_EPISODES, belongs)
    kept = {episode.attempt for episode in rewind.kept}
    lost = [a.id for a in snapshot.attempts if _has_an_episode(a) and a.id not in kept]
    traces = [number for number in traced_attempts(study.root) if number not in attempts]
    unusable = [number for number in sealed_attempts(staging) if not can_stay_staged(number)]

    def give_up() -> None:
        if lost and snapshot.manifest.judged_blind and snapshot.complete and not snapshot.was_unblinded:
            with store.transaction():  # Its results could be read, so what is run again is not blind.
                store.add_amendment(
                    Amendment(kind="unblind", reason="It was complete before it was repaired.")
                )
        for number in lost:
            store.give_up(number, _LACKED_ITS_EPISODE)

    files = [*(trace_path(study.root, n) for n in traces), *(staging / str(n) for n in unusable)]
    return Repair(study.root, rewind, files, {*lost, *traces, *unusable}, give_up)


def is_staged_whole(job: Job) -> bool:
    """Whether the job's folder holds its own outcome, with all the files that go with it."""
    try:
        if not read_sealed(job, None).has_episode:
            return True
        folder = job.episode_folder
        return not staged.first_missing(folder) and staged.read_summary(folder).trial == job.trial.id
    except NewerFormatError:
        raise
    except ProctorError:
        return False


def _has_an_episode(attempt: Attempt) -> bool:
    recording = attempt.recording
    return recording is not None and recording.episode_index is not None and not was_imported(attempt)


def _is_half_stored(study: Study, protocol: EvalProtocol, attempt: Attempt) -> bool:
    """A recording and its verdict are stored at once, but on different pages of the file."""
    if attempt.void or bool(attempt.recording) == bool(attempt.verdict):
        return False
    if attempt.recording:
        return protocol.traits.judges_itself and not was_imported(attempt)
    return trace_path(study.root, attempt.id).exists()
