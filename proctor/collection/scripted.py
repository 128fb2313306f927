"""A policy demonstrates on the twin, and the referee decides what is kept."""

from collections import deque
from collections.abc import Callable

from proctor.collection.dataset import Collection
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.config import StudyConfig
from proctor.engine.executors import Executor
from proctor.engine.protocol import Job, Outcome
from proctor.study.records import Trial


def adopt_staged(collection: Collection) -> None:
    """Decide the episodes that a killed run had staged and judged. A person's stay for a person."""
    for job, outcome in collection.undecided:
        if outcome.verdict:
            _decide(collection, job, outcome)
    collection.undecided = [(job, outcome) for job, outcome in collection.undecided if not outcome.verdict]


def worth_trying(collection: Collection, policy: str, max_retries: int) -> deque[Trial]:
    waiting = {job.trial.id for job, _ in collection.undecided}
    left = (trial for trial in collection.remaining() if trial.id not in waiting)
    return deque(trial for trial in left if collection.failures(trial, policy) <= max_retries)


def demonstrate(
    collection: Collection,
    policy: str,
    workers: Executor,
    config: StudyConfig,
    limit: int | None,
    show: Callable[[Progress], None],
) -> None:
    """Stops once `limit` more episodes are kept."""
    queue = worth_trying(collection, policy, config.max_retries)
    under_way: deque[tuple[Job, Callable[[], Outcome]]] = deque()
    kept = faults_in_a_row = 0

    def total() -> int:
        possible = kept + len(under_way) + len(queue)
        return possible if limit is None else min(limit, possible)

    show(Progress(kept, total()))
    while kept < total():
        while queue and len(under_way) < workers.capacity and kept + len(under_way) < total():
            job = collection.start(policy, queue.popleft())
            under_way.append((job, workers.submit(job)))
        job, wait = under_way.popleft()
        outcome, notice = wait(), ""
        faults_in_a_row = faults_in_a_row + 1 if outcome.void else 0
        if not (why_not := _decide(collection, job, outcome)):
            kept += 1
        elif collection.failures(job.trial, policy) <= config.max_retries:
            queue.appendleft(job.trial)
        else:
            notice = f"{job.trial.id} is left out, because {policy} could not demonstrate it: {why_not}"
        show(Progress(kept, total(), notice))
        if faults_in_a_row >= config.runtime.max_faults_in_a_row:
            raise ProctorError(
                f"Stopped after {faults_in_a_row} faults in a row. {why_not} "
                "Check the policy, then run the same command to resume."
            )


def _decide(collection: Collection, job: Job, outcome: Outcome) -> str:
    """Returns why the episode was not kept, if it was not."""
    verdict = outcome.verdict
    if verdict and verdict.success:
        collection.decide(job, "kept")
        return ""
    if verdict:
        why_not = verdict.note or verdict.failure_mode or "The referee did not pass it."
    else:
        why_not = outcome.void.reason if outcome.void else "The referee gave no verdict."
    interrupted = outcome.void and outcome.void.cause == "interrupted"
    collection.decide(job, "redone" if interrupted else "failed", why_not)
    return why_not
