"""A seeded state machine. It resumes a study or a collection again and again, and meddles with each run.

After every step, nothing saved is lost, each result has its own recording, and nothing counts twice. After
the last, the plan can be finished.
"""

import os
import shutil
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import proctor
from proctor.api.stop_rules import stop_rules
from proctor.arm.operator import Undo
from proctor.arm.session import OperatorSession
from proctor.console.label.service import LabelService
from proctor.core.utils.signals import EXIT_CODE, SIGNALS
from proctor.datasets import layout
from proctor.datasets.journal import read
from proctor.datasets.recorder import SavedEpisode
from proctor.engine.opening import open_study
from proctor.engine.repair import open_committer
from proctor.study.folder import Study
from proctor.study.labels import Label
from proctor.study.records import Verdict, Void
from proctor.study.trajectory import trace_path
from tests.promises import dice, killing

_TRIALS = 12
_MOST_STEPS = 170
"""About the changes to files of three attempts."""
_MEAN_DELAY_S = 0.002
"""After a change to a file, so that a kill also lands inside SQLite, the encoder and a worker."""


@dataclass(frozen=True)
class Subject:
    """What is run: a `study` that judges itself, one with an `operator`, or a `collection`."""

    kind: str
    stops_early: bool = False

    def begin(self, root):
        root.parent.mkdir(parents=True)
        design = dice.design(_TRIALS * (2 if self.kind == "collection" or self.stops_early else 1))
        if self.kind == "collection":
            proctor.collect(root, design, policy=dice.policies(mishap_file(root), "sure"), limit=0)
            return
        design += ["judge=operator"] * (self.kind == "operator") + ["stopping.gap=40"] * self.stops_early
        proctor.plan(root, dice.policies(mishap_file(root), "strong", "weak"), design)

    def resume(self, root, workers, seed, show, limit=None):
        if self.kind == "collection":
            policy = dice.policies(mishap_file(root), "sure")
            proctor.collect(
                root, ["max_retries=999"], policy=policy, workers=workers, limit=limit, on_progress=show
            )
        elif self.kind == "study":
            proctor.run(root, workers=workers, limit=limit, on_progress=show)
        else:
            _sit(root, _FickleOperator(root, Random(seed)), limit, show)


SUBJECTS = {
    "study": Subject("study"),
    "study that stops early": Subject("study", stops_early=True),
    "operator": Subject("operator"),
    "operator who stops early": Subject("operator", stops_early=True),
    "collection": Subject("collection"),
}


def mishap_file(root):
    return root.with_name("mishap")


class _FickleOperator:
    """Judges rightly in the end, but now and then voids an attempt or undoes a decision."""

    def __init__(self, root, random):
        self._root, self._random = root, random

    def sign_in(self):
        return "operator-1"

    def show_status(self, status):
        self._status = status

    def judge(self, trial, recording):
        self.finish()
        if self._random.random() < 0.1:
            return Void(cause="operator", reason="The lamp went out.", author="operator-1")
        policy = Study.open(self._root).snapshot().attempts[self._status.attempt - 1].policy
        return Verdict(
            success=dice.target(policy, trial.id)[0] > 0, author="operator-1", author_kind="person"
        )

    def finish(self):
        if self._random.random() < 0.25:
            raise Undo


def _sit(root, operator, limit, show):
    """An operator's session, less its page."""
    opened = open_study(root, (), (), None, to_run=True)
    with opened.study.writing() as store:
        committer = open_committer(opened.study, store, opened.protocol, None, show)
        remaining = partial(committer.remaining, [policy.name for policy in opened.policies], None)
        rules = stop_rules(opened, committer, remaining())
        session = OperatorSession(committer, store, remaining, rules, attempt_s=1, limit=limit)
        session.run(operator, partial(opened.protocol.open_runner, opened.policies, None), lambda _: None)


