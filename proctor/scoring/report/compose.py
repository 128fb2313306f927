"""Putting the sections of a report in order."""

from collections.abc import Sequence
from dataclasses import replace

from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.primary import PlannedTest
from proctor.scoring.report.caveats import caveats
from proctor.scoring.report.comparability import unlike_totals, with_note_on_totals
from proctor.scoring.report.conclusions import findings
from proctor.scoring.report.departures import departures_section
from proctor.scoring.report.differences import (
    changes_blocks,
    paired_blocks,
    planned_blocks,
    policies_blocks,
    policy_pairs_table,
)
from proctor.scoring.report.document import Block, Document, ReportTable, Section
from proctor.scoring.report.failures import failures_blocks, flags_blocks
from proctor.scoring.report.layout import laid_out
from proctor.scoring.report.main_table import main_table_blocks
from proctor.scoring.report.metrics import factors_blocks, metrics_blocks, tasks_blocks
from proctor.scoring.report.provenance import provenance_section, training_caveats
from proctor.scoring.report.ranking import rank, ranking_table
from proctor.scoring.report.raters import missing_data_caveats, raters_section
from proctor.scoring.report.rates import consistency_blocks, matrices_blocks, rates_blocks
from proctor.scoring.report.routes import routes_blocks
from proctor.scoring.report.spend import spend_section
from proctor.scoring.report.stopping import pick_table, stopping_section, unplanned_note
from proctor.scoring.report.trends import trends_section
from proctor.scoring.report.wording import listed, listed_briefly
from proctor.study import report_spec as spec
from proctor.study.measures import SUCCESS
from proctor.study.origins import was_imported

_MOST_HEADLINE_CONDITIONS = 6


def compose(analysis: Analysis, tests: Sequence[PlannedTest]) -> Document:
    own = [Section(s.id, s.title, s.text, _blocks(analysis, s)) for s in analysis.spec.sections]
    ranked, unlike = rank(analysis, tests), unlike_totals(analysis)
    picking = [entry for entry in ranked if analysis.complete and analysis.picks(entry.policy.source)]
    tested = ranked[: len(ranked) - len(picking)]
    if (ranking := ranking_table(analysis, tested)) and unlike:
        ranking = replace(ranking, note=f"{unlike} {ranking.note}")
    overview, *unplanned, everything = (
        replace(section, text=f"{section.text} {unplanned_note(analysis)}".strip())
        for section in (_overview(analysis), *own, _all_results(analysis, own))
    )
    sections = [trends_section(analysis, ranked), overview, _planned(analysis, tests)]
    sections += [stopping_section(analysis, tests), *unplanned]
    sections += [spend_section(analysis), raters_section(analysis), everything]
    sections = [
        replace(section, blocks=[with_note_on_totals(block, unlike) for block in section.blocks])
        for section in sections
        if section.blocks
    ]
    sections += [departures_section(analysis), provenance_section(analysis)]
    names = [policy.name for policy in analysis.policies]
    scored = sum(len(policy.outcomes) for policy in analysis.policies)
    sizes = [
        counted(len(analysis.policies), "policy", "policies"),
        *([] if _is_plain(analysis) else [counted(len(analysis.tasks), "task")]),
        counted(scored, "scored attempt"),
    ]
    badges = {
        "Interim": not analysis.complete,
        "Stopped early": analysis.complete
        and any(e.families < e.planned_families for e in analysis.stopping.values()),
        "Simulated": any(source.simulated for source in analysis.sources),
        "Unmatched": any(source.unmatched for source in analysis.sources) and len(names) > 1,
        "Imported": any(was_imported(o.attempt) for policy in analysis.policies for o in policy.attempts),
    }
    return Document(
        f"{analysis.spec.title}: {listed_briefly(source.name for source in analysis.sources)}",
        " · ".join(sizes),
        [badge for badge, applies in badges.items() if applies],
        analysis.spec.introduction,
        list(dict.fromkeys(c for s in analysis.sources for c in s.snapshot.manifest.report.caveats)),
        findings(analysis, tests, tested),
        ranking,
        pick_table(analysis, picking),
        [
            *filter(None, [unlike]),
            *caveats(analysis, tests),
            *missing_data_caveats(analysis),
            *training_caveats(analysis),
        ],
        [
            replace(s, blocks=[laid_out(b, names, plain=_is_plain(analysis)) for b in s.blocks])
            for s in sections
        ],
    )


def _is_plain(analysis: Analysis) -> bool:
    """Whether there is one task and one condition, so that the report need speak of neither."""
    return len(analysis.tasks) == 1 and not analysis.names_conditions


