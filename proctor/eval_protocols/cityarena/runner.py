"""Runs and scores one attempt at a task."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from proctor.agents.admission import ORACLE, RANDOM, Agents, voided
from proctor.agents.human import model_for
from proctor.agents.loop import AGENT_RULES_VERSION, Agent, Transcript, run_episode
from proctor.agents.user_agents import AgentEpisode
from proctor.core.chat import Picture
from proctor.core.errors import FaultError, PolicyFaultError
from proctor.core.navigation import NavEnv, NavObservation
from proctor.engine.protocol import Job, Outcome
from proctor.eval_protocols.cityarena.agents import (
    BaselineAgent,
    ChatOptions,
    CityModelAgent,
    CityUserAgent,
    random_baseline,
)
from proctor.eval_protocols.cityarena.backends import CityBackend, KnownCity, TaskSource
from proctor.eval_protocols.cityarena.episode_summary import FAULT, EpisodeSummary
from proctor.eval_protocols.cityarena.judging import UNJUDGED, NameJudge
from proctor.eval_protocols.cityarena.keys import city_form
from proctor.eval_protocols.cityarena.prompts import system_text, task_text
from proctor.eval_protocols.cityarena.settings import CitySettings
from proctor.eval_protocols.cityarena.stop_rules import AgentTurn, StopRules
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.verdicts import verdict_on
from proctor.sim.city.actions import MAP, MEANINGS, Move
from proctor.sim.city.unity import UnityTimeoutError
from proctor.study.records import Recording

_JUDGES_USAGE = ("judge_input_tokens", "judge_output_tokens", "judge_cost")
_RESCORE = "Its episode is kept, and `proctor cityarena rescore` will judge it."


class CityEpisode:
    """Runs one episode between an agent and an environment, and hides the map if the task withholds it."""

    _env: NavEnv[Move]

    def __init__(self, task: CityTask, stop_rules: StopRules, transcript: Transcript) -> None:
        self._task, self._stop_rules, self._transcript = task, stop_rules, transcript
        self._began_s: float | None = None
        self._elapsed_s = 0.0
        self._segment, self._bad_lines = "", 0
        self.fault: FaultError | None = None

    def run(self, env_context: AbstractContextManager[NavEnv[Move]], agent: Agent[AgentTurn]) -> None:
        try:
            with env_context as self._env:
                try:
                    run_episode(self, agent, self._stop_rules, self._transcript)
                finally:
                    self._note_the_end()
        except FaultError as fault:
            # Once the ending is decided it stands. A retry would give the agent a second answer.
            self.fault = None if self._transcript.ending else fault

    def reset(self) -> NavObservation:
        observation = self._env.reset()
        self._began_s = time.monotonic()
        return self._visible(observation)

    def step(self, move: AgentTurn) -> NavObservation:
        observation = self._visible(self._env.step(move.move))
        # Unity does not say what a key did, so its replays give what the key is for.
        action = move.parsed.action
        meant = (MEANINGS[action],) if action in MEANINGS and not move.stopped else ()
        return replace(observation, actions=(*move.in_words, *(observation.actions or meant)))

    def summary(self, flags: set[str]) -> EpisodeSummary:
        stop_rules, fault = self._stop_rules, self.fault
        replies = [step.reply for step in self._transcript.steps if step.reply]
        errors = [(parsed.error_type, parsed.error) for parsed in stop_rules.parsed_replies if parsed.error]
        kinds = [kind for kind, _ in errors]
        unanswered = int(isinstance(fault, PolicyFaultError))
        error_type, error = ("llm_api_error", str(fault)) if unanswered else (errors or [("", "")])[-1]
        failed = sum(reply.failed_requests for reply in replies) + unanswered
        status = fault.status if isinstance(fault, UnityTimeoutError) else FAULT
        last = self._transcript.last
        return EpisodeSummary(
            status=status if fault else self._transcript.ending,
            detail=str(fault) if fault else stop_rules.detail,
            steps=stop_rules.steps,
            act_requests=len(stop_rules.parsed_replies) + unanswered,
            elapsed_s=self._elapsed_s,
            final_action=(stop_rules.parsed_replies and stop_rules.parsed_replies[-1].action) or "",
            place=(last.place if fault and last else None) or stop_rules.place,
            segment=self._segment,
            answer=stop_rules.answer,
            first_answer=stop_rules.first_answer,
            flags=tuple(sorted(flags | stop_rules.flags)),
            requests=len(replies) + failed,
            failed_requests=failed,
            parse_errors=kinds.count("parse_error"),
            invalid_actions=kinds.count("invalid_action"),
            bad_lines=self._bad_lines,
            latency_s=sum(reply.latency_s for reply in replies),
            last_finish_reason=replies[-1].finish_reason if replies else "",
            last_model=replies[-1].model if replies else "",
            last_error_type=error_type,
            last_error_message=error,
        )

    def _visible(self, observation: NavObservation) -> NavObservation:
        if self._task.shows_map:
            return observation
        return replace(
            observation, pictures={name: seen for name, seen in observation.pictures.items() if name != MAP}
        )

    def _note_the_end(self) -> None:
        if self._began_s is not None:
            self._elapsed_s = time.monotonic() - self._began_s
        # Not every environment names its streets, and only a remote one can send a bad line.
        self._segment = getattr(self._env, "segment_path", "")
        self._bad_lines = getattr(self._env, "bad_requests", 0)


class CityRunner:
    """The runner of `cityarena`."""

    def __init__(
        self,
        settings: CitySettings,
        source: TaskSource,
        backend: CityBackend,
        agents: Agents,
        judge: NameJudge,
        close: Callable[[], None],
        *,
        record: bool,
    ) -> None:
        self._settings, self._source, self._backend = settings, source, backend
        self._agents, self._judge, self._record = agents, judge, record
        self._close = close

    def attempt(self, job: Job) -> Outcome:
        task, settings, transcript = (
            CityTask.of(job.trial),
            self._settings,
            Transcript(keep_pictures=self._record),
        )
        sees = self._agents.sees(job.policy)
        needs_pictures = self._record or sees
        reference = self._source.reference(task) if needs_pictures else None
        episode = CityEpisode(
            task, StopRules(task, settings.limits, corrected=settings.corrected), transcript
        )
        agent = self._agent(job, task, reference, transcript)
        episode.run(self._backend.enter(task, drawn=needs_pictures), agent)
        summary = episode.summary(
            {"missing_reference"} if sees and task.reference and not reference else set()
        )
        recording = _save(job, task, transcript, summary, reference)
        if episode.fault:
            return voided(episode.fault, recording)
        verdict = verdict_on(task, summary, self._judge, corrected_rules=settings.corrected)
        spent = {name: value for name, value in verdict.metrics.items() if name in _JUDGES_USAGE}
        recording = recording.model_copy(update={"metrics": recording.metrics | spent})
        if UNJUDGED not in verdict.flags:
            return Outcome(recording=recording, verdict=verdict)
        logging.getLogger(__name__).warning("The judge failed on task %d. %s", task.id, _RESCORE)
        halt = (
            self._judge.unusable_reason
            and f"The judge cannot be used on task {task.id}. {self._judge.unusable_reason} {_RESCORE}"
        )
        return Outcome(recording=recording, verdict=verdict, halt=halt)

    def close(self) -> None:
        self._close()

    def _agent(
        self, job: Job, task: CityTask, reference: Picture | None, transcript: Transcript
    ) -> Agent[AgentTurn]:
        kind, settings = self._agents.kinds[job.policy], self._settings
        if kind == RANDOM:
            return BaselineAgent(random_baseline(task, job.seed))
        if kind == ORACLE and isinstance(self._source, KnownCity):
            return BaselineAgent(self._source.oracle(task))
        if factory := self._agents.factories.get(job.policy):
            instructions = system_text(self._agents.briefs[job.policy], task, settings.limits.steps)
            given = {"reference": reference} if reference else {}
            own = AgentEpisode(factory, job, transcript, instructions, given)
            return CityUserAgent(own, lenient=settings.corrected)
        options = ChatOptions(
            self._agents.briefs[job.policy],
            settings.limits.steps,
            lenient=settings.corrected,
            repeats_history_for=kind if settings.repeat_history else "",
        )
        words = task_text(options.prompt_config, task, options.step_limit)
        model = model_for(job, self._agents.models[job.policy], lambda: city_form(task, words))
        return CityModelAgent(model, options, task, reference)


def _save(
    job: Job, task: CityTask, transcript: Transcript, summary: EpisodeSummary, reference: Picture | None
) -> Recording:
    metrics = {"steps": summary.steps, "timed_out": summary.status in ("NO_ACTIVITY", "IDLE_TIMEOUT")}
    facts = {
        "Answer given": summary.answer.text if summary.answer and not task.goal else "",
        "Right answer": "" if task.goal else task.expected,
        "Why it ended": summary.detail,
    }
    recording = transcript.save(
        job.trace_path,
        metrics,
        {"reference": reference} if reference else {},
        rules_version=AGENT_RULES_VERSION,
        goal=task.repaired_goal or task.goal,
        radii_m=(task.kind.radius_m,) if task.kind.radius_m else (),
        facts={name: fact for name, fact in facts.items() if fact},
    )
    return summary.kept_in(recording)
