"""A protocol with no rig, whose attempts ask a model twice, and a model that needs no server."""

from proctor.core.chat import Exchange, Prompt, Reply, Turn
from proctor.core.errors import FaultError
from proctor.core.travel import Sight
from proctor.eval_protocols.agents import Agents, Brief, Demand, admit_agent, voided, without_a_rig
from proctor.eval_protocols.protocol import Outcome, Plan, Traits
from proctor.eval_protocols.travelling import Decision, Log
from proctor.study.records import Trial, Verdict
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary

BRIEF = Brief(prompt={"system": "Say yes or no.", "ask": "Well?"}, history=1)


class Quiz:
    traits = Traits(simulated=True, concurrency="threads", incidental=("port",))

    def __init__(self, config):
        self.config = without_a_rig(config)

    def report_spec(self):
        return ReportSpec(title="Quiz", vocabulary=Vocabulary(tasks=(), conditions=(), failure_modes=()))

    def plan(self):
        trials = [
            Trial(id=f"f{n}{side}", task="quiz", condition=side, family=f"f{n}")
            for n in range(self.config.protocol.settings["families"])
            for side in "ab"
        ]
        return Plan(trials, self.report_spec())

    def admit(self, name, kind, settings):
        return admit_agent(name, kind, settings, BRIEF)

    def demand(self, trial, brief):
        return Demand(calls=2, most_calls=5, characters=400, pictures=((320, 240),), reply_characters=40)

    def open_runner(self, policies, judge):
        return Quizmaster(policies)


class Quizmaster(Agents):
    def attempt(self, job):
        log, text = Log(keep_pictures=False), "yes"
        try:
            for step in range(2 if job.policy in self.models else 0):
                parts = self.briefs[job.policy].prompt
                prompt = Prompt(parts["system"], (Turn("user", (f"{parts['ask']} {job.trial.id} {step}",)),))
                reply = self.models[job.policy].ask(prompt)
                log.add(Sight(None, {}), Decision(None, exchange=Exchange(prompt, reply)))
                text = reply.text
        except FaultError as fault:
            return voided(fault, log.save(job.trace_path, {}, {}))
        verdict = Verdict(success=text == "yes", author="quiz", author_kind="simulator")
        return Outcome(recording=log.save(job.trace_path, {}, {}), verdict=verdict)


class Parrot:
    def __init__(self, settings):
        self.settings = settings

    def ask(self, prompt):
        return Reply(text=self.settings["model"], input_tokens=self.settings["tokens"])

    def close(self):
        pass
