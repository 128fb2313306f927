"""`proctor collect`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from proctor.arm.operator import Leave
from proctor.arm.protocol import ArmProtocol
from proctor.arm.setup import with_worked_out_settings
from proctor.collection.dataset import (
    PLAN_VERSION,
    Collection,
    FrozenPlan,
    open_collection,
    read_plan,
    with_the_datasets_home,
)
from proctor.collection.failed_trials import StudyFailures
from proctor.collection.queue import DemoQueue, scenes_for
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.core.progress import Progress
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.engine import Engine, Executor, InProcessExecutor
from proctor.engine.executors import ExecutorOptions
from proctor.engine.faults import FaultLimit
from proctor.engine.opening import refuse_a_changed_design, refuse_what_cannot_be_recorded
from proctor.engine.overrides import Overrides, override_list, resolve
from proctor.engine.policy_specs import (
    PolicyRequest,
    PolicySpec,
    policy_requests,
    with_their_code,
)
from proctor.engine.protocol import open_protocol
from proctor.policies.handles import LocalPolicy
from proctor.robot.direct import notes_on_unused_cameras
from proctor.robot.live import LEFT_HOLDING
from proctor.study.damage import notes_on_videos
from proctor.study.records import PolicyEntry

_MAY_CHANGE = ("judge", "block_size", "max_retries", "protocol.time_limit_s")
"""Part of a study's design, but not of a dataset's."""
_DEMONSTRATIONS_OF_A_PLACED_TASK = 50
_UNDECIDED = (
    "The last episode is saved, but is not in the dataset yet. Run the same command to keep or drop it."
)


@dataclass(frozen=True)
class Collected:
    """The state of a dataset when `collect` returns."""

    path: Path
    episodes: int
    """In the whole dataset, less those that are withdrawn."""
    remaining: int
    """Demonstrations of the plan that it still lacks."""


def collect(
    dataset: str | Path,
    overrides: Overrides = (),
    *,
    policy: PolicySpec | None = None,
    instruction: str | None = None,
    place: str | Sequence[str] = (),
    takeover: bool = False,
    scripted: bool = False,
    failures_of: str | Path | None = None,
    withdraw: Sequence[int] = (),
    config: str | Path | None = None,
    limit: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Collected:
    """Record demonstrations or corrections into a LeRobot v3.0 dataset, or resume doing so.

    A person demonstrates from a page, whose address `on_progress` is told. Or `policy` does, on the twin, and
    only its successes are kept. `policy` is a spec or an object, alone or in a mapping with its name.
    With `takeover` the policy drives, and a person corrects it. With `scripted` too, the twin's oracle does.
    The episodes follow the protocol's plan, or the trials that failed in the study `failures_of`. An
    `instruction` follows none, unless `place` gives its objects' regions, as for `compare`.
    `withdraw` first drops those episodes, so that their trials come again.
    `limit` stops once that many more episodes are kept. `workers` and `ray` are as for `run`.
    """
    options = ExecutorOptions(workers, ray)
    _refuse_odd_options(options, limit, policy is not None, takeover=takeover, scripted=scripted)
    root = Path(dataset)
    frozen = read_plan(root)
    if withdraw and not frozen:
        raise ProctorError(
            f"{root} is not a folder that `proctor collect` has recorded into. Drop --withdraw."
        )
    if frozen and frozen.takeover != takeover:
        _refuse_another_kind(root, frozen)
    if failures_of is not None and (instruction is not None or place):
        raise ProctorError("A study's failures have their own instructions. Drop --instruction and --place.")
    study = None if failures_of is None else StudyFailures.open(Path(failures_of))
    if place:
        overrides, instruction = [_placed_task(instruction, place, frozen), *override_list(overrides)], None
    base = frozen.config if frozen else study.config if study else None
    protocol = _arm_protocol(resolve(overrides, Path(config) if config else None, base))
    if frozen:
        refuse_a_changed_design(root, frozen.config, protocol, _MAY_CHANGE)
    else:
        refuse_what_cannot_be_recorded(protocol)
    instruction = _free_instruction(root, frozen, instruction)
    is_free = bool(instruction or (frozen and frozen.free))
    request = None if policy is None else _request(policy)
    is_attended = request is None or (takeover and not scripted)
    with with_their_code([request] if request else []):
        entry = None
        if request:
            entry = _admit(protocol, request, study, on_progress, is_free=is_free, is_attended=is_attended)
        if entry and not takeover:
            options.check(protocol, [entry])
        if study:
            plan = _plan_of_failures(root, frozen, study, protocol, entry, on_progress)
        else:
            plan = frozen or _new_plan(protocol, instruction, on_progress)
        if takeover:
            plan = plan.model_copy(update={"takeover": True, "format_version": PLAN_VERSION})
        with open_collection(root, plan, protocol.config, on_progress) as collection:
            collection.withdraw(withdraw)
            unused = notes_on_unused_cameras(protocol.config.rig.settings)
            for note in [*unused, *notes_on_videos(root, collection.videos)]:
                on_progress(Progress(0, 0, note))
            if entry and not is_attended:
                _by_policy(collection, protocol, entry, limit, options, on_progress)
            else:
                latest = collection.takes[-1].instruction if plan.free and collection.takes else ""
                current_instruction = instruction or latest or plan.instruction
                _by_hand(collection, protocol, entry, current_instruction, host, port, limit, on_progress)
            return Collected(root, len(collection.kept), len(collection.remaining()))


def _refuse_odd_options(
    options: ExecutorOptions, limit: int | None, has_policy: bool, *, takeover: bool, scripted: bool
) -> None:
    if limit is not None and limit < 0:
        raise ProctorError("The limit must be at least 0.")
    if scripted and not takeover:
        raise ProctorError("--scripted lets the oracle take over from a policy. Add --takeover.")
    if takeover and not has_policy:
        raise ProctorError("--takeover needs a policy to take over from. Add --policy.")
    if takeover and options.flags:
        raise ProctorError(f"Attempts with takeovers run one at a time. Drop {options.flags}.")
    if not has_policy and options.flags:
        raise ProctorError(
            f"A person gives one demonstration at a time. Drop {options.flags}, or add --policy."
        )


def _refuse_another_kind(root: Path, frozen: FrozenPlan) -> None:
    holds, cure = (
        ("a policy's attempts with takeovers", "Add --policy and --takeover")
        if frozen.takeover
        else ("demonstrations", "Drop --takeover")
    )
    raise ProctorError(
        f"{root} holds {holds}. {cure}, or collect into another folder. `proctor train` takes both folders."
    )


def _placed_task(
    instruction: str | None, place: str | Sequence[str], frozen: FrozenPlan | None
) -> dict[str, object]:
    """The overrides that `--place` stands for."""
    positions = {"protocol.positions": [place] if isinstance(place, str) else list(place)}
    if instruction is None:
        return {**positions}
    repeats = {} if frozen else {"protocol.repeats": _DEMONSTRATIONS_OF_A_PLACED_TASK}
    return {"protocol": "sheet", "protocol.instruction": instruction, **positions, **repeats}


def _arm_protocol(config: StudyConfig) -> ArmProtocol:
    if not config.record:
        raise ProctorError("Collecting is recording. Drop record=false.")
    if config.stopping:
        raise ProctorError(
            "stopping.gap ends a study early. A collection has no test to stop on, so leave it out."
        )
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


def _plan_of_failures(
    root: Path,
    frozen: FrozenPlan | None,
    study: StudyFailures,
    protocol: ArmProtocol,
    policy: PolicyEntry | None,
    show: Callable[[Progress], None],
) -> FrozenPlan:
    trials, note = study.trials(protocol.config.protocol.name, policy)
    if frozen and frozen.trials != tuple(trials):
        raise ProctorError(
            f"The plan of {root} is frozen, and these failures of {study.root} are other trials. "
            "Drop --failures-of to resume, or collect into another folder."
        )
    show(Progress(0, 0, note))
    return frozen or FrozenPlan(
        format_version=PLAN_VERSION,
        config=protocol.config.model_dump(mode="json"),
        trials=tuple(trials),
        failures_of=study.root.resolve().name,
    )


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


def _admit(
    protocol: ArmProtocol,
    request: PolicyRequest,
    study: StudyFailures | None,
    show: Callable[[Progress], None],
    *,
    is_free: bool,
    is_attended: bool,
) -> PolicyEntry:
    by_hand = (
        "Drop --policy to demonstrate by hand, or use --takeover without --scripted to correct the policy."
    )
    if is_free and not is_attended:
        raise ProctorError(f"The twin cannot judge a free instruction. {by_hand}")
    if not is_attended and (not rig_spec(protocol.config).has_truth or protocol.config.judge != "auto"):
        raise ProctorError(
            "A policy can run unattended only where the twin judges it: on rig=twin, with judge=auto and a "
            f"protocol that has scenes. {by_hand}"
        )
    entry, notes = protocol.admit(request.name, request.kind, request.settings)
    if entry.privileged and is_free:
        raise ProctorError(
            f"{entry.name} is told each trial's goal, and a free instruction has none. Drop one."
        )
    for note in notes:
        show(Progress(0, 0, note))
    return with_worked_out_settings(entry, rig_spec(protocol.config), study.root if study else None)


def _by_hand(
    collection: Collection,
    protocol: ArmProtocol,
    policy: PolicyEntry | None,
    instruction: str,
    host: str,
    port: int,
    limit: int | None,
    show: Callable[[Progress], None],
) -> None:
    """With a policy, the person corrects it."""
    from proctor.collection.session import TeleopSession
    from proctor.collection.takeover_session import TakeoverSession, load_policy
    from proctor.collection.teleop_rigs import open_teleop_rig
    from proctor.console.collect import CollectController
    from proctor.console.server import Address, serve

    config, rules = protocol.config, protocol.arm_rules()
    scenes = scenes_for(instruction, protocol.demonstration_plan().trials, rules.scene) if instruction else []
    queue = DemoQueue(collection, rules, instruction, scenes)
    if limit == 0 or queue.next() is None:
        return
    total = min(filter(None, (limit, len(collection.remaining()))), default=0)
    local = policy and LocalPolicy.build(policy.name, policy.kind, policy.config, rig_spec(config))
    trained = [local.training_poses()] if local else []
    page = CollectController(collection, queue, config)
    with serve("collect", Address(host, port), *page.routers) as url:
        show(
            Progress(
                0,
                total,
                f"Open {url} to {'take over' if policy else 'demonstrate'}. Ctrl-C ends the session.",
            )
        )
        as_asked = False
        try:
            with suppress(Leave), ExitStack() as stack:  # A person may leave at the question of the home.
                config = with_the_datasets_home(collection, config, trained, page.dialogue.choose_home)
                page.dialogue.show("loading")
                loaded = policy and stack.enter_context(load_policy(policy, rig_spec(config)))
                teleop = stack.enter_context(open_teleop_rig(config, lambda: page.dialogue.channel.attended))
                page.connect(teleop)
                parts = (collection, queue, rules, teleop, page)
                with closing(TakeoverSession(*parts, loaded) if loaded else TeleopSession(*parts)) as session:
                    session.run(limit, lambda kept: show(Progress(kept, total)))
            as_asked = True
        finally:
            warnings = [LEFT_HOLDING] if page.interlock.stopped and not rig_spec(config).has_truth else []
            warnings += [_UNDECIDED] if collection.undecided else []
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
    if not engine.total:
        return
    executor: Executor
    if collection.plan.takeover:
        from proctor.collection.scripted_takeover import ScriptedTakeoverRunner

        executor = InProcessExecutor(ScriptedTakeoverRunner(protocol.config, policy, protocol.arm_rules()))
    else:
        executor = options.open(protocol, [policy], lambda: protocol.open_runner([policy], None))
    engine.run(executor)
