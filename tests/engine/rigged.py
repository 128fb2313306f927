"""A protocol whose outcomes a test decides."""

from collections import Counter

import proctor
from proctor.core.errors import FaultError
from proctor.core.seeds import derive_seed
from proctor.engine.protocol import Outcome, Plan, Traits
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict
from proctor.study.report_spec import ReportSpec

REPORT = {
    "title": "Rigged",
    "vocabulary": {"tasks": [], "conditions": [{"id": "main", "title": "Main"}], "failure_modes": []},
    "primary": {"condition": "main"},
    "headline": ["main"],
}


class Rigged:
    """A policy called `p70...` succeeds in 70% of trials, drawn from its name and the trial's."""

    traits = Traits(simulated=True, concurrency="processes", attempt_s=60, scene_setup_s=30)

    def __init__(self, config):
        self.config = config.model_copy(update={"judge": config.judge or "auto"})
        self.settings, self.tries = config.protocol.settings, Counter()

    def report_spec(self):
        return ReportSpec(**REPORT | self.settings["report"])

    def plan(self):
        sizes = self.settings["sizes"]
        trials = [
            Trial(id=f"f{n}-{k}", task=f"task{n % 2}", condition="main", family=f"f{n}", items=(f"cup{n}",))
            for n in range(self.settings["families"])
            for k in range(sizes[n % len(sizes)])
        ]
        return Plan(trials, self.report_spec())

    def admit(self, name, kind, settings):
        return PolicyEntry(name=name, kind=kind), []

    def open_runner(self, policies, operator):
        return self

    def attempt(self, job):
        self.tries[job.policy, job.trial.id] += 1
        if self.tries[job.policy, job.trial.id] <= self.settings["faults"].get(job.trial.id, 0):
            raise FaultError("The lamp went out.")
        verdict = Verdict(success=succeeds(job.policy, job.trial.id), author="dice", author_kind="simulator")
        by_itself = self.config.judge == "auto"
        return Outcome(recording=Recording(duration_s=1, frames=1), verdict=verdict if by_itself else None)

    def close(self):
        pass


def succeeds(policy, trial):
    return derive_seed(policy, trial) % 100 < int(policy[1:].partition("_")[0])


def design(**settings):
    """The overrides. A key that starts with `stopping_` is of the stop rule."""
    proctor.register("protocol", "rigged", Rigged, {"families": 40, "sizes": [1], "faults": {}, "report": {}})
    own = {
        f"+protocol.{key}" if key in ("families", "sizes", "faults", "report") else key: value
        for key, value in settings.items()
    }
    return {"protocol": "rigged"} | {
        key.replace("stopping_", "stopping."): value for key, value in own.items()
    }


def policies(*names):
    return dict.fromkeys(names, "coin")
