"""Writing a report's folder."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import StudySource, gather_policy_results, read_sources
from proctor.scoring.primary import planned_tests
from proctor.scoring.report.canvas import PHONE_WIDTH_PT, report_style
from proctor.scoring.report.comparability import UNLIKE_TOTALS, differing_settings, unlike_totals
from proctor.scoring.report.compose import compose, headline_conditions
from proctor.scoring.report.document import Document, MatrixFigure, ReportTable
from proctor.scoring.report.figures import draw, fits_a_phone
from proctor.scoring.report.latex import latex_table, matrix_table
from proctor.scoring.report.page import TrialBrowser, render_page
from proctor.scoring.report.ranking import ranking_lines
from proctor.scoring.report.replays import FOLDER, write_replays
from proctor.scoring.report.spreadsheets import write_spreadsheets, write_table
from proctor.scoring.report.stopping import stopping_notice
from proctor.scoring.report.wording import (
    format_value,
    listed,
    listed_briefly,
    mean_interval,
    over_finished,
    percent,
    rate_interval,
)
from proctor.study.damage import notes_on_traces, notes_on_videos, videos_of
from proctor.study.folder import Study

_MARKER = ".proctor-report"
_SHEETS = ("results.csv", "summary.csv", "comparisons.csv", "ratings.csv")
_REPORT_FILES = ("index.html", *_SHEETS, "figures/*.pdf", "tables/*.tex", "tables/*.csv")


@dataclass(frozen=True)
class Headline:
    """The report in brief, for a terminal. All of it is plain text."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    conclusions: tuple[str, ...]
    """The findings, then what a reader must know about them."""


@dataclass(frozen=True)
class Report:
    """A report that has been written: the path of its page, and a summary for the terminal."""

    index: Path
    headline: Headline


def write_report(studies: Sequence[Study], folder: Path) -> Report:
    """Report the studies together, replacing any earlier report in `folder`."""
    sources = read_sources(studies)
    analysis = Analysis(sources, gather_policy_results(sources))
    tests = planned_tests(analysis)
    document = compose(analysis, tests)
    document = replace(document, caveats=[*document.caveats, *_damaged_files(sources)])
    browser = TrialBrowser(analysis, folder)
    files, drawings = _figures_and_tables(analysis, document, browser)
    try:
        _clear(folder)
        replays = write_replays([o for policy in analysis.policies for o in policy.attempts], folder)
        if replays.unreadable:
            lost = counted(len(replays.unreadable), "attempt")
            caveat = f"Missing or damaged traces leave {lost} without a replay. No number depends on a trace."
            document = replace(document, caveats=[*document.caveats, caveat])
        page = render_page(document, drawings, browser, replays)
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        write_spreadsheets(analysis, tests, folder)
        for block in (block for section in document.sections for block in section.blocks):
            if isinstance(block, ReportTable) and block.has_csv:
                write_table(block, folder / "tables" / f"{block.name}.csv")
        durable.write_text(folder / "index.html", page)  # Last, so that a page never has files missing.
    except OSError as error:
        raise ProctorError(
            f"Cannot write the report to {folder}: {error.strerror}. "
            "Check its permissions and the disk's free space, or name another folder with --out."
        ) from error
    return Report(folder / "index.html", _headline(analysis, document))


def _damaged_files(sources: Sequence[StudySource]) -> Iterator[str]:
    for source in sources:
        root, snapshot = source.study.root, source.snapshot
        for note in (*notes_on_videos(root, videos_of(snapshot)), *notes_on_traces(root, snapshot)):
            yield f"{source.name}: {note}" if sources[1:] else note


def _figures_and_tables(
    analysis: Analysis, document: Document, browser: TrialBrowser
) -> tuple[dict[str, bytes], dict[str, list[str]]]:
    """The contents of figures/ and tables/ by path, and the page's SVGs by figure name."""
    blocks, notice = [block for section in document.sections for block in section.blocks], _notice(analysis)
    tables = [block for block in blocks if isinstance(block, ReportTable) and block.name]
    tables += filter(None, [document.ranking, document.pick])
    # A table has the full sentence in its note. A figure has room only for a short one.
    unlike = (
        f"{UNLIKE_TOTALS} policies differ in the trials that they pool." if unlike_totals(analysis) else ""
    )
    files, drawings, footnote = {}, {}, f"{unlike} {notice}".strip()
    with report_style():
        for figure in (block for block in blocks if not isinstance(block, str | ReportTable)):
            canvas = draw(figure, browser.link, footnote)
            files[f"figures/{figure.name}.pdf"] = canvas.pdf()
            if isinstance(figure, MatrixFigure):
                tables.append(matrix_table(figure))  # The page too shows a matrix as a table.
            else:
                drawings[figure.name] = [canvas.svg()]
            if fits_a_phone(figure):
                drawings[figure.name].append(draw(figure, browser.link, footnote, PHONE_WIDTH_PT).svg())
    files |= {f"tables/{table.name}.tex": latex_table(table, notice).encode() for table in tables}
    return files, drawings


