import proctor
from proctor.cli.arguments import ConfigFile, Overrides, Policies, StudyFolder


def plan(
    study: StudyFolder, overrides: Overrides = None, policy: Policies = None, config: ConfigFile = None
) -> None:
    """Freeze a study's plan, and say what it costs and can show."""
    from proctor.cli.output import say, show_table

    summary = proctor.plan(study, policy or (), overrides or (), config=config)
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
    say(f"{sum(summary.trials.values())} trials in {summary.families} scene families.")
    say(f"Up to {summary.robot_hours:.1f} robot hours, resets included, for {who}.")
    say(summary.power)
    say(f"Plan {summary.plan_hash[:12]} is frozen: {summary.path}")
