"""The section that draws routes on the map."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from proctor.core.errors import ProctorError
from proctor.core.seeds import derive_seed
from proctor.core.utils.words import counted
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import PolicyResults, TrialResult
from proctor.scoring.report.document import Block, ReportTable, Route, RoutesFigure, TableCell, TableRow
from proctor.scoring.report.wording import count_cell
from proctor.study.report_spec import RoutesSection
from proctor.study.trajectory import read_trajectory, trace_path

_MOST_ROUTES, _MOST_CLOSE_UPS = 40, 6


def routes_blocks(analysis: Analysis, section: RoutesSection) -> list[Block]:
    scored = {entrant: analysis.outcomes(entrant, section.condition) for entrant in analysis.entrants}
    routes = {
        entrant: list(islice(_routes(series, sorted(outcomes, key=lot)), _MOST_ROUTES))
        for series, (entrant, outcomes) in enumerate(scored.items())
    }
    if not (everyone := [route for found in routes.values() for route in found]):
        return []
    policies = [entrant.name for entrant in analysis.entrants]
    panels = [_panel(entrant, found, len(scored[entrant])) for entrant, found in routes.items() if found]
    by_trial: dict[tuple[str, object], list[Route]] = {}
    for route in everyone:
        by_trial.setdefault((route.outcome.trial.id, route.outcome.map), []).append(route)
    fullest = sorted(by_trial.items(), key=lambda entry: -len(entry[1]))[:_MOST_CLOSE_UPS]
    close_ups = [(trial, found) for (trial, _), found in fullest]
    chosen = "Trials are chosen at random, whatever their outcome."
    return [
        RoutesFigure(section.id, f"Each policy's routes. {chosen}", panels, policies, close_up=False),
        RoutesFigure(
            f"{section.id}_close_up", f"Single trials, close up. {chosen}", close_ups, policies, True
        ),
        ReportTable(
            "",
            "Every route, with its replay",
            ["Policy", "Attempts", "Successes", "Failures"],
            [_links(entrant.name, outcomes) for entrant, outcomes in scored.items()],
        ),
    ]


def lot(outcome: TrialResult) -> int:
    """An order of the trials that is the same for every policy, and owes nothing to the results."""
    return derive_seed("shown", outcome.trial.id)


def _routes(series: int, outcomes: Sequence[TrialResult]) -> Iterator[Route]:
    for outcome in outcomes:
        with suppress(ProctorError):  # The replays count the traces that cannot be read.
            journey = read_trajectory(trace_path(outcome.source.study.root, outcome.attempt.id))
            if journey.route:
                yield Route(series, outcome, journey)


def _panel(entrant: PolicyResults, routes: Sequence[Route], scored: int) -> tuple[str, list[Route]]:
    alike = [route for route in routes if route.outcome.map == routes[0].outcome.map]
    return f"{entrant.name}: {len(alike)} of {counted(scored, 'attempt')}", alike


def _links(policy: str, outcomes: Sequence[TrialResult]) -> TableRow:
    successes, failures = ([o for o in outcomes if o.success == wanted] for wanted in (True, False))
    chosen = {"routes": outcomes, "successes": successes, "failures": failures}
    return TableRow(
        [TableCell(policy), *(count_cell(found, policy, title) for title, found in chosen.items())]
    )
