"""The report of a study that is imported from a lab's own sheets."""

from typing import Any

from proctor.core.values import parse
from proctor.engine.overrides import resolve
from proctor.eval_protocols.sheet.stages import PROGRESS_METRIC, stage_report, time_metric
from proctor.scoring.importing import ImportOptions, SheetContents
from proctor.scoring.importing.own_trials import ALL_CONDITIONS
from proctor.scoring.policy_results import DURATION
from proctor.study.measures import SUCCESS, Metric
from proctor.study.report_spec import ReportSpec

_SCORE = PROGRESS_METRIC.model_copy(
    update={"meaning": "The sheet's score, as a share of the top score. It is 100% only for a success."}
)
_DURATION = Metric(
    id=DURATION,
    title="Duration",
    kind="unbounded",
    signed=False,
    unit="s",
    better="neither",
    meaning="How long a rollout ran, whether it succeeded or failed.",
)


def imported_report(contents: SheetContents, options: ImportOptions) -> ReportSpec:
    """Conclusions pool all trials, on progress if there are partial scores and otherwise on success."""
    shown = [ALL_CONDITIONS, *(contents.conditions if len(contents.conditions) > 1 else ())]
    stages = dict.fromkeys(contents.tasks, options.stages) if options.stages else {}
    progress = [PROGRESS_METRIC] if stages else [_SCORE] if contents.partial_scores else []
    limit = [time_metric(options.time_limit_s)] if options.time_limit_s else []
    times = [*limit, *([_DURATION] if contents.durations else [])]
    outcomes = [metric.id for metric in (*progress, SUCCESS)]
    stage_rates, stage_sections = stage_report(stages, contents.tasks, shown)
    by_task = {"conditions": shown, "by_task": len(contents.tasks) > 1}
    pooled = {"condition": ALL_CONDITIONS}

    def section(kind: str, name: str, title: str, **fields: Any) -> list[dict[str, Any]]:
        return [{"kind": kind, "id": name, "title": title, **fields}] if fields.get("metrics", True) else []

    has_parts = len(shown) > 1 or len(contents.tasks) > 1
    sections = [
        *stage_sections,
        *section("metrics", "progress", "Progress", metrics=outcomes[:-1] if has_parts else [], **by_task),
        *section("rates", "success", "Success", **by_task),
        *section("metrics", "time", "Time", metrics=[metric.id for metric in times], **by_task),
        *section("factors", "factors", "Other factors"),
        *section(
            "policies",
            "policy_against_policy",
            "Policy against policy",
            metrics=[*outcomes, *(metric.id for metric in limit)],
            **pooled,
        ),
        *section("failures", "failure_modes", "How the policies failed", **pooled),
    ]
    general = resolve(["protocol=sheet"]).protocol.settings["vocabulary"]
    terms = {
        "tasks": contents.tasks,
        "conditions": contents.conditions,
        "broad_failure_modes": contents.failure_modes,
    }
    vocabulary = {
        kind: [{"id": name, "title": title} for name, title in titles.items()]
        for kind, titles in terms.items()
    }
    matched = contents.names_scenes if options.matched is None else options.matched
    spec = {
        "title": "Imported results",
        "vocabulary": general | vocabulary,
        "metrics": [*progress, *times, *stage_rates],
        "stages": stages,
        "pairing": "if_equal" if matched else "never",
        "subsets": [{"id": ALL_CONDITIONS, "title": ALL_CONDITIONS}],
        "primary": pooled | {"metric": outcomes[0]},
        "headline": [ALL_CONDITIONS],
        "headline_metrics": outcomes,
        "sections": sections,
    }
    return parse(ReportSpec, spec, "the imported sheets")
