from collections.abc import Mapping
from typing import TYPE_CHECKING

import proctor
from proctor.cli.arguments import ConfigFile, Overrides, Policies, Replan, StudyFolder

if TYPE_CHECKING:
    from proctor.agents.estimates import Estimate
    from proctor.api.planning import PlanSummary


def plan(
    study: StudyFolder,
    overrides: Overrides = None,
    policy: Policies = None,
    config: ConfigFile = None,
    replan: Replan = False,
) -> None:
    """Freeze a study's plan, and say what it costs and can show."""
    from proctor.cli.output import say

    summary = proctor.plan(study, policy or (), overrides or (), config=config, replan=replan)
    if len(summary.trials) > 1:
        _show_trials(summary.trials)
    for note in summary.notes:
        say(note)
    who = ", ".join(summary.policies) or "two policies (none is named yet)"
    trials = sum(summary.trials.values())
    if summary.robot_hours:
        say(f"{trials} trials in {summary.families} scene families.")
        say(f"Up to {summary.robot_hours:.1f} robot hours, resets included, for {who}.")
    else:
        say(f"{trials} trials in {summary.families} families, for {who}.")
    if summary.estimates:
        _show_estimates(summary.estimates)
    show_forecast(summary)
    say(f"Plan {summary.plan_hash[:12]} is frozen: {summary.path}")


def show_forecast(summary: "PlanSummary") -> None:
    """What the plan can detect and, if it stops early, what it is expected to take."""
    from proctor.cli.output import say, show_table

    if outlook := summary.stopping:
        is_a_pick, has_hours = outlook.rule.goal == "best", bool(summary.robot_hours)
        rows = [
            [
                f"{row.true_gap:g} points" if row.true_gap else "none",
                round(row.attempts),
                *[f"{row.robot_hours:.1f}"] * has_hours,
                f"{row.chance:.0%}" if row.true_gap or not is_a_pick else "",
            ]
            for row in outlook.expected
        ]
        rows.append(["at most", outlook.most_attempts, *[f"{summary.robot_hours:.1f}"] * has_hours, ""])
        unit, result = "Rollouts" if has_hours else "Attempts", "Leader picked" if is_a_pick else "Concluded"
        show_table(["True gap", unit, *["Robot hours"] * has_hours, result], rows)
        say(outlook.savings)
    say(summary.power)


def _show_trials(trials: Mapping[tuple[str, str], int]) -> None:
    from proctor.cli.output import show_table

    tasks = list(dict.fromkeys(task for task, _ in trials))
    conditions = dict.fromkeys(condition for _, condition in trials)
    rows = [(name, [trials.get((task, name), 0) for task in tasks]) for name in conditions]
    if len(conditions) > 1:
        rows.append(("all", [sum(column) for column in zip(*(counts for _, counts in rows), strict=True)]))
    has_total = len(tasks) > 1
    show_table(
        ["Trials", *(task.replace("_", " ") for task in tasks), *["all"] * has_total],
        ([name, *counts, *[sum(counts)] * has_total] for name, counts in rows),
    )


def _show_estimates(estimates: Mapping[str, "Estimate"]) -> None:
    from proctor.agents.estimates import CHARACTERS_PER_TOKEN
    from proctor.cli.output import say, show_table
    from proctor.core.utils.words import money

    rows = (
        [
            name,
            *(f"{number:,}" for number in (e.calls, e.input_tokens, e.output_tokens)),
            money(e.cost),
            f"{e.most_tokens:,}",
            money(e.most_cost),
        ]
        for name, e in estimates.items()
    )
    show_table(
        ["Estimate", "Calls", "Tokens in", "Tokens out", "Cost", "Tokens at limits", "Cost at limits"], rows
    )
    say(
        f"Text is counted at {CHARACTERS_PER_TOKEN} characters a token, and pictures by the provider's rule. "
        "The first figures are for a model that does well, and the last two if every attempt uses all its "
        "calls. Hidden reasoning and a judge are extra: measure them with `proctor run --limit N`."
    )
    if any(estimate.cost is None for estimate in estimates.values()):
        say("For a cost, add `prices: {input: X, output: Y}`, of a million tokens, to the policy's YAML.")
