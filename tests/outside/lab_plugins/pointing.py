"""A protocol for an arm, with its own referee: pan to a bearing."""

from proctor.core.tabletop import Scene, Table
from proctor.eval_protocols.arm_runner import ArmRunner
from proctor.eval_protocols.arm_setup import admit_arm_policy, choose_judge, rig_spec
from proctor.eval_protocols.protocol import Plan, Traits
from proctor.eval_protocols.rollout import TimeLimits
from proctor.eval_protocols.stations import ArmRules
from proctor.study.records import Trial, Verdict
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary


class Pointing:
    def __init__(self, config):
        self.config = config.model_copy(update={"judge": choose_judge(config)})
        self.rig, self.settings = rig_spec(config), config.protocol.settings
        self.traits = Traits(self.rig.simulated, "processes", episodes=self.rig if config.record else None)

    def report_spec(self):
        return ReportSpec(title="Pointing", vocabulary=Vocabulary(tasks=(), conditions=(), failure_modes=()))

    def plan(self):
        trials = [
            Trial(id=side, task="point", condition="plain", instruction=f"Point {side}.", setup={"pan": pan})
            for side, pan in self.settings["pans_deg"].items()
        ]
        return Plan(trials, self.report_spec())

    def admit(self, name, kind, settings):
        return admit_arm_policy(name, kind, settings, self.rig)

    def open_runner(self, policies, judge):
        rules = ArmRules(
            limits=TimeLimits(attempt_s=1, settle_s=0),
            scene=lambda trial: Scene(table=Table(**self.settings["table"]), placements=()),
            referee=lambda rig, trial: Protractor(trial.setup["pan"]),
            insight=lambda rig, trial: None,
            unsafe_failure_mode="other",
        )
        return ArmRunner(self.config, policies, rules, judge)


class Protractor:
    def __init__(self, pan_deg):
        self.pan_deg, self.reached = pan_deg, False

    def watch(self, observation):
        self.reached = bool(abs(observation.joints[0] - self.pan_deg) < 3)
        return self.reached

    def verdict(self):
        return Verdict(success=self.reached, author="protractor", author_kind="simulator")

    def trace(self):
        return {}
