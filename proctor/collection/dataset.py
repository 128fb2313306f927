"""A dataset of demonstrations, and what it stores about how it was collected.

An episode is staged whole, then its fate is written down, then it joins the dataset, and only then is its
staged folder cleared. Every step can be repeated, so a kill at any point loses nothing that was staged.
"""

import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from proctor.arm.home import HomeQuestion, Pose, choose_home, with_home
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.seeds import derive_seed
from proctor.core.utils import durable
from proctor.core.utils.files import read_json
from proctor.core.utils.locks import sole_writer
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen
from proctor.datasets import journal, layout
from proctor.datasets.decisions import decide, read_decisions
from proctor.datasets.layout import FORMAT_VERSION
from proctor.datasets.recorder import Recorder
from proctor.datasets.repair import Rewind
from proctor.datasets.tools.metadata import DERIVATION
from proctor.datasets.tools.source import Dataset
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.protocol import Commit, Job, Outcome
from proctor.engine.repair import Repair, is_staged_whole, mending
from proctor.engine.staging import (
    another_attempt,
    clear,
    read_crash,
    read_sealed,
    sealed_attempts,
    staging_folder,
)
from proctor.policies.training_data import TrainingPoses
from proctor.study.matrix import Matrix
from proctor.study.records import Trial
from proctor.study.scene_keys import scene_key

Fate = Literal["kept", "redone", "discarded", "failed"]
"""A trial that is `redone` comes again at once, and one that is `discarded` after all the others.
`failed` is a policy's try that ended in a fault, or that the twin did not pass."""

_PLAN, _TAKES = f"{layout.COLLECTION}/plan.json", f"{layout.COLLECTION}/takes"
_TRIAL, _REMARKS = "take.json", "remarks.json"

_FILE = f"{layout.COLLECTION}/home.json"


PLAN_VERSION = 2
"""Of a plan whose episodes have columns that version 1 would leave out: takeovers, or a study's failures."""


class TakeDecision(NamedTuple):
    """What a person makes of a take."""

    fate: Fate
    success: bool | None = None
    """The outcome of an attempt with takeovers, which is kept even if it failed."""


class FrozenPlan(Frozen, extra="ignore"):
    """What a dataset is to hold, as it was first planned."""

    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    instruction: str = ""
    """In place of trials: the first run's free instruction. A later run may give another."""
    trials: tuple[Trial, ...] = ()
    matrices: tuple[Matrix, ...] = ()
    takeover: bool = False
    """Its episodes are a policy's attempts, with corrections."""
    failures_of: str = ""
    """The name of the study whose failed trials these are."""

    @property
    def free(self) -> bool:
        return bool(self.instruction)


class Started(Frozen):
    """Whose take a staged folder holds, and of which trial."""

    format_version: int = FORMAT_VERSION
    by: str
    trial: Trial


class Remarks(Frozen):
    """What a person should know before keeping an episode, and what it was recorded with."""

    format_version: int = FORMAT_VERSION
    passed: bool | None = None
    """By the twin's success detector, where there is one."""
    warnings: tuple[str, ...] = ()
    measured: dict[str, Any] = {}
    """The devices' calibration, and the check of the table."""


class Take(Frozen):
    """One try at one demonstration, and what became of it."""

    format_version: int = FORMAT_VERSION
    attempt: int
    trial: str
    instruction: str
    by: str
    """A policy's name, or what the person steered with."""
    fate: Fate
    note: str = ""
    remarks: Remarks | None = None
    success: bool | None = None
    """Stored only for an attempt with takeovers."""


def read_plan(root: Path) -> FrozenPlan | None:
    if not (path := root / _PLAN).exists():
        return None
    with journal.explaining_damage(path):
        stored = read_json(path)
        refuse_newer(stored.get("format_version"), PLAN_VERSION, path)
        return FrozenPlan.model_validate(stored)


def write_remarks(job: Job, remarks: Remarks) -> None:
    durable.write_text(job.folder / _REMARKS, remarks.model_dump_json())


def read_remarks(job: Job) -> Remarks | None:
    path = job.folder / _REMARKS
    return journal.read(Remarks, path) if path.exists() else None