def headline_conditions(analysis: Analysis) -> tuple[str, ...]:
    """The protocol's headline conditions or, if none has a result, the first few conditions that do."""
    scored = [
        name for name in analysis.conditions if any(analysis.outcomes(p, name) for p in analysis.policies)
    ]
    chosen = [name for name in analysis.spec.headline if name in scored] or scored[:_MOST_HEADLINE_CONDITIONS]
    return tuple(chosen if analysis.names_conditions else chosen[:1])


def _blocks(analysis: Analysis, section: spec.SectionSpec) -> list[Block]:
    match section:
        case spec.RatesSection():
            return rates_blocks(analysis, section)
        case spec.PairedSection():
            return paired_blocks(analysis, section)
        case spec.PoliciesSection():
            return policies_blocks(analysis, section)
        case spec.ConsistencySection():
            return consistency_blocks(analysis, section)
        case spec.FailuresSection():
            return failures_blocks(analysis, section)
        case spec.MatricesSection():
            return matrices_blocks(analysis, section)
        case spec.MetricsSection():
            return metrics_blocks(analysis, section)
        case spec.FactorsSection():
            return factors_blocks(analysis, section)
        case spec.TasksSection():
            return tasks_blocks(analysis, section)
        case spec.MainTableSection():
            return main_table_blocks(analysis, section)
        case spec.ChangesSection():
            return changes_blocks(analysis, section)
        case spec.FlagsSection():
            return flags_blocks(analysis, section)
        case spec.RoutesSection():
            return routes_blocks(analysis, section)


def _overview(analysis: Analysis) -> Section:
    conditions, metrics = headline_conditions(analysis), analysis.spec.headline_metrics
    one_task = len(analysis.tasks) == 1
    if not analysis.spec.leads_with_success:
        title = "Scores" if one_task else "Over all tasks"
        means = spec.MetricsSection(
            kind="metrics", id="overview", title=title, conditions=conditions, metrics=metrics
        )
        return Section(means.id, "Overview", "", metrics_blocks(analysis, means))
    title = "Success" if one_task else "Success over all tasks"
    section = spec.RatesSection(kind="rates", id="overview", title=title, conditions=conditions)
    return Section(section.id, "Overview", "", rates_blocks(analysis, section))


def _planned(analysis: Analysis, tests: Sequence[PlannedTest]) -> Section:
    if analysis.complete and any(test.sequential for test in tests):
        text = (
            "The protocol fixes these tests in advance. Where a study could stop early, its p-values and "
            "intervals allow for that, and for the number of its tests. The conclusions rest on these tests "
            "alone; every other section is descriptive."
        )
    elif analysis.complete:
        text = (
            "The protocol fixes these tests in advance, and they are corrected together by Holm's method. "
            "The conclusions rest on them alone; every other section is descriptive."
        )
    else:
        text = "These are descriptive until the study is finished: stopping at a good result inflates it."
    return Section("planned_tests", "Planned tests", text, planned_blocks(analysis, tests))


def _all_results(analysis: Analysis, own: Sequence[Section]) -> Section:
    """The section that holds every result, whatever the protocol's own sections show."""
    conditions, success = analysis.distinct_conditions, analysis.spec.metric(SUCCESS.id).title
    scope = " in every condition" if analysis.names_conditions else ""
    totals = spec.RatesSection(
        kind="rates", id="all_results", title=success + scope, conditions=(*conditions,)
    )
    title = "Every condition, by task" if scope else f"{success} by task"
    by_task = totals.model_copy(update={"id": "", "title": title, "by_task": True})
    blocks: list[Block] = [
        replace(block, folded=section.by_task)
        for section in ((totals,) if _is_plain(analysis) else (totals, by_task))
        for block in rates_blocks(analysis, section)
        if isinstance(block, ReportTable)
    ]
    lines = [(title or success, condition, spec.ALL_TASKS) for condition, title in conditions.items()]
    blocks += policy_pairs_table(analysis, "", f"Policy against policy{scope}", lines)
    expected = {section.id for section in analysis.spec.sections if _expects_data(section)}
    if blocks and (absent := [s.title for s in own if not s.blocks and s.id in expected]):
        blocks.append(f"Sections left out for want of data: {listed(f'“{title}”' for title in absent)}.")
    return Section("all_results", "All results", "", blocks)


def _expects_data(section: spec.SectionSpec) -> bool:
    """False for a section that a protocol lists only in case a study has a use for it."""
    unused = isinstance(section, spec.PairedSection) and not section.comparisons
    return not (unused or isinstance(section, spec.FactorsSection))
