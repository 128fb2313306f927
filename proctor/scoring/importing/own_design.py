"""What a study of a lab's own results fixed when it was created, against what a later import brings."""

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.options import ImportOptions
from proctor.scoring.importing.own_rows import OwnRowReader
from proctor.scoring.policy_results import DURATION
from proctor.study.report_spec import ReportSpec
from proctor.study.stages import PROGRESS

_ANEW = "import all the files into a new study"


def refuse_changed_design(spec: ReportSpec, options: ImportOptions) -> None:
    stages = {tuple(map(spelling_key, names)) for names in spec.stages.values()}
    differs = {
        "--stages": options.stages and stages != {tuple(map(spelling_key, options.stages))},
        "--time-limit": options.time_limit_s and options.time_limit_s != _time_limit_s(spec),
        "--matched": options.matched is True and spec.pairing == "never",
        "--unmatched": options.matched is False and spec.pairing != "never",
    }
    if option := next(filter(differs.get, differs), None):
        raise ProctorError(
            f"{option} differs from how the study was created, and that cannot change. "
            f"Leave the option out, or {_ANEW}."
        )


def note_design(
    spec: ReportSpec, options: ImportOptions, reader: OwnRowReader, messages: ImportMessages
) -> None:
    """Say how the policies will be compared, and what the report will leave out."""
    contents, metrics = reader.contents, {metric.id for metric in spec.metrics}
    if spec.pairing == "never" and options.matched is None:
        messages.note(
            "",
            "Policies are compared as independent samples, since a trial's number does not show that they "
            "had the same scene. If it does, import into a new study with --matched.",
        )
    elif spec.pairing != "never" and (names := reader.index.unshared()):
        messages.note(
            "",
            f"Trials of the same number differ between policies in {', '.join(names)}, so policies are "
            "compared as independent samples. If a column is no part of the scene, import into a new study "
            "with --column ignore=HEADER.",
        )
    elif spec.pairing != "never" and not reader.index.all_shared:
        messages.note(
            "",
            "Policies are compared as independent samples for as long as they have different trials. If a "
            "column names each trial's scene, import into a new study with --column trial=HEADER.",
        )
    elif spec.pairing != "never" and options.matched is None:
        messages.note(
            "",
            "Policies are compared trial by trial, on the assumption that all had the same scene in each. "
            "If they did not, import into a new study with --unmatched.",
        )
    if contents.partial_scores and PROGRESS not in metrics:
        messages.note(
            "", f"The study began without partial scores, and ranks by success. To rank by them, {_ANEW}."
        )
    if contents.durations and DURATION not in metrics:
        messages.note(
            "", f"The study began without durations, so only results.csv has them. To chart them, {_ANEW}."
        )
    if limit_s := _time_limit_s(spec):
        for row in reader.parsed.verdicts:
            duration_s = row.judgement.metrics.get(DURATION)
            if duration_s is None and contents.durations:
                messages.problem(
                    row.where,
                    "The row has no duration, and leaving it out would bias the time to success. "
                    f"Fill it in. For a failure, you can write the time limit of {limit_s:g} s.",
                )
            elif duration_s and duration_s > limit_s and row.judgement.success:
                messages.note(
                    row.where, f"The success took longer than the limit, and counts as {limit_s:g} s."
                )


def _time_limit_s(spec: ReportSpec) -> float | None:
    return next((metric.limits[1] for metric in spec.metrics if metric.computed == "time_to_success"), None)
