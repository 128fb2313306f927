"""Runs and scores one attempt at a task."""

import logging
from collections.abc import Callable

from proctor.core.chat import Picture
from proctor.eval_protocols.agents import ORACLE, RANDOM, Agents, voided
from proctor.eval_protocols.cityarena.account import Account
from proctor.eval_protocols.cityarena.episode import Episode
from proctor.eval_protocols.cityarena.judging import UNJUDGED, NameJudge
from proctor.eval_protocols.cityarena.players import Baseline, Manner, ModelPlayer, random_pilot
from proctor.eval_protocols.cityarena.rules import Play, Referee
from proctor.eval_protocols.cityarena.settings import Settings
from proctor.eval_protocols.cityarena.tasks import Task
from proctor.eval_protocols.cityarena.verdicts import verdict_on
from proctor.eval_protocols.cityarena.worlds import KnownCity, Source, Venue
from proctor.eval_protocols.protocol import Job, Outcome
from proctor.eval_protocols.travelling import Agent, Log
from proctor.study.records import Recording

_JUDGES_USAGE = ("judge_input_tokens", "judge_output_tokens", "judge_cost")
_RESCORE = "Its episode is kept, and `proctor cityarena rescore` will judge it."


class CityRunner:
    def __init__(
        self,
        settings: Settings,
        source: Source,
        venue: Venue,
        agents: Agents,
        judge: NameJudge,
        close: Callable[[], None],
        *,
        record: bool,
    ) -> None:
        self._settings, self._source, self._venue = settings, source, venue
        self._agents, self._judge, self._record = agents, judge, record
        self._close = close

    def attempt(self, job: Job) -> Outcome:
        task, settings, log = Task.of(job.trial), self._settings, Log(keep_pictures=self._record)
        is_model = job.policy in self._agents.models
        looks = self._record or is_model
        reference = self._source.reference(task) if looks else None
        episode = Episode(task, Referee(task, settings.limits, corrected=settings.corrected), log)
        episode.run(self._venue.enter(task, drawn=looks), self._agent(job, task, reference))
        account = episode.account(
            {"missing_reference"} if is_model and task.reference and not reference else set()
        )
        recording = _save(job, task, log, account, reference)
        if episode.fault:
            return voided(episode.fault, recording)
        verdict = verdict_on(task, account, self._judge, corrected_rules=settings.corrected)
        spent = {name: value for name, value in verdict.metrics.items() if name in _JUDGES_USAGE}
        recording = recording.model_copy(update={"metrics": recording.metrics | spent})
        if UNJUDGED not in verdict.flags:
            return Outcome(recording=recording, verdict=verdict)
        logging.getLogger(__name__).warning("The judge failed on task %d. %s", task.id, _RESCORE)
        halt = (
            self._judge.broken
            and f"The judge cannot be used on task {task.id}. {self._judge.broken} {_RESCORE}"
        )
        return Outcome(recording=recording, verdict=verdict, halt=halt)

    def close(self) -> None:
        self._close()

    def _agent(self, job: Job, task: Task, reference: Picture | None) -> Agent[Play]:
        kind, settings = self._agents.kinds[job.policy], self._settings
        if kind == RANDOM:
            return Baseline(random_pilot(task, job.seed))
        if kind == ORACLE and isinstance(self._source, KnownCity):
            return Baseline(self._source.oracle(task))
        manner = Manner(
            self._agents.briefs[job.policy],
            settings.limits.steps,
            lenient=settings.corrected,
            repeats_history_for=kind if settings.repeat_history else "",
        )
        return ModelPlayer(self._agents.models[job.policy], manner, task, reference)


def _save(job: Job, task: Task, log: Log, account: Account, reference: Picture | None) -> Recording:
    metrics = {"steps": account.steps, "timed_out": account.status in ("NO_ACTIVITY", "IDLE_TIMEOUT")}
    facts = {
        "Answer given": account.answer.text if account.answer and not task.goal else "",
        "Right answer": "" if task.goal else task.expected,
        "Why it ended": account.detail,
    }
    recording = log.save(
        job.trace_path,
        metrics,
        {"reference": reference} if reference else {},
        goal=task.repaired_goal or task.goal,
        radii_m=(task.kind.radius_m,) if task.kind.radius_m else (),
        facts={name: fact for name, fact in facts.items() if fact},
    )
    return account.kept_in(recording)
