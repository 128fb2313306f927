"""Saying when results that stand side by side are not alike: in their tasks, or in their settings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import StudySource
from proctor.scoring.report.document import Block, ReportTable, TableCell, TableRow
from proctor.scoring.report.wording import listed, listed_briefly
from proctor.study.origins import was_imported

UNLIKE_TOTALS = "Totals are not alike:"
_MOST_SENTENCES, _MOST_SETTINGS, _MOST_VALUE_CHARACTERS = 4, 8, 60
# A lost trial or two shifts the shares a little, which is no reason to warn of every total.
_MOST_SHIFTED_SHARE, _MOST_SHIFTED_TRIALS = 0.05, 2
_NOT_CONDITIONS = ("_target_", "report", "vocabulary")  # Keys of a protocol that change no attempt.


def unlike_totals(analysis: Analysis) -> str:
    """How the policies' totals differ in the tasks and conditions that they pool. Empty if they do not."""
    lacking: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    reweighted = []
    for condition, title in analysis.distinct_conditions.items():
        mixes = {
            policy.name: Counter((o.trial.task, o.trial.condition) for o in outcomes)
            for policy in analysis.policies
            if (outcomes := analysis.outcomes(policy, condition))
        }
        parts = list(dict.fromkeys(part for mix in mixes.values() for part in mix))
        for name, mix in mixes.items():
            if missing := _missing(analysis, parts, mix):
                lacking[missing][name].append(title)
        whole = {tuple(mix[part] for part in parts) for mix in mixes.values() if len(mix) == len(parts)}
        if any(_weigh_differently(*pair) for pair in combinations(whole, 2)):
            reweighted.append(title)
    clauses = [
        f"the {_before_a_noun(title for titles in policies.values() for title in titles)}results of "
        f"{listed_briefly(policies)} leave out {listed_briefly(missing)}"
        for missing, policies in lacking.items()
    ]
    if clauses[_MOST_SENTENCES:]:
        clauses[_MOST_SENTENCES:] = ["other results leave out other tasks"]
    if reweighted:
        clauses.append(f"policies pool their {_before_a_noun(reweighted)}trials in different proportions")
    return f"{UNLIKE_TOTALS} {'; '.join(clauses)}. Compare task by task." if clauses else ""


def _before_a_noun(conditions: Iterable[str]) -> str:
    """The conditions' titles and a space, or nothing for a study's only condition."""
    return f"{listed_briefly(dict.fromkeys(conditions))} ".lstrip()


def _weigh_differently(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two policies' numbers of trials in each task are in clearly different proportions."""
    totals = sum(first), sum(second)
    shift = sum(abs(a / totals[0] - b / totals[1]) for a, b in zip(first, second, strict=True)) / 2
    return shift > max(_MOST_SHIFTED_SHARE, _MOST_SHIFTED_TRIALS / max(totals))


def _missing(
    analysis: Analysis, parts: Sequence[tuple[str, str]], mix: Counter[tuple[str, str]]
) -> tuple[str, ...]:
    """The titles of the tasks that `mix` lacks, each with its condition if it has the task in another."""
    tasks = {task for task, _ in mix}
    titles = (
        analysis.tasks[task] + (f" ({analysis.conditions[condition]})" if task in tasks else "")
        for task, condition in parts
        if (task, condition) not in mix
    )
    return tuple(dict.fromkeys(titles))


def with_note_on_totals(block: Block, note: str) -> Block:
    """Add the note to a table in which any number pools several tasks or conditions."""
    if not note or not isinstance(block, ReportTable):
        return block
    counts = (cell.evidence for row in block.rows for cell in row.cells if cell.evidence)
    pools = any(len({(g[0].trial.task, g[0].trial.condition) for g in found.groups}) > 1 for found in counts)
    return replace(block, note=f"{note} {block.note}".strip()) if pools else block


def differing_settings(sources: Sequence[StudySource]) -> dict[str, dict[str, str]]:
    """Each setting that the studies do not share, with its value by study.

    A study that was imported has no settings, and is left out.
    """
    settings = {s.name: _settings(s) for s in sources if s.snapshot.manifest.config}
    keys = dict.fromkeys(key for found in settings.values() for key in found)
    values = {key: {name: found.get(key, "not set") for name, found in settings.items()} for key in keys}
    # A setting that only one kind of rig or protocol has says less than one that both have, so it goes last.
    ordered = sorted(values, key=lambda key: "not set" in values[key].values())
    return {key: values[key] for key in ordered if len(set(values[key].values())) > 1}


def settings_caveat(sources: Sequence[StudySource]) -> Iterator[str]:
    if not (settings := differing_settings(sources)):
        return
    clauses = []
    for key, values in list(settings.items())[:_MOST_SETTINGS]:
        studies = defaultdict(list)
        for study, value in values.items():
            studies[value].append(study)
        if max(map(len, studies)) > _MOST_VALUE_CHARACTERS:
            clauses.append(f"{key} differs")
        else:
            uses = (f"{value} in {listed_briefly(names)}" for value, names in studies.items())
            clauses.append(f"{key} is {listed(uses)}")
    if more := len(settings) - len(clauses):
        clauses.append(f"“Methods and provenance” lists {counted(more, 'other setting')}")
    yield (
        f"The studies were run with different settings: {'; '.join(clauses)}. "
        "A difference between their policies may come from the settings."
    )


def settings_table(sources: Sequence[StudySource]) -> ReportTable:
    settings = differing_settings(sources)
    header = ["Setting", *next(iter(settings.values()), ())]
    rows = [TableRow([*map(TableCell, (key, *values.values()))]) for key, values in settings.items()]
    return ReportTable("", "Settings that differ between the studies", header, rows, labels=len(header))


def _settings(source: StudySource) -> dict[str, str]:
    """The frozen settings by dotted key, without those of the machine, such as ports."""
    config = source.snapshot.manifest.config
    protocol = {key: value for key, value in config.get("protocol", {}).items() if key not in _NOT_CONDITIONS}
    rig = {key: value for key, value in config.get("rig", {}).items() if key in ("name", "spec")}
    ran = (a.recording for a in source.snapshot.scored.values() if a.recording and not was_imported(a))
    versions = ", ".join(map(str, sorted({recording.rules_version for recording in ran})))
    rest = {key: value for key, value in config.items() if key not in ("protocol", "rig", "runtime")}
    return dict(_flattened({"protocol": protocol, **rest, "rig": rig, "rules_version": versions or None}))


def _flattened(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, float):
            yield f"{prefix}{key}", repr(value).removesuffix(".0")
        elif value is not None:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
