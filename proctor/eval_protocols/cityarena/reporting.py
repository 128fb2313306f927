"""The sections, caveats and methods of a city study's report."""

from collections.abc import Sequence
from decimal import Decimal
from statistics import fmean
from typing import Any

from proctor.core.values import parse
from proctor.eval_protocols.cityarena.judging import judge_name
from proctor.eval_protocols.cityarena.settings import TOWN, CitySettings
from proctor.eval_protocols.cityarena.stop_rules import CityLimits
from proctor.eval_protocols.cityarena.tasks import FAMILIES, CityTask
from proctor.eval_protocols.cityarena.validators import relative_accuracy
from proctor.study.measures import Map
from proctor.study.report_spec import ReportSpec

_FEWEST_COUNTS_TO_GUESS = 10
_THE_WORLD = "world"
"""The placeholder in the report's YAML for the study's one condition."""


def report_spec(
    settings: CitySettings, tasks: Sequence[CityTask], shown: Map | None, town: str
) -> ReportSpec:
    """The report's specification. `tasks` is every task of the source, including those that are not run."""
    world = "Embedded town" if settings.in_town else "Akihabara (Unity)"
    condition = {
        "id": settings.condition,
        "title": world + (", corrected rules" if settings.corrected else ""),
    }
    spec = _in_condition(settings.report, settings.condition)
    spec["vocabulary"] = spec.get("vocabulary", {}) | {
        "tasks": [{"id": family.id, "title": family.title} for family in FAMILIES.values()],
        "conditions": [condition],
    }
    if settings.corrected:
        spec = _without_the_official(spec)
    spec["caveats"] = [*_caveats(settings, tasks), *spec.get("caveats", ())]
    spec["methods"] = _methods(settings, town) | spec.get("methods", {})
    return parse(ReportSpec, spec | {"maps": [shown] if shown else []}, "protocol.report")


def _in_condition(spec: Any, condition: str) -> Any:
    if isinstance(spec, dict):
        return {key: _in_condition(value, condition) for key, value in spec.items()}
    if isinstance(spec, list):
        return [_in_condition(value, condition) for value in spec]
    return condition if spec == _THE_WORLD else spec


def _without_the_official(spec: dict[str, Any]) -> dict[str, Any]:
    """Removes the word "official" from the report of a study that uses the corrected rules."""
    metrics = [m | {"title": m["title"].replace("Official", "Overall")} for m in spec["metrics"]]
    return spec | {"metrics": metrics, "sections": [s for s in spec["sections"] if s["kind"] != "changes"]}


def _caveats(settings: CitySettings, tasks: Sequence[CityTask]) -> list[str]:
    caveats = []
    if settings.in_town:
        caveats.append("From Proctor's synthetic town, and no guide to a score on 360CityArena.")
    else:
        caveats.append(
            "From Akihabara in Unity; comparable with published scores only over all 175 tasks and with "
            "upstream's prompts."
        )
    if settings.corrected:
        caveats.append("This study ran under the corrected rules, so none of its scores is the official one.")
    if changed := [
        f"{name}={value}" for name, value in settings.limits if value != getattr(CityLimits(), name)
    ]:
        caveats.append(f"These limits are not the usual ones: {', '.join(changed)}.")
    if settings.read and (missing := {task.reference for task in tasks} - {"", *settings.read.images}):
        caveats.append(
            f"Reference images missing: {len(missing)}. A task that ran without its own is flagged."
        )
    counts = [task.count for task in tasks if task.count is not None]
    if len(counts) >= _FEWEST_COUNTS_TO_GUESS:
        scores = {
            guess: fmean(relative_accuracy(Decimal(guess), n) for n in counts) for guess in sorted(counts)
        }
        best = max(scores, key=scores.__getitem__)
        caveats.append(f"Always answering {best} scores {scores[best]:.1%} over this world's counting tasks.")
    return caveats


def _methods(settings: CitySettings, town: str) -> dict[str, str]:
    over_the_wire = "" if settings.world == TOWN else ", over Unity's wire protocol"
    methods = {
        "World": f"The embedded town, {town}{over_the_wire}" if town else "Akihabara, in the Unity project",
        "Rules": settings.rules.capitalize(),
    }
    if read := settings.read:
        edition = "The Hub dataset's, with its own task texts" if read.worded else "CSV files"
        methods["Tasks"] = f"{edition} (sha256 {read.tasks[:12]})"
    if isinstance(settings.judge, dict):
        source = settings.judge_prompt_config["prompt_source"]
        methods["Judge"] = f"{judge_name(settings.judge)} as planned. Prompt: {source}"
    elif settings.in_town:
        methods["Judge"] = "None when planned: names are matched exactly, apart from case and punctuation"
    return methods