@contextmanager
def open_collection(
    root: Path, plan: FrozenPlan, config: StudyConfig, show: OnProgress = lambda progress: None
) -> Iterator["Collection"]:
    """Freezes the plan if the dataset is new, and holds its write lock. `show` hears of any repair."""
    if (root / DERIVATION).exists():
        raise ProctorError(
            f"{root} was written by `proctor dataset`, and takes no more episodes. To record its missing "
            "episodes again, go back to the folder that you collected into: `proctor collect FOLDER "
            "--withdraw N`, with the numbers that you dropped. `train` and `merge` then leave those out."
        )

    def open_it() -> Collection:
        return Collection(root, plan, Recorder(root, rig_spec(config)), config.max_retries)

    durable.make_folder(root)
    with _locked(root):
        if not (root / _PLAN).exists():
            Recorder(root, rig_spec(config))  # It refuses a folder that holds other files.
            if (root / layout.MANIFEST).exists():
                raise ProctorError(
                    f"{root} was not made by `proctor collect`. Collect into a new folder, "
                    "then join the two with `proctor dataset merge`."
                )
            durable.make_folder(root / _TAKES)
            durable.write_text(root / _PLAN, plan.model_dump_json())
        yield mending(open_it, partial(_plan_repair, root), show)


def repair_collection(root: Path) -> list[str]:
    """Mend a collection that was copied while in use. Returns what was done."""
    with _locked(root):
        repair = _plan_repair(root)
        return repair.carry_out() if repair.is_needed else []


def _locked(root: Path) -> AbstractContextManager[None]:
    return sole_writer(root / ".lock", f"Another Proctor is collecting into {root}. Stop it first.")


def _read_takes(root: Path) -> dict[int, Take]:
    takes = (journal.read(Take, path) for path in (root / _TAKES).glob("[!.]*.json"))
    return {take.attempt: take for take in sorted(takes, key=lambda take: take.attempt)}


def _plan_repair(root: Path) -> Repair:
    takes, staging = _read_takes(root), staging_folder(root)
    kept = {attempt: take.trial for attempt, take in takes.items() if take.fate == "kept"}

    def can_stay_staged(attempt: int) -> bool:
        if not (path := staging / str(attempt) / _TRIAL).exists():
            return False
        started, take = journal.read(Started, path), takes.get(attempt)
        is_its_own = take is None or (take.trial, take.by) == (started.trial.id, started.by)
        return is_its_own and is_staged_whole(Job(attempt, started.by, started.trial, 0, path.parent))

    rewind = Rewind.plan(root, lambda episode: kept.get(episode.attempt) == episode.saved.trial)
    sealed = sealed_attempts(staging)
    unusable = [attempt for attempt in sealed if not can_stay_staged(attempt)]
    held = {episode.attempt for episode in rewind.kept}
    lost = sorted(kept.keys() - held - set(sealed).difference(unusable))
    files = [*(root / _TAKES / f"{n}.json" for n in lost), *(staging / str(n) for n in unusable)]
    return Repair(root, rewind, files, {*lost, *unusable} - held)


