import proctor
from proctor.cli.arguments import StudyFolder


def status(study: StudyFolder) -> None:
    """Show how far a study has come."""
    from proctor.cli.output import show_status

    show_status(proctor.status(study))
