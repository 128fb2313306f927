"""The queues of rollouts to label, and saving the raters' labels."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from proctor.core.errors import ProctorError
from proctor.study.folder import Study
from proctor.study.labels import IMPORT_RATER, Consensus, Label, LogEntry
from proctor.study.origins import GUARD, judge_of, was_imported
from proctor.study.records import Attempt, Recording, Trial
from proctor.study.review import RaterRecord, records, rescore
from proctor.study.snapshot import Snapshot
from proctor.study.store import Store

Queue = Literal["failed", "unsure", "unscored", "all", "disagreements"]


@dataclass(frozen=True)
class LabelItem:
    """A recorded attempt that can be labelled."""

    handle: str
    """The opaque id that the page uses.

    The attempt's number, or its position in a list, could reveal its policy.
    """
    attempt: int
    trial: Trial
    recording: Recording
    record: RaterRecord
    stages: tuple[str, ...] = ()
    """The names of its task's stages, if it has any."""

    @property
    def consensus(self) -> Consensus:
        return self.record.consensus

    @property
    def ended_by_guard(self) -> bool:
        verdict = self.record.before_review
        return verdict is not None and judge_of(verdict) == GUARD

    def is_in(self, queue: Queue) -> bool:
        """Whether the rollout belongs in a queue.

        One rater's work never removes it from another rater's queue.
        """
        verdict = self.record.before_review
        match queue:
            case "failed":
                return (verdict is not None and not verdict.success) or any(
                    label.failure_mode for label in self.consensus.ratings.values()
                )
            case "unsure":
                return verdict is not None and verdict.unsure
            case "unscored":
                return verdict is None
            case "disagreements":
                return self.consensus.disputed
            case "all":
                return True


@dataclass(frozen=True)
class RaterView:
    """The study's rollouts and labels at one moment."""

    snapshot: Snapshot

    @cached_property
    def rollouts(self) -> dict[str, LabelItem]:
        """The rollouts by handle.

        They are sorted by handle, which gives every rater the same shuffled order.
        """
        study = self.snapshot
        trials, judged = (
            {trial.id: trial for trial in study.trials},
            records(study.verdict_log, study.label_log),
        )
        found = (
            LabelItem(
                _handle(attempt),
                attempt.id,
                trials[attempt.trial],
                attempt.recording,
                judged[attempt.id],
                study.manifest.report.stages.get(trials[attempt.trial].task, ()),
            )
            for attempt in study.attempts
            if attempt.recording
            and not attempt.void
            and (attempt.recording.videos or _is_a_failure_to_replay(study, attempt, judged[attempt.id]))
        )
        return {rollout.handle: rollout for rollout in sorted(found, key=lambda rollout: rollout.handle)}

    def rollout(self, handle: str) -> LabelItem:
        if handle not in self.rollouts:
            raise ProctorError("The study has no such rollout. Reload the page.")
        return self.rollouts[handle]

    def rater(self, typed: str) -> str:
        """The stored spelling of a rater's name. Names that differ only in letter case are the same rater."""
        name = " ".join(typed.split())
        if not name or name.casefold() == IMPORT_RATER:
            raise ProctorError("Give your own name, so that your labels can be told from others'.")
        known = (entry.judgement.author for entry in self.snapshot.label_log if _from_page(entry))
        return next((author for author in known if author.casefold() == name.casefold()), name)

    def last_settlement(self, rollout: LabelItem) -> LogEntry[Label] | None:
        own = (entry for entry in reversed(self.snapshot.label_log) if entry.attempt == rollout.attempt)
        return next((entry for entry in own if entry.judgement.role == "settlement"), None)

    def last_label(self, rater: str) -> LogEntry[Label] | None:
        newest_first = filter(_from_page, reversed(self.snapshot.label_log))
        return next((entry for entry in newest_first if entry.judgement.author == rater), None)


