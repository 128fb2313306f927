from collections.abc import Mapping
from typing import TYPE_CHECKING

import proctor
from proctor.cli.arguments import ConfigFile, Overrides, Policies, Replan, StudyFolder

if TYPE_CHECKING:
    from proctor.agents.estimates import Estimate


def plan(
    study: StudyFolder,
    overrides: Overrides = None,
    policy: Policies = None,
    config: ConfigFile = None,
    replan: Replan = False,
) -> None:
    """Freeze a study's plan, and say what it costs and can show."""
    from proctor.cli.output import say, show_table

    summary = proctor.plan(study, policy or (), overrides or (), config=config, replan=replan)
    tasks = list(dict.fromkeys(task for task, _ in summary.trials))
    conditions = list(dict.fromkeys(condition for _, condition in summary.trials))
    counts = [[summary.trials.get((task, condition), 0) for task in tasks] for condition in conditions]
    counts.append([sum(column) for column in zip(*counts, strict=True)])
    show_table(
        ["Trials", *(task.replace("_", " ") for task in tasks), "all"],
        ([name, *row, sum(row)] for name, row in zip([*conditions, "all"], counts, strict=True)),
    )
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
    say(summary.power)
    say(f"Plan {summary.plan_hash[:12]} is frozen: {summary.path}")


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
