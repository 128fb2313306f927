from pathlib import Path

import proctor
from proctor.cli.arguments import StudyFolder


def demo(study: StudyFolder = Path("studies/demo")) -> None:
    """Run a small study on the twin until its answer is clear, then report it."""
    from proctor.cli.output import progress_bar, say, show_report

    say(f"Running the scripted baselines oracle and literal on the simulated arm, in {study}.")
    say("The study stops as soon as it can tell which is better.")
    with progress_bar() as show:
        report = proctor.demo(study, on_progress=show)
    show_report(report)
