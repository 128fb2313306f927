"""Scores final answers that were given elsewhere, with the benchmark's own checks."""

import re

from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.cityarena.episode_summary import ANSWER, EpisodeSummary, FinalAnswer
from proctor.eval_protocols.cityarena.judging import UNJUDGED, NameJudge
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.verdicts import verdict_on
from proctor.scoring.importing.answers import GivenReply
from proctor.study.records import Trial, Verdict

_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)"
_POSITION = re.compile(rf"x\s*[:=]\s*{_NUMBER}[\s,;]+y\s*[:=]\s*{_NUMBER}", re.IGNORECASE)


def score_answer(trial: Trial, reply: GivenReply, *, judge: NameJudge, corrected_rules: bool) -> Verdict:
    """A task that has a goal is answered with the position at which the agent stopped."""
    if not isinstance(reply, str):
        raise ProctorError("The reply is a list. Give the task's final answer alone.")
    task, place = CityTask.of(trial), None
    if task.goal and reply:
        if not (found := _POSITION.fullmatch(reply.strip())):
            raise ProctorError(
                "This task is scored by where the agent stopped. Write that as in x:12.5 y:-40."
            )
        place = Pose2D(x_m=float(found[1]), y_m=float(found[2]))
    answer = FinalAnswer(text=reply, place=place)
    summary = EpisodeSummary(status=ANSWER, place=place, answer=answer, first_answer=answer)
    verdict = verdict_on(task, summary, judge, corrected_rules=corrected_rules)
    if UNJUDGED in verdict.flags:
        raise ProctorError(verdict.note)
    return verdict
