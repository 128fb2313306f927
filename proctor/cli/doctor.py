from typing import Annotated

import typer

import proctor
from proctor.cli.arguments import ConfigFile, Policies

Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[STUDY] [OVERRIDE]...",
        help="A study's folder, for its config, policies and disk; then overrides, such as rig.arm.id=blue.",
    ),
]


def doctor(arguments: Arguments = None, policy: Policies = None, config: ConfigFile = None) -> None:
    """Check a rig (so101 by default), the disk and each policy, without moving anything."""
    from proctor.cli.output import say

    overrides = list(arguments or ())
    names_a_study = overrides and "=" not in overrides[0] and not overrides[0].startswith("~")
    study = overrides.pop(0) if names_a_study else None
    checkup = proctor.doctor(policy or (), overrides, config=config, study=study)
    for finding in checkup.findings:
        say(finding)
    levels = [finding.level for finding in checkup.findings]
    say(f"\nProblems: {levels.count('problem')}. Warnings: {levels.count('warning')}.")
    if not checkup.healthy:
        raise typer.Exit(2)