class Machine:
    """One study or collection, from its plan to its end. `tally` counts what was done to it."""

    def __init__(self, subject, folder, seed, tally):
        self._subject, self._random, self._tally = subject, Random(seed), tally
        self._root, self._is_a_copy = folder / "run-10:30", False
        self._saved, self._has_crashed = {}, False
        subject.begin(self._root)

    @property
    def has_work(self):
        """Enough that the next run cannot finish before it is struck, as a rule."""
        if self._subject.kind == "collection":
            return len(self._saved) + 3 < 2 * _TRIALS
        return len(Study.open(self._root).snapshot().remaining) > 3

    def step(self, event):
        """One run, which meets a `kill`, `signal`, `copy` or `rater`, and perhaps a policy's mishap too."""
        random = self._random
        workers = 1 if self._subject.kind == "operator" else random.choice([1, 2])
        mishap = random.choice(["outage", "exception", "segfault"]) if random.random() < 0.3 else ""
        mishap_file(self._root).write_text(mishap and f"{mishap} {random.choice([1, 2, 5])}")
        meddle = partial(getattr(self, f"_{event}"), random.expovariate(1 / _MEAN_DELAY_S))
        copy = self._root.with_name(f"copy-{random.getrandbits(32)}")
        self._copy_to = copy
        run = self._run(
            workers, random.randint(1, _MOST_STEPS), meddle, limit=4 if event == "rater" else None
        )
        assert not run.error or mishap, run.error
        assert run.code in _CODES[event] or (mishap == "segfault" and run.code == -signal.SIGABRT), run
        if run.code == EXIT_CODE:
            assert run.output == "Stopped.\n"
        struck = {"kill": run.code == -signal.SIGKILL, "signal": run.code == EXIT_CODE, "copy": copy.exists()}
        self._tally.update([event] * struck.get(event, False) + [mishap] * bool(mishap))
        self._tally["kill with workers"] += event == "kill" and struck["kill"] and bool(run.workers)
        at_least = 0 if mishap or self._subject.kind == "operator" else run.reported
        if copy.exists():
            shutil.rmtree(self._root)
            self._root, self._is_a_copy, at_least = copy, True, 0
            self._mend()
        self._has_crashed |= mishap in ("exception", "segfault")
        self._check(at_least)

    def finish(self):
        """With nothing in its way, it ends with every result that it needs."""
        mishap_file(self._root).write_text("")
        subject, root = self._subject, self._root
        while True:
            run = self._run(1)
            assert (run.code, run.error) == (0, ""), run
            if subject.kind == "collection" or subject.stops_early:
                break
            if not Study.open(root).snapshot().out_of_retries:
                break
            proctor.amend(root, reason="The policy is mended.", retry_trials=["all"])
        self._saved, saved = {}, self._saved
        self._check(0)
        assert saved.items() <= self._saved.items()
        assert not list(root.glob(".staging/*"))
        assert not proctor.verify_dataset(root).errors
        if subject.kind == "collection":
            assert len(self._saved) == 2 * _TRIALS
            return
        snapshot = Study.open(root).snapshot()
        assert snapshot.complete
        assert subject.stops_early or len(snapshot.scored) == 2 * _TRIALS
        self._tally.update({"stopped early": bool(snapshot.saved), "undo": snapshot.decisions_undone})

    def _run(self, workers, *meddling, limit=None):
        work = partial(self._subject.resume, self._root, workers, self._random.random(), limit=limit)
        run = killing.run(work, *meddling)
        self._tally["mended by a run"] += any(notice.startswith("Mended") for notice in run.notices)
        return run

    def _kill(self, delay_s, pid):
        time.sleep(delay_s)
        killing.send(pid, signal.SIGKILL)

    def _signal(self, delay_s, pid):
        time.sleep(delay_s)
        killing.send(pid, *self._random.choices(SIGNALS, k=self._random.choice([1, 1, 3])), gap_s=delay_s)

    def _copy(self, delay_s, pid):
        copy_slowly(self._root, self._copy_to, Random(delay_s), delay_s / 2)
        killing.send(pid, signal.SIGKILL)

    def _rater(self, delay_s, pid):
        """Reads the study as it is written, and labels its failures."""
        if self._saved:
            assert not proctor.verify_dataset(self._root).errors
        if self._subject.kind == "study":
            service = LabelService(Study.open(self._root))
            for handle in [h for h, rollout in service.view().rollouts.items() if rollout.is_in("failed")]:
                label = Label(failure_mode="other", author="rater-a", author_kind="person", role="rating")
                service.save(handle, label)
                self._tally["label"] += 1

    def _mend(self):
        """As a user would: resume, and repair if told to."""
        mishap_file(self._root).write_text("")
        if (run := self._run(1, limit=0)).error:
            assert "`proctor repair " in run.error, run.error
            assert proctor.repair(self._root)
            self._tally["mended by repair"] += 1
            run = self._run(1, limit=0)
        assert (run.code, run.error) == (0, ""), run

    def _check(self, at_least):
        """Files are read only for what is new. `finish` reads them all again."""
        before = self._saved
        if self._subject.kind == "collection":
            self._saved = self._checked_episodes()
        else:
            self._saved = self._checked_recordings()
        assert before.items() <= self._saved.items()
        assert len(self._saved) >= len(before) + at_least

    def _checked_episodes(self):
        receipts = (self._root / layout.RECEIPTS).glob("*.json")
        saved = {int(path.stem): read(SavedEpisode, path) for path in receipts}
        assert len({episode.trial for episode in saved.values()}) == len(saved)
        for attempt in saved.keys() - self._saved.keys():
            dice.check_episode(self._root, saved[attempt].index, attempt, "sure", saved[attempt].trial)
        return saved

    def _checked_recordings(self):
        snapshot = Study.open(self._root).snapshot()
        scored = [attempt for attempt in snapshot.attempts if attempt.scored]
        assert len(scored) == len(snapshot.scored), "a trial counts twice"
        for attempt in scored:
            assert attempt.verdict.success == (dice.target(attempt.policy, attempt.trial)[0] > 0)
        # Nothing but a policy's crash, or an operator's void, uses a retry.
        assert self._has_crashed or not any(a.void and a.void.cause == "fault" for a in snapshot.attempts)
        # An operator's verdict can be undone, but its recording stays.
        kept = [a for a in snapshot.attempts if a.recording] if self._subject.kind == "operator" else scored
        for attempt in kept:
            if attempt.id not in self._saved and not (attempt.void and attempt.void.cause != "operator"):
                index = attempt.recording.episode_index
                dice.check_episode(self._root / "episodes", index, attempt.id, attempt.policy, attempt.trial)
                # A copy may lack a trace, which no result depends on.
                if not self._is_a_copy or trace_path(self._root, attempt.id).exists():
                    dice.check_trace(self._root, attempt)
        return {attempt.id: attempt.recording for attempt in kept}


