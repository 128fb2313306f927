"""The part of `proctor run` in which a person plays."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from proctor.api.stop_rules import stop_rules
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.engine import Engine
from proctor.engine.executors import ExecutorOptions
from proctor.engine.opening import OpenedStudy
from proctor.engine.protocol import EvalProtocol, Queued
from proctor.engine.staging import StudyCommitter
from proctor.study.origins import is_a_person
from proctor.study.records import PolicyEntry


def people_among(policies: Sequence[PolicyEntry]) -> list[str]:
    return [policy.name for policy in policies if is_a_person(policy)]


def check_people(protocol: EvalProtocol, policies: Sequence[PolicyEntry], options: ExecutorOptions) -> None:
    """Refuses what a study cannot do while a person plays in it."""
    people = people_among(policies)
    if people and protocol.config.stopping:
        raise ProctorError(
            "A person plays before the other policies run, so the study cannot stop early. "
            "Drop the `stopping` settings, or give the person a study of their own."
        )
    if people and len(people) == len(policies) and options.flags:
        raise ProctorError(f"A person plays one trial at a time. Drop {options.flags}.")


def play(
    opened: OpenedStudy,
    committer: StudyCommitter,
    queue: Sequence[Queued],
    limit: int | None,
    address: tuple[str, int],
    show: Callable[[Progress], None],
) -> tuple[list[Queued], int | None]:
    """Has one person play their trials of the queue, until they finish or leave.

    Returns the queue of the other policies, and what is left of the limit.
    """
    people = people_among(opened.policies)
    others = [(policy, trial) for policy, trial in queue if policy not in people]
    waiting = sorted({policy for policy, _ in queue if policy in people})
    if not waiting or limit == 0:
        return others, limit
    from proctor.console.play import LEFT, open_play_page
    from proctor.console.server import Address

    engine, (host, port), snapshot = Engine(committer), address, committer.snapshot
    at = Address(host, _apart_from_unity(opened.protocol, port))
    with open_play_page(opened.study, snapshot.attempts, at, lambda url: show(Progress(0, 0, url))) as page:
        name = page.choose_person(waiting)
        own = [(policy, trial) for policy, trial in queue if policy == name]
        played = sum(policy == name for policy, _ in snapshot.scored)

        def show_both(progress: Progress) -> None:
            # A trial that is to be played again is back in the queue.
            page.show_progress(played + len(own) - len(engine.queue), played + len(own))
            show(replace(progress, notice=LEFT) if page.has_left else progress)

        rules = [page, *stop_rules(opened, committer, own)]
        engine = Engine(committer, own, rules, limit=limit, on_progress=show_both)
        person = [policy for policy in opened.policies if policy.name == name]
        engine.run(
            ExecutorOptions().open(opened.protocol, person, lambda: opened.protocol.open_runner(person, page))
        )
    committer.refresh()
    return others, None if limit is None else limit - engine.done


def _apart_from_unity(protocol: EvalProtocol, port: int) -> int:
    """The page's usual port is also the one that Unity's scene is fixed to dial."""
    settings = protocol.config.protocol.settings
    is_taken = settings.get("world") == "unity" and settings["unity"]["port"] == port != 0
    return port + 1 if is_taken else port
