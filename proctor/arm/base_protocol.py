"""The base class of an arm protocol, with a simple success detector and a basic report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from proctor.arm.protocol import ArmRules, admit_arm_policy, choose_judge
from proctor.arm.runner import ArmRunner
from proctor.core.arm import Observation
from proctor.core.errors import ProctorError
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.protocol import Plan, Traits
from proctor.study.records import PolicyEntry, Trial, Verdict
from proctor.study.report_spec import PoliciesSection, Primary, ReportSpec, Subset
from proctor.study.vocabulary import FailureMode, Term, Vocabulary

_EVERY_TRIAL = Subset(id="all_trials", title="All trials")


class BaseArmProtocol:
    """An arm protocol with everything but its task. A subclass writes `trials` and `arm_rules`.

    The constructor calls `arm_rules`, so a subclass with a constructor of its own calls this one last.
    """

    title: str = ""
    """Of the report. By default it is the protocol's registered name."""
    reset_s: float = 0
    scene_setup_s: float = 0
    """How long a reset and a new scene take, for the estimate of robot hours."""
    pilot_conditions: tuple[str, ...] = ()

    def __init__(self, config: StudyConfig) -> None:
        self.config, self.settings, self.rig = config, config.protocol.settings, rig_spec(config)
        rules = self.arm_rules()
        if config.judge == "auto" and not rules.detects_success:
            raise ProctorError(
                f"protocol={config.protocol.name} has no success detector. Use judge=operator."
            )
        judge = choose_judge(config) if rules.detects_success else "operator"
        self.config = config.model_copy(update={"judge": judge})
        self.traits = Traits(
            simulated=self.rig.simulated,
            concurrency="processes" if self.rig.has_truth and rules.detects_success else "serial",
            attempt_s=rules.limits.attempt_s + self.reset_s,
            scene_setup_s=self.scene_setup_s,
            pilot_conditions=self.pilot_conditions,
            episodes=self.rig if config.record else None,
            judges_itself=judge == "auto",
            time_limit_s=rules.limits.attempt_s,
        )

    def trials(self) -> Sequence[Trial]:
        """The same for the same config. A subclass that writes its own `plan` needs none."""
        raise ProctorError(f"{type(self).__name__} has no trials. Give it a trials() method.")

    def arm_rules(self) -> ArmRules:
        raise ProctorError(f"{type(self).__name__} has no rules. Give it an arm_rules() method.")

    def report_spec(self) -> ReportSpec:
        return basic_report_spec(self.title or self.config.protocol.name, self.trials())

    def plan(self) -> Plan:
        return Plan(self.trials(), self.report_spec())

    def demonstration_plan(self) -> Plan:
        return self.plan()

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        return admit_arm_policy(name, kind, settings, self.rig)

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> ArmRunner:
        return ArmRunner(self.config, policies, self.arm_rules(), operator)


class SuccessWhen:
    """A success detector that ends the attempt as a success once `is_done` holds for an observation."""

    def __init__(self, is_done: Callable[[Observation], object]) -> None:
        self._is_done, self._succeeded = is_done, False

    def watch(self, observation: Observation) -> bool:
        self._succeeded = self._succeeded or bool(self._is_done(observation))
        return self._succeeded

    def verdict(self) -> Verdict:
        return Verdict(success=self._succeeded, author="success detector", author_kind="simulator")

    def trace(self) -> Mapping[str, NDArray[Any]]:
        return {}


def basic_report_spec(title: str, trials: Sequence[Trial]) -> ReportSpec:
    """A report of success rates by task and condition, which tests each pair of policies over all trials."""
    if not trials:
        raise ProctorError(f"{title} has no trials. Plan at least one.")
    tasks = dict.fromkeys(trial.task for trial in trials)
    conditions = tuple(dict.fromkeys(trial.condition for trial in trials))
    subsets = (_EVERY_TRIAL,) if conditions[1:] else ()
    primary = _EVERY_TRIAL.id if subsets else conditions[0]
    between_policies = PoliciesSection(
        kind="policies", id="policy_against_policy", title="Policy against policy", condition=primary
    )
    return ReportSpec(
        title=title,
        vocabulary=Vocabulary(
            tasks=tuple(map(_term, tasks)),
            conditions=tuple(map(_term, conditions)),
            failure_modes=(FailureMode(id="other", title="Other"),),
        ),
        subsets=subsets,
        primary=Primary(condition=primary),
        headline=tuple(dict.fromkeys([primary, *conditions])),
        sections=(between_policies,),
    )


def _term(name: str) -> Term:
    return Term(id=name, title=name[:1].upper() + name[1:].replace("_", " "))
