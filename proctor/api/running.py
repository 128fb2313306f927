"""`proctor run`."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from proctor.api.session import open_session
from proctor.api.status import Status, status
from proctor.core.errors import ProctorError
from proctor.eval_protocols.engine import Engine, Progress
from proctor.eval_protocols.operator import Judge
from proctor.eval_protocols.workers import InProcess, Processes, Workers


def run(
    study: str | Path,
    policies: Sequence[str] = (),
    overrides: Sequence[str] = (),
    *,
    config: str | Path | None = None,
    limit: int | None = None,
    workers: int = 1,
    pilot: bool = False,
    judge: Judge | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Status:
    """Plan the study if it is new, as `plan` does, then run what remains of it.

    `limit` stops after that many attempts, and `pilot` runs only the protocol's pilot conditions.
    `judge` gives the verdicts of a study with `judge=operator`. On a live rig it is an `Operator`, who also
    builds the scenes and can stop the arm.
    """
    if workers < 1 or (limit is not None and limit < 0):
        raise ProctorError("The number of workers must be at least 1, and the limit at least 0.")
    session = open_session(Path(study), policies, overrides, Path(config) if config else None, to_run=True)
    protocol, settings, traits = session.protocol, session.protocol.config, session.protocol.traits
    if workers > 1 and (traits.concurrency == "serial" or settings.judge == "operator"):
        raise ProctorError("A real rig or a person judging takes one attempt at a time. Drop --workers.")
    if settings.judge == "operator" and judge is None:
        raise ProctorError("This study is judged by a person. Use `proctor run`, or pass a judge.")
    for note in session.notes:
        on_progress(Progress(0, 0, note))

    with session.study.writing() as store:
        engine = Engine(session.study, store, settings, traits, judge)
        queue = engine.queue(
            [policy.name for policy in session.policies], traits.pilot_conditions if pilot else None
        )
        if pilot and not queue:
            conditions = " and ".join(traits.pilot_conditions)
            on_progress(
                Progress(0, 0, f"The pilot is the {conditions} trials, and this plan has none to run.")
            )
        if queue and limit != 0:
            waiting = {policy for policy, _ in queue}
            entries = [policy for policy in session.policies if policy.name in waiting]
            pool: Workers = (
                InProcess(protocol.open_runner(entries, judge))
                if workers == 1
                else Processes(settings, entries, workers)
            )
            with closing(pool):
                engine.run(queue, pool, limit, on_progress)
    return status(study)
