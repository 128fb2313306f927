"""`proctor collect`."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from proctor.arm.operator import Leave
from proctor.arm.protocol import ArmProtocol
from proctor.collection.dataset import (
    Collection,
    FrozenPlan,
    open_collection,
    read_plan,
    with_the_datasets_home,
)
from proctor.collection.queue import DemoQueue, scenes_for
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.engine import Engine, FaultLimit
from proctor.engine.executors import ExecutorOptions
from proctor.engine.opening import refuse_a_changed_design
from proctor.engine.overrides import Overrides, resolve
from proctor.engine.policy_specs import (
    PolicyRequest,
    PolicySpec,
    policy_requests,
    with_their_code,
)
from proctor.engine.protocol import open_protocol
from proctor.robot.direct import notes_on_unused_cameras
from proctor.robot.live import LEFT_HOLDING
from proctor.study.damage import notes_on_videos
from proctor.study.records import PolicyEntry

_MAY_CHANGE = ("judge", "block_size", "max_retries", "protocol.time_limit_s")
"""Part of a study's design, but not of a dataset's."""


@dataclass(frozen=True)
class Collected:
    """The state of a dataset when `collect` returns."""

    path: Path
    episodes: int
    """In the whole dataset."""
    remaining: int
    """Demonstrations of the plan that it still lacks."""


def collect(
    dataset: str | Path,
    overrides: Overrides = (),
    *,
    policy: PolicySpec | None = None,
    instruction: str | None = None,
    config: str | Path | None = None,
    limit: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Collected:
    """Record demonstrations into a LeRobot v3.0 dataset, or resume doing so.

    A person demonstrates from a page, whose address `on_progress` is told. Or `policy` does, on the twin, and
    only its successes are kept. `policy` is a spec or an object, alone or in a mapping with its name.
    The demonstrations follow the protocol's plan, unless an `instruction` is given.
    `limit` stops once that many more episodes are kept. `workers` and `ray` are as for `run`.
    """
    options = ExecutorOptions(workers, ray)
    if limit is not None and limit < 0:
        raise ProctorError("The limit must be at least 0.")
    if policy is None and options.flags:
        raise ProctorError(
            f"A person gives one demonstration at a time. Drop {options.flags}, or add --policy."
        )
    root = Path(dataset)
    frozen = read_plan(root)
    settings = resolve(overrides, Path(config) if config else None, frozen.config if frozen else None)
    protocol = _arm_protocol(settings)
    if frozen:
        refuse_a_changed_design(root, frozen.config, protocol, _MAY_CHANGE)
    instruction = _free_instruction(root, frozen, instruction)
    is_free = bool(instruction or (frozen and frozen.free))
    request = None if policy is None else _request(policy)
    with with_their_code([request] if request else []):
        entry = None if request is None else _admit(protocol, request, is_free)
        if entry:
            options.check(protocol, [entry])
        plan = frozen or _new_plan(protocol, instruction, on_progress)
        with open_collection(root, plan, protocol.config) as collection:
            unused = notes_on_unused_cameras(protocol.config.rig.settings)
            for note in [*unused, *notes_on_videos(root, collection.videos)]:
                on_progress(Progress(0, 0, note))
            if entry:
                _by_policy(collection, protocol, entry, limit, options, on_progress)
            else:
                latest = collection.takes[-1].instruction if plan.free and collection.takes else ""
                current_instruction = instruction or latest or plan.instruction
                _by_hand(collection, protocol, current_instruction, host, port, limit, on_progress)
            return Collected(root, len(collection.kept), len(collection.remaining()))


def _arm_protocol(config: StudyConfig) -> ArmProtocol:
    if not config.record:
        raise ProctorError("Collecting is recording. Drop record=false.")
    protocol = open_protocol(config)
    if not isinstance(protocol, ArmProtocol):
        raise ProctorError(
            f"protocol={config.protocol.name} has nothing for an arm to demonstrate. "
            "Use spa_bench, pick_place or sheet."
        )
    return protocol


def _free_instruction(root: Path, frozen: FrozenPlan | None, instruction: str | None) -> str:
    if instruction is None:
        return ""
    if not instruction.strip():
        raise ProctorError('The instruction is empty. Give one, as in --instruction "Stack the blocks."')
    if frozen and not frozen.free:
        raise ProctorError(f"{root} follows a plan. Drop --instruction, or collect into another folder.")
    return instruction.strip()


def _new_plan(protocol: ArmProtocol, instruction: str, show: Callable[[Progress], None]) -> FrozenPlan:
    config = protocol.config.model_dump(mode="json")
    if instruction:
        return FrozenPlan(config=config, instruction=instruction)
    plan = protocol.demonstration_plan()
    for note in plan.notes:
        show(Progress(0, 0, note))
    return FrozenPlan(config=config, trials=tuple(plan.trials), matrices=plan.report.matrices)


def _request(policy: PolicySpec) -> PolicyRequest:
    if not isinstance(policy, Mapping) or "kind" in policy:
        requests = policy_requests([policy])
    else:
        requests = policy_requests(policy)
    if len(requests) != 1:
        raise ProctorError(
            f"One policy demonstrates at a time, and `policy` names {len(requests)}. Keep one."
        )
    return requests[0]


def _admit(protocol: ArmProtocol, request: PolicyRequest, is_free: bool) -> PolicyEntry:
    if is_free:
        raise ProctorError("The twin cannot judge a free instruction. Drop --policy to demonstrate by hand.")
    if not rig_spec(protocol.config).has_truth or protocol.config.judge != "auto":
        raise ProctorError(
            "A policy can demonstrate only where the twin judges it: on rig=twin, with judge=auto and a "
            "protocol that has scenes. Drop --policy to demonstrate by hand."
        )
    return protocol.admit(request.name, request.kind, request.settings)[0]


def _by_hand(
    collection: Collection,
    protocol: ArmProtocol,
    instruction: str,
    host: str,
    port: int,
    limit: int | None,
    show: Callable[[Progress], None],
) -> None:
    from proctor.collection.session import TeleopSession
    from proctor.collection.teleop_rigs import open_teleop_rig
    from proctor.console.collect import CollectController
    from proctor.console.server import Address, serve

    config, rules = protocol.config, protocol.arm_rules()
    scenes = scenes_for(instruction, protocol.demonstration_plan().trials, rules.scene) if instruction else []
    queue = DemoQueue(collection, rules, instruction, scenes)
    if limit == 0 or queue.next() is None:
        return
    total = min(filter(None, (limit, len(collection.remaining()))), default=0)
    page = CollectController(collection, queue, config)
    with serve("collect", Address(host, port), *page.routers) as url:
        show(Progress(0, total, f"Open {url} to demonstrate. Ctrl-C ends the session."))
        as_asked = False
        try:
            with suppress(Leave):  # At the question of the home.
                config = with_the_datasets_home(collection, config, page.dialogue.choose_home)
                with open_teleop_rig(config, lambda: page.dialogue.channel.attended) as teleop:
                    page.connect(teleop)
                    with closing(TeleopSession(collection, queue, rules, teleop, page)) as session:
                        session.run(limit, lambda kept: show(Progress(kept, total)))
            as_asked = True
        finally:
            warnings = [LEFT_HOLDING] if page.interlock.stopped and not rig_spec(config).has_truth else []
            for warning in warnings:
                show(Progress(0, 0, warning))
            page.close(warnings, as_asked=as_asked)


def _by_policy(
    collection: Collection,
    protocol: ArmProtocol,
    policy: PolicyEntry,
    limit: int | None,
    options: ExecutorOptions,
    show: Callable[[Progress], None],
) -> None:
    queue = [(policy.name, trial) for trial in collection.worth_trying(policy.name)]
    engine = Engine(collection, queue, [FaultLimit(protocol.config)], limit=limit, on_progress=show)
    if engine.total:
        engine.run(options.open(protocol, [policy], lambda: protocol.open_runner([policy], None)))
