"""`proctor run`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from proctor.agents.budget import BudgetTracker
from proctor.api.status import Status, status
from proctor.arm.blinding import hiding_policy_names
from proctor.arm.home import HomeQuestion, Pose, with_the_studys_home
from proctor.arm.operator import Leave
from proctor.arm.session import OperatorSession
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.config import Budget
from proctor.engine.engine import Engine, FaultLimit
from proctor.engine.executors import ExecutorOptions
from proctor.engine.opening import OpenedStudy, open_study
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.protocol import Judge, Queued, Runner, StopRule
from proctor.engine.staging import StudyCommitter
from proctor.robot.direct import notes_on_unused_cameras
from proctor.robot.live import LEFT_HOLDING
from proctor.study.damage import notes_on_videos, videos_of
from proctor.study.records import PolicyEntry
from proctor.study.snapshot import Slot
from proctor.study.store import Store


def _print_notice(progress: Progress) -> None:
    if progress.notice:
        print(progress.notice, flush=True)


def run(
    study: str | Path,
    policies: Sequence[str | PolicyRequest] = (),
    overrides: Sequence[str] = (),
    *,
    config: str | Path | None = None,
    limit: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    pilot: bool = False,
    judge: Judge | None = None,
    port: int = DEFAULT_PORT,
    host: str = DEFAULT_HOST,
    on_progress: Callable[[Progress], None] | None = None,
) -> Status:
    """Plan the study if it is new, as `plan` does, then run what remains of it.

    `limit` stops after that many attempts, and `pilot` runs only the protocol's pilot conditions.
    `workers` attempts run at once: on threads where models are asked, and otherwise in processes.
    `ray` is the address of a Ray cluster to run them on, by default as many as it has room for.
    A study with `judge=operator` is run from a page served at `host` and `port`. Its address is given to
    `on_progress` as a notice, or else printed. A `judge` takes the page's place: on a live rig it is an
    `Operator`, who also builds the scenes and can stop the arm.
    """
    placement = ExecutorOptions(workers, ray)
    if limit is not None and limit < 0:
        raise ProctorError("The limit must be at least 0.")
    with hiding_policy_names(Path(study)):
        session = open_study(Path(study), policies, overrides, Path(config) if config else None, to_run=True)
    settings, traits = session.protocol.config, session.protocol.traits
    placement.check(session.protocol)
    in_a_browser = settings.judge == "operator" and judge is None
    show = on_progress or (_print_notice if in_a_browser else lambda progress: None)
    for note in _notes(session, pilot):
        show(Progress(0, 0, note))

    conditions = traits.pilot_conditions if pilot else None
    if in_a_browser:
        _run_from_the_page(session, conditions, limit, host, port, show)
    else:
        _run_without_a_page(session, conditions, limit, placement, judge, show)
    return status(study)


def _notes(session: OpenedStudy, pilot: bool) -> Iterator[str]:
    snapshot, conditions = session.study.snapshot(), session.protocol.traits.pilot_conditions
    yield from session.plan_notes if snapshot.blind else session.notes
    yield from notes_on_unused_cameras(session.protocol.config.rig.settings)
    yield from notes_on_videos(session.study.root, videos_of(snapshot))
    if snapshot.blind and session.policy_notes:
        yield (
            "There are notes on the policies, which a blind operator should not read. "
            f"Someone else can, with `proctor doctor {session.study.root}`."
        )
    left = {trial for _, trial in snapshot.remaining}
    if pilot and not any(trial.id in left and trial.condition in conditions for trial in snapshot.trials):
        if not conditions:
            yield "This protocol has no pilot. Try it on a few attempts with --limit N."
            return
        yield f"The pilot is the {' and '.join(conditions)} trials, and this plan has none to run."


def _open_runner(
    session: OpenedStudy,
    store: Store,
    policies: Sequence[PolicyEntry],
    judge: Judge | None,
    show: Callable[[Progress], None],
    ask_for_home: Callable[[HomeQuestion], Pose] | None = None,
) -> Runner:
    def tell(notice: str) -> None:
        show(Progress(0, 0, notice))

    study = session.study
    with hiding_policy_names(study.root):
        protocol = with_the_studys_home(study, store, session.protocol, session.policies, ask_for_home, tell)
        return protocol.open_runner(policies, judge)


def _run_from_the_page(
    session: OpenedStudy,
    conditions: Sequence[str] | None,
    limit: int | None,
    host: str,
    port: int,
    show: Callable[[Progress], None],
) -> None:
    from proctor.console.server import Address
    from proctor.console.session import open_session_page

    study, protocol, names = session.study, session.protocol, [policy.name for policy in session.policies]
    with study.writing() as store:
        committer = StudyCommitter(study, store, protocol)
        remaining = partial(committer.remaining, names, conditions)
        rules, attempt_s = stop_rules(session, committer, remaining()), protocol.traits.attempt_s
        sitting = OperatorSession(committer, store, remaining, rules, attempt_s=attempt_s, limit=limit)
        if not sitting.needs_a_person:
            return
        with open_session_page(study, protocol, Address(host, port)) as (desk, url):
            show(Progress(0, 0, f"The session is at {url}"))
            try:
                # Even those with nothing left are loaded, or the wait would tell whose attempts remain.
                runner = partial(_open_runner, session, store, session.policies, desk, show, desk.choose_home)
                with suppress(Leave):  # At the question of the home.
                    sitting.run(desk, runner, show)
            finally:
                if desk.interlock.stopped and not protocol.traits.simulated:
                    show(Progress(0, 0, LEFT_HOLDING))


def _run_without_a_page(
    session: OpenedStudy,
    conditions: Sequence[str] | None,
    limit: int | None,
    placement: ExecutorOptions,
    judge: Judge | None,
    show: Callable[[Progress], None],
) -> None:
    study, protocol = session.study, session.protocol
    with study.writing() as store:
        committer = StudyCommitter(study, store, protocol, judge)
        queue = committer.remaining([policy.name for policy in session.policies], conditions)
        _work_through(session, store, committer, queue, limit, placement, judge, show)
        if judge and study.snapshot().awaiting_finish:
            store.finish(author="")  # A study begun in the browser, where this judge has nothing to undo.


def run_slots(session: OpenedStudy, slots: Sequence[Slot], show: Callable[[Progress], None]) -> None:
    """Those of these that have no score, one at a time in this order, even if they are out of retries."""
    study, protocol = session.study, session.protocol
    with study.writing() as store:
        committer = StudyCommitter(study, store, protocol)
        snapshot = committer.snapshot
        trials = {trial.id: trial for trial in snapshot.trials}
        queue = [(policy, trials[trial]) for policy, trial in slots if (policy, trial) not in snapshot.scored]
        _work_through(session, store, committer, queue, None, ExecutorOptions(), None, show)


def _work_through(
    session: OpenedStudy,
    store: Store,
    committer: StudyCommitter,
    queue: Sequence[Queued],
    limit: int | None,
    placement: ExecutorOptions,
    judge: Judge | None,
    show: Callable[[Progress], None],
) -> None:
    if not queue or limit == 0:
        return
    waiting = {policy for policy, _ in queue}
    entries = [policy for policy in session.policies if policy.name in waiting]
    pool = placement.open(
        session.protocol, entries, lambda: _open_runner(session, store, entries, judge, show)
    )
    Engine(committer, queue, stop_rules(session, committer, queue), limit=limit, on_progress=show).run(pool)


def stop_rules(session: OpenedStudy, committer: StudyCommitter, queue: Sequence[Queued]) -> list[StopRule]:
    config = session.protocol.config
    if config.runtime.budget == Budget():
        return [FaultLimit(config)]
    return [FaultLimit(config), BudgetTracker(config, session.policies, committer, queue)]
