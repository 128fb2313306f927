"""`proctor run`."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from proctor.api.playing import check_people, people_among, play
from proctor.api.status import Status, status
from proctor.api.stop_rules import stop_rules
from proctor.arm.blinding import hiding_policy_names
from proctor.arm.operator import Leave, Operator
from proctor.arm.session import OperatorSession
from proctor.arm.setup import AskSetup, set_up_study
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.core.utils.words import counted
from proctor.engine.config import rig_spec
from proctor.engine.engine import Engine
from proctor.engine.executors import ExecutorOptions
from proctor.engine.opening import OpenedStudy, open_study
from proctor.engine.overrides import Overrides, override_list
from proctor.engine.policy_specs import Policies, policy_requests, with_their_code
from proctor.engine.protocol import EvalProtocol, Judge, Queued, Runner, Traits
from proctor.engine.repair import open_committer
from proctor.engine.staging import StudyCommitter
from proctor.robot.direct import notes_on_unused_cameras
from proctor.robot.live import LEFT_HOLDING
from proctor.study.damage import notes_on_videos, videos_of
from proctor.study.folder import Study
from proctor.study.records import PolicyEntry
from proctor.study.snapshot import Slot, Snapshot
from proctor.study.store import Store

_TRIALS_OF_AN_INSTRUCTION = 20
_LEAST_POWER = 0.7


def print_notice(progress: Progress) -> None:
    if progress.notice:
        print(progress.notice, flush=True)


def run(
    study: str | Path,
    policies: Policies = (),
    overrides: Overrides = (),
    *,
    instruction: str | None = None,
    config: str | Path | None = None,
    replan: bool = False,
    limit: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    pilot: bool = False,
    judge: Judge | None = None,
    operator: Operator | None = None,
    port: int = DEFAULT_PORT,
    host: str = DEFAULT_HOST,
    on_progress: Callable[[Progress], None] | None = None,
) -> Status:
    """Plan the study as `plan` does if it is new, or if `replan` allows, then run what remains of it.

    `instruction` plans trials of that one task, which a person judges: 20, or `protocol.repeats`.
    A policy that was given as an object or a file is given again on resume, until it has finished.
    `limit` stops after that many attempts, and `pilot` runs only the protocol's pilot conditions.
    `workers` attempts run at once: on threads where models are asked, and otherwise in processes.
    `ray` is the address of a Ray cluster to run them on, by default as many as it has room for.
    A study with `judge=operator` is run from a page served at `host` and `port`. Its address is given to
    `on_progress` as a notice, or else printed. A `judge`, which scores each recording, takes the page's
    place. A live rig then also needs an `operator`, who builds the scenes and can stop the arm. One object
    may be both, given as `judge`. The policy `human` is played on such a page, before the others run.
    """
    options = ExecutorOptions(workers, ray)
    if limit is not None and limit < 0:
        raise ProctorError("The limit must be at least 0.")

    def check(protocol: EvalProtocol, entries: Sequence[PolicyEntry]) -> None:
        check_people(protocol, entries, options)
        options.check(protocol, entries)
        _refuse_who_would_be_ignored(protocol, judge, operator)

    root, requests = Path(study), policy_requests(policies)
    if instruction is not None:
        overrides = _with_instruction(instruction, overrides, root, replan=replan)
    with with_their_code(requests):
        with hiding_policy_names(root):
            config_file = Path(config) if config else None
            opened = open_study(
                root, requests, overrides, config_file, to_run=True, replan=replan, check=check
            )
        in_a_browser = opened.protocol.config.judge == "operator" and judge is None
        has_a_page = in_a_browser or people_among(opened.policies)
        show = on_progress or (print_notice if has_a_page else lambda progress: None)
        for note in _notes(opened, pilot):
            show(Progress(0, 0, note))
        if in_a_browser and not pilot and not opened.study.has_attempts():
            show(Progress(0, 0, _rollouts_to_expect(opened)))

        names = [policy.name for policy in opened.policies]
        conditions = opened.protocol.traits.pilot_conditions if pilot else None
        with opened.study.writing() as store:
            committer = open_committer(opened.study, store, opened.protocol, judge, show)
            for note in notes_on_videos(root, videos_of(committer.snapshot)):
                show(Progress(0, 0, note))
            run = _Run(opened, store, committer, show)
            remaining = partial(run.committer.remaining, names, conditions)
            if in_a_browser:
                run.from_the_page(remaining, limit, host, port)
            else:
                queue, limit_left = play(opened, run.committer, remaining(), limit, (host, port), show)
                run.as_a_batch(queue, limit_left, options, operator or judge)
                # A study that was begun in the browser, where this judge has nothing to undo.
                if judge and run.committer.refresh().awaiting_finish:
                    store.finish(author="")
    return status(study)


def run_slots(opened: OpenedStudy, slots: Sequence[Slot], show: Callable[[Progress, Snapshot], None]) -> None:
    """Run those slots that have no score, one at a time in this order, even if they are out of retries."""
    with opened.study.writing() as store:
        committer = open_committer(
            opened.study,
            store,
            opened.protocol,
            None,
            lambda progress: show(progress, opened.study.snapshot()),
        )
        trials, scored = {trial.id: trial for trial in committer.snapshot.trials}, committer.snapshot.scored
        queue = [(policy, trials[trial]) for policy, trial in slots if (policy, trial) not in scored]
        run = _Run(opened, store, committer, lambda progress: show(progress, committer.refresh()))
        run.as_a_batch(queue, None, ExecutorOptions(), None)


def _with_instruction(instruction: str, overrides: Overrides, root: Path, *, replan: bool) -> Overrides:
    is_new = not Study.exists(root) or (replan and not Study.open(root).has_attempts())
    size = {"protocol.repeats": _TRIALS_OF_AN_INSTRUCTION} if is_new else {}
    return [{"protocol": "sheet", "protocol.instruction": instruction} | size, *override_list(overrides)]


def _refuse_who_would_be_ignored(
    protocol: EvalProtocol, judge: Judge | None, operator: Operator | None
) -> None:
    config = protocol.config
    has_an_arm = "spec" in config.rig.settings
    if judge is not None and not callable(getattr(judge, "judge", None)):
        raise ProctorError(
            "`judge` is an object with a method judge(trial, recording). "
            "To have a person judge, give the setting judge=operator instead."
        )
    if judge is not None and protocol.traits.judges_itself:
        other_cure = " Or plan the study with the setting judge=operator." if has_an_arm else ""
        raise ProctorError(
            f"This study judges by itself, so `judge` would never be asked. Leave it out.{other_cure}"
        )
    if operator is None:
        return
    if not isinstance(operator, Operator):
        raise ProctorError("`operator` is an object with the methods set_up(trial) and watching(controls).")
    if not has_an_arm or rig_spec(config).has_truth:
        raise ProctorError("Only a live rig has an operator. Leave `operator` out.")
    if judge is None:
        raise ProctorError("An `operator` takes the page's place, so give a `judge` for the verdicts too.")


def _notes(opened: OpenedStudy, pilot: bool) -> Iterator[str]:
    snapshot, conditions = opened.study.snapshot(), opened.protocol.traits.pilot_conditions
    yield from opened.plan_notes if snapshot.blind else opened.notes
    yield from notes_on_unused_cameras(opened.protocol.config.rig.settings)
    if snapshot.blind and opened.policy_notes:
        yield (
            "There are notes on the policies, which a blind operator should not read. "
            f"Someone else can, with `proctor doctor {opened.study.root}`."
        )
    left = {trial for _, trial in snapshot.remaining}
    if pilot and not any(trial.id in left and trial.condition in conditions for trial in snapshot.trials):
        if not conditions:
            yield "This protocol has no pilot. Try it on a few attempts with --limit N."
            return
        yield f"The pilot is the {' and '.join(conditions)} trials, and this plan has none to run."


def _longest_attempt_s(snapshot: Snapshot, traits: Traits) -> float:
    """An attempt that runs to the time limit, with its share of the time to set its scene up."""
    scenes = len({trial.family or trial.id for trial in snapshot.active_trials})
    attempts = len(snapshot.active_trials) * len(snapshot.active_policies)
    return traits.attempt_s + traits.scene_setup_s * scenes / max(attempts, 1)


def _rollouts_to_expect(opened: OpenedStudy) -> str:
    """Said before a person begins, while the study can still be planned again."""
    snapshot, traits = opened.study.snapshot(), opened.protocol.traits
    most = len(snapshot.remaining)
    hours = round(most * _longest_attempt_s(snapshot, traits)) / 3600
    time = f"{hours:.1f} hours" if hours >= 1 else counted(math.ceil(hours * 60), "minute")
    at_most = f"{counted(most, 'rollout')}, in up to {time}"
    if not (rule := snapshot.manifest.stopping):
        return f"The plan has {at_most}."
    # Here, so that other studies do not wait for SciPy to load.
    from proctor.scoring.sequential.monitor import StoppingPlan
    from proctor.scoring.sequential.outlook import simulated

    plan = StoppingPlan(snapshot)
    wide_gap = min(rule.gap * 2.5, 100)
    far, near, level = (simulated(plan, gap) for gap in (wide_gap, rule.gap, 0))
    aim = "can pick the best" if rule.goal == "best" else f"finds or rules out a gap of {rule.gap:g} points"
    too_few = f" That is too few for this gap, which it has only a {near.chance:.0%} chance to detect."
    return (
        f"The study stops as soon as it {aim}.\n"
        f"Expect about {far.attempts:.0f} rollouts if one leads by {wide_gap:g} points, "
        f"{near.attempts:.0f} if by {rule.gap:g}, and {level.attempts:.0f} if none leads. "
        f"The most is {at_most}.{too_few if near.chance < _LEAST_POWER else ''}"
    )


@dataclass(frozen=True)
class _Run:
    """One run of a study, by the holder of its write lock."""

    opened: OpenedStudy
    store: Store
    committer: StudyCommitter
    show: Callable[[Progress], None]

    def as_a_batch(
        self, queue: Sequence[Queued], limit: int | None, options: ExecutorOptions, operator: object
    ) -> None:
        rules = stop_rules(self.opened, self.committer, queue)
        engine = Engine(self.committer, queue, rules, limit=limit, on_progress=self.show)
        waiting = {policy for policy, _ in queue}
        # While blind, even those with nothing left are loaded, or the wait would tell whose attempts remain.
        policies = [p for p in self.opened.policies if p.name in waiting or self.committer.snapshot.blind]
        if engine.total:
            engine.run(
                options.open(self.opened.protocol, policies, lambda: self._open_runner(policies, operator))
            )

    def from_the_page(
        self, remaining: Callable[[], list[Queued]], limit: int | None, host: str, port: int
    ) -> None:
        from proctor.console.server import Address
        from proctor.console.session import open_session_page

        opened, traits = self.opened, self.opened.protocol.traits
        rules = stop_rules(opened, self.committer, remaining())
        pace_s = _longest_attempt_s(self.committer.snapshot, traits)
        session = OperatorSession(self.committer, self.store, remaining, rules, attempt_s=pace_s, limit=limit)
        if not session.needs_a_person:
            return
        with open_session_page(opened.study, opened.protocol, Address(host, port), self._tell) as (page, url):
            self._tell(f"The session is at {url}")
            try:
                with suppress(Leave):  # At the questions before the first attempt.
                    # Even those with nothing left are loaded, or the wait would tell whose attempts remain.
                    session.run(
                        page, lambda: self._open_runner(opened.policies, page, page.ask_setup), self.show
                    )
            finally:
                if page.interlock.stopped and not traits.simulated:
                    self._tell(LEFT_HOLDING)

    def _open_runner(
        self,
        policies: Sequence[PolicyEntry],
        operator: object,
        ask: AskSetup | None = None,
    ) -> Runner:
        opened = self.opened
        with hiding_policy_names(opened.study.root):
            protocol, ready = set_up_study(
                opened.study, self.store, opened.protocol, opened.policies, ask, self._tell
            )
            wanted = {policy.name for policy in policies}
            return protocol.open_runner([policy for policy in ready if policy.name in wanted], operator)

    def _tell(self, notice: str) -> None:
        self.show(Progress(0, 0, notice))