def _notice(analysis: Analysis) -> str:
    """The caveats to print on every figure and table, since each may be used on its own."""
    simulated = [p.name for p in analysis.policies if p.entry.name in p.source.simulated_policies]
    privileged = [policy.name for policy in analysis.policies if policy.entry.privileged]
    notices = [] if analysis.complete else ["Interim results."]
    if len(analysis.policies) > 1 and any(source.unmatched for source in analysis.sources):
        notices.append("Unmatched trials.")
    if analysis.stopping:
        notices.append(stopping_notice(analysis))
    if stated := analysis.spec.caveats:
        notices.append(re.split(r"(?<=\.) (?=[A-Z])", stated[0])[0])
    if settings := differing_settings(analysis.sources):
        notices.append(f"The studies differ in {listed_briefly(settings)}.")
    if simulated:
        notices.append(
            "In simulation."
            if len(simulated) == len(analysis.policies)
            else f"In simulation: {listed_briefly(simulated)}."
        )
    if baselines := [policy.name for policy in analysis.policies if "baseline" in policy.entry.provenance]:
        notices.append(f"Baselines: {listed(baselines)}.")
    if privileged:
        notices.append(f"With privileged state: {listed(privileged)}.")
    return " ".join(notices)


def _clear(folder: Path) -> None:
    """Remove an earlier report, but never files of the same names that Proctor did not write."""
    earlier = [path for pattern in _REPORT_FILES for path in folder.glob(pattern)]
    if not (folder / _MARKER).exists() and (foreign := [*earlier, *folder.glob(f"{FOLDER}/*")]):
        raise ProctorError(
            f"{folder} holds {foreign[0].relative_to(folder)}, which a report would replace, but Proctor "
            "has never written a report there. Move that file, or choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    for path in earlier:
        path.unlink()


def _headline(analysis: Analysis, document: Document) -> Headline:
    conditions = headline_conditions(analysis)
    answer, *findings = (f"{finding.text} {finding.support}".strip() for finding in document.findings)
    lines = [*ranking_lines(document.ranking), *ranking_lines(document.pick)]
    conclusions = (answer, *lines, *findings, *document.warnings, *document.caveats)
    header: tuple[str, ...]
    if not analysis.spec.leads_with_success:
        header = ("Policy", "Condition", "Metric", "Trials", "Value", "95% interval")
        rows = tuple(_headline_means(analysis, conditions))
    else:
        header = ("Policy", "Condition", "Successes", "Rate", "95% interval")
        rows = _headline_rates(analysis, conditions)
    return Headline(header, rows, conclusions)


def table_to_show(headline: Headline) -> tuple[tuple[str, ...], list[tuple[str, ...]]]:
    """The headline's header and rows, less the column of conditions if it holds only one."""
    table = [headline.header, *headline.rows]
    if len({row[1] for row in headline.rows}) == 1:
        table = [(row[0], *row[2:]) for row in table]
    return table[0], table[1:]


def _headline_rates(analysis: Analysis, conditions: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    return tuple(
        (
            policy.name,
            analysis.conditions[name],
            f"{rate.k}/{rate.n}",
            f"{percent(rate.value)}%",
            rate_interval(rate),
        )
        for policy in analysis.policies
        for name in conditions
        if (rate := analysis.rate(policy, name))
    )


def _headline_means(analysis: Analysis, conditions: Sequence[str]) -> Iterator[tuple[str, ...]]:
    metrics = map(analysis.spec.metric, analysis.spec.headline_metrics)
    for policy, name, metric in product(analysis.policies, conditions, metrics):
        if mean := analysis.mean(policy, metric, name):
            parts = (format_value(mean.value, metric), metric.unit.strip("%"), *over_finished(mean))
            value = " ".join(filter(None, parts))
            yield (
                policy.name,
                analysis.conditions[name],
                metric.title,
                str(mean.n),
                value,
                mean_interval(mean),
            )
