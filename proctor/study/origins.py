"""Where a result came from."""

from proctor.study.manifest import Manifest
from proctor.study.records import Attempt, Verdict

GUARD = "guard"
"""The author of an automatic failure for an unsafe action. It judges on real rigs too."""


def judge_of(verdict: Verdict) -> str:
    """`person`, `simulator`, `model` or `guard`. An imported author goes on to name its file."""
    by_guard = verdict.author_kind == "simulator" and verdict.author.partition(" in ")[0] == GUARD
    return GUARD if by_guard else verdict.author_kind


def was_imported(attempt: Attempt) -> bool:
    """Proctor records what it runs. Only its earliest studies can hold a guard's verdict and no recording."""
    if attempt.recording:
        return attempt.recording.imported or bool(attempt.recording.imported_joints)
    return attempt.verdict is not None and attempt.verdict.author != GUARD


def was_simulated(attempt: Attempt, manifest: Manifest) -> bool:
    """A plan's rig says nothing about an imported result, so only its judge can."""
    if attempt.verdict and was_imported(attempt):
        return judge_of(attempt.verdict) == "simulator"
    return manifest.simulated
