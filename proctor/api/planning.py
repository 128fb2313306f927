"""`proctor plan`."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from proctor.agents.estimates import Estimate, estimates
from proctor.engine.config import NO_RIG
from proctor.engine.opening import OpenedStudy, open_study
from proctor.engine.overrides import Overrides
from proctor.engine.policy_specs import Policies, policy_requests, with_their_code
from proctor.engine.schedule import schedule
from proctor.policies.user_code import lacks_its_code
from proctor.scoring.power import detectable_difference
from proctor.scoring.sequential.monitor import StoppingPlan
from proctor.scoring.sequential.outlook import Outlook, outlook

_POLICIES_ASSUMED = ("first", "second")


@dataclass(frozen=True)
class PlanSummary:
    """The size and cost of a frozen plan, and the difference that it can detect."""

    path: Path
    plan_hash: str
    trials: dict[tuple[str, str], int]
    """By task and condition."""
    families: int
    policies: tuple[str, ...]
    robot_hours: float
    """If every attempt runs to its time limit; for two policies while none is named. 0 with no robot."""
    detectable_difference: float | None
    """In success rate, on the primary outcome. None when the study is too small to show any."""
    power: str
    """That figure and its assumptions, in words."""
    notes: tuple[str, ...]
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """The calls, tokens and cost of each policy that is a vision-language model."""
    stopping: Outlook | None = None
    """For a study that stops early: what it is expected to take, at a few true gaps."""


def plan(
    study: str | Path,
    policies: Policies = (),
    overrides: Overrides = (),
    *,
    config: str | Path | None = None,
    replan: bool = False,
) -> PlanSummary:
    """Freeze a study's plan, or check that an existing study has the design given.

    `policies` maps each name to a spec or an object, or is a list of `[NAME=]SPEC`. `overrides` maps dotted
    or nested keys to values, or is a list of Hydra's `KEY=VALUE`. `config` is a lab's own YAML.
    The list may hold LeRobot's flags, as `--robot.KEY=VALUE` and `--teleop.KEY=VALUE`.
    With `replan`, a study that has no attempts is planned again, from these arguments alone.
    """
    requests, config_file = policy_requests(policies), Path(config) if config else None
    with with_their_code(requests):
        return _summary(
            open_study(Path(study), requests, overrides, config_file, to_run=False, replan=replan)
        )


def _summary(opened: OpenedStudy) -> PlanSummary:
    snapshot, settings, traits = opened.study.snapshot(), opened.protocol.config, opened.protocol.traits
    trials, names = snapshot.active_trials, tuple(policy.name for policy in snapshot.active_policies)
    order = schedule(trials, names or _POLICIES_ASSUMED, settings.seed, settings.block_size)
    scenes_built = sum(1 for _ in groupby(trial.family or trial.id for _, trial in order))
    attempt_s, setups_s = (
        (0, 0) if settings.rig.name == NO_RIG else (traits.attempt_s, scenes_built * traits.scene_setup_s)
    )
    stopping = None
    if snapshot.manifest.stopping:
        stopping = outlook(StoppingPlan(snapshot, _POLICIES_ASSUMED), attempt_s, setups_s)
        power = stopping.power
    else:
        power = detectable_difference(trials, snapshot.manifest.report, len(names or _POLICIES_ASSUMED))
    return PlanSummary(
        path=opened.study.root / "plan.csv",
        plan_hash=snapshot.manifest.plan_hash,
        trials=dict(Counter((trial.task, trial.condition) for trial in trials)),
        families=len({trial.family or trial.id for trial in trials}),
        policies=names,
        robot_hours=(len(order) * attempt_s + setups_s) / 3600,
        detectable_difference=power.difference,
        power=power.description,
        notes=tuple(opened.notes),
        estimates=estimates(opened.protocol, [p for p in opened.policies if not lacks_its_code(p)], trials),
        stopping=stopping,
    )