class LabelService:
    """Reads a study for the labelling page, and saves and undoes labels.

    A run may go on meanwhile. Only a rollout with no verdict needs the write lock, as a run may yet judge it.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.codebook = study.manifest.report.vocabulary.codebook
        self._lock = threading.RLock()
        self._read_at = self._stamp()
        self._view = RaterView(study.snapshot())

    def view(self) -> RaterView:
        with self._lock:
            if (stamp := self._stamp()) != self._read_at:
                self._view, self._read_at = RaterView(self.study.snapshot()), stamp
            return self._view

    def save(self, handle: str, label: Label, settlement_seen: int | None = None) -> None:
        """A settlement replaces another rater's only if `settlement_seen` is that one's id."""
        is_unjudged = self.view().rollout(handle).record.before_review is None
        with self._saving(alone=is_unjudged) as (store, view):
            rollout, rater = view.rollout(handle), view.rater(label.author)
            last = view.last_settlement(rollout) if label.role == "settlement" else None
            if last and last.id != settlement_seen and last.judgement.author != rater:
                raise ProctorError(
                    f"{last.judgement.author} settled this while you were looking at it. Their settlement is "
                    "now shown. To replace it, give yours again."
                )
            store.add(rollout.attempt, self._checked(rollout, label.model_copy(update={"author": rater})))
            rescore(store, [rollout.attempt], rater)

    def undo(self, rater: str, label_id: int) -> LogEntry[Label]:
        """Undo the rater's latest label.

        The id must match, so that a request sent twice undoes only one label.
        """
        with self._saving() as (store, view):
            last = view.last_label(rater)
            if last is None or last.id != label_id:
                raise ProctorError("That label has been undone or replaced already. Reload the page.")
            store.undo("labels", last.id, rater)
            rescore(store, [last.attempt], rater)
        return last

    def _checked(self, rollout: LabelItem, label: Label) -> Label:
        if label.role == "settlement" and not (
            rollout.consensus.disputed and label.author in rollout.consensus.ratings
        ):
            raise ProctorError(
                "Only a rater of this rollout can settle it, and only while its raters disagree."
            )
        if label.moment_s is not None and label.moment_s > rollout.recording.duration_s + 1:
            raise ProctorError("The decisive moment is after the end of the rollout. Mark it again.")
        changes: dict[str, object] = {"codebook": self.codebook.edition}
        if not label.failure_mode or rollout.ended_by_guard:  # A failure by the guard always scores 0.
            changes["stages_completed"] = None
        elif label.stages_completed is not None and label.stages_completed >= len(rollout.stages):
            raise ProctorError("A failure of this task cannot complete that many stages. Choose another.")
        if label.failure_mode:
            mode, flags = self.codebook.apply(rollout.trial.condition, label.failure_mode, label.flags)
            return label.model_copy(update=changes | {"failure_mode": mode, "flags": flags})
        if not rollout.recording.videos:
            raise ProctorError("The protocol's rules scored this attempt as a failure. Choose its mode.")
        if rollout.ended_by_guard:
            raise ProctorError(
                "The safety guard ended this rollout, which is always a failure. Choose its mode."
            )
        return label.model_copy(update=changes | {"flags": (), "moment_s": None})

    @contextmanager
    def _saving(self, *, alone: bool = False) -> Iterator[tuple[Store, RaterView]]:
        with self._lock, self.study.writing() if alone else self.study.labelling() as store:
            with store.transaction():
                view, version = self.view(), store.version()
                yield store, view
                # Only the logs have changed, and they are all that a view reads judgements from.
                saved = replace(view.snapshot, verdict_log=store.verdict_log(), label_log=store.label_log())
            self._view, self._read_at = RaterView(saved), self._stamp()
            if store.version() != version:  # A run has written since, so the next view is read afresh.
                self._read_at = (0, 0)

    def _stamp(self) -> tuple[int, int]:
        status = (self.study.root / "study.sqlite").stat()
        return status.st_mtime_ns, status.st_size


def _is_a_failure_to_replay(study: Snapshot, attempt: Attempt, record: RaterRecord) -> bool:
    """An agent's attempt is scored by the protocol's rules, so raters only name the modes of its failures."""
    verdict = record.before_review
    is_traced = study.manifest.report.attempts == "journeys" and not was_imported(attempt)
    return is_traced and verdict is not None and not verdict.success


def _handle(attempt: Attempt) -> str:
    facts = f"{attempt.id} {attempt.started_at} {attempt.policy} {attempt.trial}"
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


def _from_page(entry: LogEntry[Label]) -> bool:
    return entry.judgement.role != "imported"