class Collection:
    """A dataset of demonstrations, to which the engine commits takes.

    The caller must hold the write lock. An interrupted commit is recovered on construction.
    """

    def __init__(self, root: Path, plan: FrozenPlan, recorder: Recorder, max_retries: int) -> None:
        self.root, self.plan, self._recorder, self._max_retries = root, plan, recorder, max_retries
        self._takes: dict[int, Take] = {}
        self._indices: dict[int, int] = {}
        self._times_kept: Counter[str] = Counter()
        self._failures: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for take in _read_takes(root).values():
            self._remember(take)
        self.undecided: list[tuple[Job, Outcome]] = []
        """Episodes that are staged whole, and that a person has yet to keep or drop."""
        self._withdrawn: set[int] = set()
        self.recover()
        if self.saved:
            self._withdrawn = set(read_decisions(Dataset.open(root)).dropped)
        self._last_attempt = max([0, *self._takes, *(job.attempt for job, _ in self.undecided)])

    @property
    def takes(self) -> list[Take]:
        return list(self._takes.values())

    @property
    def saved(self) -> list[Take]:
        """The takes that became episodes, withdrawn or not."""
        return [take for take in self.takes if take.fate == "kept"]

    @property
    def episodes(self) -> dict[int, Take]:
        """The takes that count, by their `episode_index`, in order."""
        attempts = {index: attempt for attempt, index in self._indices.items()}
        return {index: self._takes[attempts[index]] for index in sorted(attempts.keys() - self._withdrawn)}

    @property
    def kept(self) -> list[Take]:
        return list(self.episodes.values())

    @property
    def videos(self) -> Iterator[str]:
        """Relative to the root."""
        return self._recorder.videos(len(self.saved))

    def count(self, fate: Fate) -> Counter[str]:
        """For each trial."""
        return Counter(take.trial for take in self.takes if take.fate == fate)

    def remaining(self) -> list[Trial]:
        """In the plan's order, but with those that were put off last."""
        kept = {take.trial for take in self.kept}
        put_off = {take.trial: take.attempt for take in self.takes if take.fate == "discarded"}
        trials = (trial for trial in self.plan.trials if trial.id not in kept)
        return sorted(trials, key=lambda trial: put_off.get(trial.id, 0))

    def worth_trying(self, policy: str) -> list[Trial]:
        """What remains, less what awaits a person's review and what this policy has failed too often."""
        waiting = {job.trial.id for job, _ in self.undecided}
        return [
            trial for trial in self.remaining() if trial.id not in waiting and self._may_try(policy, trial)
        ]

    def start(self, policy: str, trial: Trial) -> Job:
        """For a person's take, `policy` is what they steer with."""
        self._last_attempt += 1
        job = self._job(self._last_attempt, policy, trial)
        durable.make_folder(job.folder)
        durable.write_text(job.folder / _TRIAL, Started(by=policy, trial=trial).model_dump_json())
        return job

    def commit(self, job: Job, outcome: Outcome) -> Commit:
        """Keep a success and drop a failed demonstration. An episode with no verdict is left undecided."""
        verdict, void = outcome.verdict, outcome.void
        if verdict and (verdict.success or self.plan.takeover):
            self.decide(job, "kept", success=verdict.success if self.plan.takeover else None)
            return Commit(outcome)
        if verdict:
            why_not = verdict.note or verdict.failure_mode or "The twin did not pass it."
        elif void:
            why_not = void.reason
        else:
            self.undecided.append((job, outcome))
            return Commit(outcome, counts=False)
        self.decide(job, "redone" if void and void.cause == "interrupted" else "failed", why_not)
        retry = self._may_try(job.policy, job.trial)
        notice = f"{job.trial.id} is left out, because {job.policy} could not demonstrate it: {why_not}"
        return Commit(outcome, retry, counts=False, notice="" if retry else notice, void_reason=why_not)

    def recover(self) -> None:
        self.undecided = []
        for job, outcome in self._find_staged():
            self.commit(job, outcome)

    def withdraw(self, episodes: Sequence[int]) -> None:
        """Drop episodes as `proctor review` does, so that their trials come again. Their files stay."""
        if unknown := [index for index in episodes if not 0 <= index < len(self.saved)]:
            held = f"Its episodes are 0 to {len(self.saved) - 1}" if self.saved else "It has none yet"
            raise ProctorError(f"{self.root} has no episode {unknown[0]} to withdraw. {held}.")
        for index in episodes:
            if index not in self._withdrawn:
                decide(Dataset.open(self.root), index, "drop", "collect", reason="withdrawn")
                self._withdrawn.add(index)

    def decide(self, job: Job, fate: Fate, note: str = "", *, success: bool | None = None) -> None:
        trial = job.trial
        take = Take(
            attempt=job.attempt,
            trial=trial.id,
            instruction=trial.instruction,
            by=job.policy,
            fate=fate,
            note=note,
            remarks=read_remarks(job),
            success=success,
        )
        text = take.model_dump_json(exclude={"success"} if success is None else None)
        with layout.explaining_disk_errors(self.root):
            durable.make_folder(self.root / _TAKES)
            durable.write_text(self.root / _TAKES / f"{job.attempt}.json", text)
        self._remember(take)
        self._carry_out(take, job)
        self.undecided = [(other, outcome) for other, outcome in self.undecided if other != job]

    def _may_try(self, policy: str, trial: Trial) -> bool:
        return self._failures[trial.id][policy] <= self._max_retries

    def _remember(self, take: Take) -> None:
        self._takes[take.attempt] = take
        self._times_kept[take.trial] += take.fate == "kept"
        if take.fate == "failed":
            self._failures[take.trial][take.by] += 1

    def _carry_out(self, take: Take, job: Job) -> None:
        if take.fate == "kept":
            columns: dict[str, str | bool] = {"setup": json.dumps(job.trial.setup)}
            if self.plan.format_version >= PLAN_VERSION:
                columns["scene"] = scene_key(job.trial)
            if self.plan.takeover:
                columns |= {"policy": take.by, "success": bool(take.success)}
            self._indices[take.attempt] = self._recorder.commit(job.episode_folder, **columns).index
        clear(job)

    def _find_staged(self) -> list[tuple[Job, Outcome]]:
        """Nothing is changed until the takes, the episodes and what is staged are known to agree."""
        staging, found = staging_folder(self.root), []
        for attempt in sealed_attempts(staging):
            job, take = self._staged_job(attempt), self._takes.get(attempt)
            is_dropped = take is not None and take.fate != "kept"
            outcome = read_sealed(job, None if is_dropped else self._recorder)
            if outcome.has_episode and take and (take.trial, take.by) != (job.trial.id, job.policy):
                raise another_attempt(job.folder, attempt)
            if outcome.has_episode:
                found.append((job, outcome))
        whole = {job.attempt for job, _ in found}
        self._refuse_other_episodes(staged=whole)
        for folder in staging.glob("*"):
            if not folder.name.isdecimal() or (attempt := int(folder.name)) in whole:
                continue
            if attempt not in self._takes and (folder / _TRIAL).exists() and (crash := read_crash(folder)):
                found.append((self._staged_job(attempt), crash))
            else:
                shutil.rmtree(folder)
        for job, _ in found:
            if job.attempt in self._takes:
                self._carry_out(self._takes[job.attempt], job)
        return [(job, outcome) for job, outcome in found if job.attempt not in self._takes]

    def _refuse_other_episodes(self, staged: set[int]) -> None:
        """A new take would be given an episode's number, and be dropped as if it were saved already."""
        episodes = self._recorder.episodes()
        self._indices = {attempt: saved.index for attempt, saved in episodes.items()}
        for take in self.saved:
            if take.attempt not in episodes and take.attempt not in staged:
                raise ProctorError(f"{self.root} lacks its episode of {take.trial}. Restore it from a copy.")
        kept = {take.attempt: take.trial for take in self.saved}
        for attempt, saved in sorted(episodes.items()):
            if kept.get(attempt) != saved.trial:
                raise ProctorError(
                    f"{self.root / _TAKES} does not say that episode {saved.index} was kept, so it is older "
                    "than the episodes or from another copy. Copy it again from where they came. Or collect "
                    "the rest into a new folder, and join the two with `proctor dataset merge`."
                )

    def _staged_job(self, attempt: int) -> Job:
        started = journal.read(Started, staging_folder(self.root) / str(attempt) / _TRIAL)
        return self._job(attempt, started.by, started.trial)

    def _job(self, attempt: int, by: str, trial: Trial) -> Job:
        # With the same seed, a policy would repeat an episode that was withdrawn.
        tries = self._failures[trial.id].total() + self._times_kept[trial.id]
        seed = derive_seed(self.plan.config["seed"], trial.id, tries)
        return Job(attempt, by, trial, seed, staging_folder(self.root) / str(attempt))


class _HomeFile(Frozen):
    format_version: int = layout.FORMAT_VERSION
    pose: Pose


def with_the_datasets_home(
    collection: Collection,
    config: StudyConfig,
    trained: Sequence[TrainingPoses],
    ask: Callable[[HomeQuestion], Pose],
) -> StudyConfig:
    """The config, with a home for each joint. A person is asked until the dataset has an episode."""
    spec, path = rig_spec(config), collection.root / _FILE
    if spec.has_truth or spec.has_home:
        return config
    if not path.exists() or not (collection.saved or collection.undecided):
        durable.write_text(path, _HomeFile(pose=choose_home(config, trained, ask)).model_dump_json())
    return with_home(config, journal.read(_HomeFile, path).pose)
