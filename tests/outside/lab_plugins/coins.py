"""A protocol with no arm: each attempt tosses a seeded coin."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np

from proctor.core.errors import FaultError
from proctor.eval_protocols.protocol import Outcome, Plan, Traits
from proctor.study.records import PolicyEntry, Recording, Trial, Verdict
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary


class Coins:
    traits = Traits(
        simulated=True, concurrency="processes", attempt_s=60, scene_setup_s=30, pilot_conditions=("a",)
    )

    def __init__(self, config):
        self.config = config.model_copy(update={"judge": config.judge or "auto"})

    def report_spec(self):
        return ReportSpec(title="Coins", vocabulary=Vocabulary(tasks=(), conditions=(), failure_modes=()))

    def plan(self):
        trials = [
            Trial(id=f"f{n}{side}", task=f"task{n % 2}", condition=side, family=f"f{n}", items=(f"coin{n}",))
            for n in range(self.config.protocol.settings["families"])
            for side in "ab"
        ]
        return Plan(trials, self.report_spec())

    def admit(self, name, kind, settings):
        return PolicyEntry(name=name, kind=kind, config=dict(settings)), []

    def open_runner(self, policies, judge):
        return Tosser(self.config, policies)


def die(marker):
    """Always or, given a file, once."""
    with suppress(FileNotFoundError):
        if marker:
            Path(marker).unlink()
        os._exit(1)


class Tosser:
    def __init__(self, config, policies):
        self.judges = config.judge == "auto"
        self.policies = {policy.name: policy.config for policy in policies}
        self.tries = Counter()
        if any(policy["dies_on"] == "opening" for policy in self.policies.values()):
            die("")

    def attempt(self, job):
        policy = self.policies[job.policy]
        self.tries[job.policy, job.trial.id] += 1
        if self.tries[job.policy, job.trial.id] <= policy["faults"].get(
            job.trial.id, policy["faults"].get("all", 0)
        ):
            raise FaultError(f"The server of {job.policy} dropped.")
        if policy["dies_on"] and job.attempt == policy["dies_on"]:
            die(policy["dies_while"])
        heads = bool(np.random.default_rng(job.seed).random() < policy["bias"])
        verdict = Verdict(success=heads, author="coin", author_kind="simulator") if self.judges else None
        return Outcome(recording=Recording(duration_s=1, frames=1), verdict=verdict)

    def close(self):
        pass
