"""`proctor plan`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from proctor.agents.estimates import Estimate, estimates
from proctor.engine.config import NO_RIG
from proctor.engine.opening import open_study
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.schedule import schedule
from proctor.scoring.power import detectable_difference

_POLICIES_ASSUMED = ("first", "second")


@dataclass(frozen=True)
class PlanSummary:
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


def plan(
    study: str | Path,
    policies: Sequence[str | PolicyRequest] = (),
    overrides: Sequence[str] = (),
    *,
    config: str | Path | None = None,
) -> PlanSummary:
    """Freeze a study's plan, or check that an existing study has the design given.

    Each policy is `[NAME=]SPEC`, each override is Hydra's `KEY=VALUE`, and `config` is a lab's own YAML.
    """
    session = open_study(Path(study), policies, overrides, Path(config) if config else None, to_run=False)
    snapshot, settings, traits = session.study.snapshot(), session.protocol.config, session.protocol.traits
    trials, names = snapshot.active_trials, tuple(policy.name for policy in snapshot.active_policies)
    order = schedule(trials, names or _POLICIES_ASSUMED, settings.seed, settings.block_size)
    scenes_built = sum(1 for _ in groupby(trial.family or trial.id for _, trial in order))
    robot_s = len(order) * traits.attempt_s + scenes_built * traits.scene_setup_s
    power = detectable_difference(trials, snapshot.manifest.report, len(names or _POLICIES_ASSUMED))
    return PlanSummary(
        path=session.study.root / "plan.csv",
        plan_hash=snapshot.manifest.plan_hash,
        trials=dict(Counter((trial.task, trial.condition) for trial in trials)),
        families=len({trial.family or trial.id for trial in trials}),
        policies=names,
        robot_hours=0 if settings.rig.name == NO_RIG else robot_s / 3600,
        detectable_difference=power.difference,
        power=power.description,
        notes=tuple(session.notes),
        estimates=estimates(session.protocol, session.policies, trials),
    )