_CODES = {
    "kill": {0, -signal.SIGKILL},
    "copy": {0, -signal.SIGKILL},
    "rater": {0},
    # A signal that comes after the work is done meets no handler.
    "signal": {0, EXIT_CODE, *(-number for number in SIGNALS)},
}


def copy_slowly(source, destination, random, pause_s):
    """As a backup does: a folder is listed, then copied in some order, a piece at a time."""
    destination.mkdir()
    with suppress(FileNotFoundError):
        entries = sorted(os.scandir(source), key=lambda entry: entry.name)
        random.shuffle(entries)
        for entry in entries:
            if entry.is_dir():
                time.sleep(pause_s)
                copy_slowly(source / entry.name, destination / entry.name, random, pause_s)
                continue
            with (
                suppress(FileNotFoundError),
                Path(entry).open("rb", 0) as old,
                (destination / entry.name).open("wb") as new,
            ):
                while piece := old.read(2**14):
                    new.write(piece)
                    time.sleep(pause_s if len(piece) == 2**14 else 0)


def play(subject, folder, seed, events, tally):
    """Take one subject through the events, or as many as it has work for, and then finish it."""
    machine = Machine(subject, folder, seed, tally)
    for event in events:
        if not machine.has_work:
            break
        machine.step(event)
    machine.finish()
    tally["finished"] += 1
