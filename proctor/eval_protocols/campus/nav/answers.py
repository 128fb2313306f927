"""Scores actions that were chosen elsewhere, by carrying them out under the study's own rules."""

import re
from collections.abc import Iterator
from itertools import batched

from proctor.agents.loop import Decision
from proctor.core.errors import ProctorError
from proctor.eval_protocols.campus.nav.env import CampusEnv, EpisodeLimits, Move
from proctor.eval_protocols.campus.nav.metrics import NavMetrics, failure_mode
from proctor.eval_protocols.campus.nav.model_agent import UnparseableError, read_actions
from proctor.eval_protocols.campus.nav.runner import planned_route
from proctor.eval_protocols.campus.nav.settings import NavSettings
from proctor.eval_protocols.campus.refinement import Refiner
from proctor.scoring.importing.answers import GivenReply
from proctor.study.records import Trial, Verdict

_LIST_LABEL = re.compile(r"actions\W{0,3}[:=]", re.IGNORECASE)


class NavAnswerScorer:
    """An `AnswerScorer` for `campus_nav`."""

    def __init__(self, settings: NavSettings) -> None:
        self._settings, self._viewers = settings, settings.viewers()
        self._refiner = Refiner(settings.refining)

    def __call__(self, trial: Trial, reply: GivenReply) -> Verdict:
        settings, viewer = self._settings, self._viewers.of(trial)
        route = planned_route(viewer.site, trial)
        env = CampusEnv(viewer.site.area, route[0], slides=settings.slide)
        limits, observation = EpisodeLimits(settings.actions, settings.limits), env.reset()
        notes = []
        for move in self._calls(reply):
            decision = limits.enforce(observation, Decision(move))
            observation = env.step(decision.move)
            asked = zip(move, decision.move, strict=False)
            notes += [f"{wanted} was carried out as {done}." for wanted, done in asked if wanted != done]
            if decision.ending:
                break
        else:
            notes.append("The actions end without a stop.")
        nav_metrics = NavMetrics(viewer.site.area, route[-1], settings.judging)
        metrics = nav_metrics.measure(env)
        mode, success = failure_mode(env, metrics), bool(metrics.pop("success"))
        if settings.refining.similarity_model or settings.refining.optimise_pose:
            (goal,) = viewer.pictures([route[-1]])
            refined = self._refiner.refine(viewer, env.place, goal, stopped=env.stopped)
            metrics |= refined.metrics | (
                nav_metrics.measure_refined(env, refined.place) if refined.place else {}
            )
        if not isinstance(reply, str):
            metrics |= {"replies": len(env.calls), "unparseable": sum(not call for call in env.calls)}
        return Verdict(
            success=success,
            author="geometry",
            author_kind="simulator",
            failure_mode=mode,
            note=" ".join(dict.fromkeys(notes)),
            metrics=metrics,
        )

    def _calls(self, reply: GivenReply) -> Iterator[Move]:
        """A list holds a model's reply to each call. One text is a record of the whole episode's actions."""
        actions = self._settings.actions
        for text in () if isinstance(reply, str) else reply:
            try:
                yield read_actions(text, actions)
            except UnparseableError:
                yield ()
        if isinstance(reply, str) and reply:
            if _LIST_LABEL.findall(reply)[1:]:  # Within one reply, only the last list counts.
                raise ProctorError(
                    "It holds several lists of actions. Join them into one, as in `turn_left 45; forward "
                    "2.5; stop`. Or use JSONL, and give `reply` as a list with the reply to each call."
                )
            try:
                yield from batched(read_actions(reply, actions), actions.per_call)
            except UnparseableError as error:
                raise ProctorError(
                    f"{error} Write the actions as in `turn_left 45; forward 2.5; stop`."
                ) from None
