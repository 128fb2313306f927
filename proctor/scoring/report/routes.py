"""The section that draws routes on the map."""

from collections import Counter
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
    scored = {policy: analysis.outcomes(policy, section.condition) for policy in analysis.policies}
    routes = {
        policy: list(islice(_routes(series, sorted(outcomes, key=display_order)), _MOST_ROUTES))
        for series, (policy, outcomes) in enumerate(scored.items())
    }
    if not (all_routes := [route for found in routes.values() for route in found]):
        return []
    policies = [policy.name for policy in analysis.policies]
    panels = [panel for policy, found in routes.items() for panel in _panels(policy, found, scored[policy])]
    by_trial: dict[tuple[str, object], list[Route]] = {}
    for route in all_routes:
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
            [_links(policy.name, outcomes) for policy, outcomes in scored.items()],
        ),
    ]


def display_order(outcome: TrialResult) -> int:
    """A sort key for trials that is the same for every policy, and independent of the results."""
    return derive_seed("shown", outcome.trial.id)


def _routes(series: int, outcomes: Sequence[TrialResult]) -> Iterator[Route]:
    for outcome in outcomes:
        with suppress(ProctorError):  # The replays count the traces that cannot be read.
            trajectory = read_trajectory(trace_path(outcome.source.study.root, outcome.attempt.id))
            if trajectory.route:
                yield Route(series, outcome, trajectory)


def _panels(
    policy: PolicyResults, routes: Sequence[Route], scored: Sequence[TrialResult]
) -> Iterator[tuple[str, list[Route]]]:
    """One for each map that the policy has a route on."""
    attempts = Counter(outcome.map for outcome in scored)
    for shown in sorted(attempts, key=lambda shown: shown.id if shown else ""):
        if alike := [route for route in routes if route.outcome.map == shown]:
            name = f"{policy.name}, {shown.id}" if shown and len(attempts) > 1 else policy.name
            yield f"{name}: {len(alike)} of {counted(attempts[shown], 'attempt')}", alike


def _links(policy: str, outcomes: Sequence[TrialResult]) -> TableRow:
    successes, failures = ([o for o in outcomes if o.success == wanted] for wanted in (True, False))
    chosen = {"routes": outcomes, "successes": successes, "failures": failures}
    return TableRow(
        [TableCell(policy), *(count_cell(found, policy, title) for title, found in chosen.items())]
    )
