"""Judging a study's relational answers again, with no world and no agent."""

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
    judged: int
    changed: int
    """Of those, how many went from failure to success, or back."""
    unjudged: int
    """The judge failed on these, and their verdicts stand as they were."""


def rescore(study: Study, judge: str | Mapping[str, Any] | None = None, everything: bool = False) -> Rescored:
    """Append a verdict for each answer that a judge failed on, or for every relational answer."""
    settings = _settings(study)
    if not (judge := judge or (settings.judge if settings else None)):
        raise ProctorError(f"{study.root} has no judge of its own. Name one, as PROVIDER:MODEL.")
    prompt = settings.judges_brief["prompt"] if settings else shipped("judge").prompt
    judged = changed = unjudged = 0
    with study.writing() as store, closing(ModelJudge(judge, prompt)) as model:
        for attempt, task, account, before in _answers(study):
            if not (everything or _judge_failed(account, before)):
                continue
            after = verdict_on(task, account, model, corrected_rules=bool(settings and settings.corrected))
            if model.broken:
                raise ProctorError(f"The judge cannot be used. {model.broken}")
            if UNJUDGED in after.flags:
                unjudged += 1
                continue
            store.add(attempt, after if account.first_answer else _uncorrected(after))
            judged, changed = judged + 1, changed + (after.success != before.success)
    return Rescored(judged, changed, unjudged)


def _settings(study: Study) -> CitySettings | None:
    """None for results that were imported."""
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
            account, task = EpisodeSummary.of(attempt.recording), _task(trials[attempt.trial])
            if task and account and (account.answer or account.first_answer):
                found.append((attempt.id, task, account, verdict))
    return found


def _task(trial: Trial) -> CityTask | None:
    """An imported trial has its right answer at most, which is all that a judge is told."""
    if trial.setup:
        return CityTask.of(trial)
    if not (name := trial.tags.get("answer")):
        return None
    return CityTask(id=0, family="relational_spatial_reasoning", start_index=0, text=trial.id, name=name)


def _judge_failed(account: EpisodeSummary, verdict: Verdict) -> bool:
    failed_elsewhere = verdict.failure_mode == VALIDATION_ERROR and account.first_answer is None
    return UNJUDGED in verdict.flags or failed_elsewhere


def _uncorrected(verdict: Verdict) -> Verdict:
    """For an imported result, whose replies are not there to be corrected."""
    metrics = {name: value for name, value in verdict.metrics.items() if not name.startswith("corrected_")}
    return verdict.model_copy(update={"metrics": metrics})
