"""Judges a study's relational answers again, without running the environment or the agent."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.engine.config import StudyConfig
from proctor.eval_protocols.cityarena.episode_summary import EpisodeSummary
from proctor.eval_protocols.cityarena.judging import UNJUDGED, ModelJudge
from proctor.eval_protocols.cityarena.prompts import shipped
from proctor.eval_protocols.cityarena.settings import CitySettings
from proctor.eval_protocols.cityarena.tasks import CityTask
from proctor.eval_protocols.cityarena.verdicts import VALIDATION_ERROR, verdict_on
from proctor.study.folder import Study
from proctor.study.records import Trial, Verdict

_RELATIONAL = "relational_spatial_reasoning"


@dataclass(frozen=True)
class Rescored:
    """The counts of answers that one rescoring judged, changed and left unjudged."""

    judged: int
    changed: int
    """How many of the judged answers went from failure to success, or the reverse."""
    unjudged: int
    """How many the judge failed on. Their verdicts are unchanged."""


def rescore(study: Study, judge: str | Mapping[str, Any] | None = None, everything: bool = False) -> Rescored:
    """Append a verdict for each answer that a judge failed on, or for every relational answer."""
    settings = _settings(study)
    if not (judge := judge or (settings.judge if settings else None)):
        raise ProctorError(f"{study.root} has no judge of its own. Name one, as PROVIDER:MODEL.")
    prompt = settings.judge_prompt_config["prompt"] if settings else shipped("judge").prompt
    judged = changed = unjudged = 0
    with study.writing() as store, closing(ModelJudge(judge, prompt)) as model:
        for attempt, task, summary, before in _answers(study):
            if not (everything or _judge_failed(summary, before)):
                continue
            after = verdict_on(task, summary, model, corrected_rules=bool(settings and settings.corrected))
            if model.unusable_reason:
                raise ProctorError(f"The judge cannot be used. {model.unusable_reason}")
            if UNJUDGED in after.flags:
                unjudged += 1
                continue
            store.add(attempt, after if summary.first_answer else _uncorrected(after))
            judged, changed = judged + 1, changed + (after.success != before.success)
    return Rescored(judged, changed, unjudged)


def _settings(study: Study) -> CitySettings | None:
    """The study's settings, or None if its results were imported."""
    if study.manifest.origin == "imported":
        return None
    protocol = parse(StudyConfig, study.manifest.config, str(study.root)).protocol
    if protocol.name != "cityarena":
        raise ProctorError(f"{study.root} is a study of {protocol.name}. Name one of cityarena.")
    return parse(CitySettings, protocol.settings, str(study.root))


def _answers(study: Study) -> list[tuple[int, CityTask, EpisodeSummary, Verdict]]:
    snapshot, found = study.snapshot(), []
    trials = {trial.id: trial for trial in snapshot.trials if trial.task == _RELATIONAL}
    for attempt in snapshot.scored.values():
        verdict = attempt.verdict
        # A person's verdict outranks any that could be added here.
        if attempt.trial in trials and verdict and verdict.author_kind != "person":
            summary, task = EpisodeSummary.of(attempt.recording), _task(trials[attempt.trial])
            if task and summary and (summary.answer or summary.first_answer):
                found.append((attempt.id, task, summary, verdict))
    return found


def _task(trial: Trial) -> CityTask | None:
    """The trial's task. An imported trial has at most its right answer, which is all that a judge needs."""
    if trial.setup:
        return CityTask.of(trial)
    if not (name := trial.tags.get("answer")):
        return None
    return CityTask(id=0, family="relational_spatial_reasoning", start_index=0, text=trial.id, name=name)


def _judge_failed(summary: EpisodeSummary, verdict: Verdict) -> bool:
    failed_elsewhere = verdict.failure_mode == VALIDATION_ERROR and summary.first_answer is None
    return UNJUDGED in verdict.flags or failed_elsewhere


def _uncorrected(verdict: Verdict) -> Verdict:
    """The verdict without corrected scores, for an imported result, which has no replies to correct."""
    metrics = {name: value for name, value in verdict.metrics.items() if not name.startswith("corrected_")}
    return verdict.model_copy(update={"metrics": metrics})
