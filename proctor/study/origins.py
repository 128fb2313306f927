"""Where a result came from."""

from proctor.study.manifest import Manifest
from proctor.study.records import Attempt, PolicyEntry, Verdict

GUARD = "guard"
"""The author of an automatic failure for an unsafe action. The guard also gives verdicts on real rigs."""
HUMAN = "human"
"""The kind of a policy that a person plays."""
PLAYED_BY = "played by"
"""The key of a person's provenance. A plug-in's policy of the kind `human` does not have it."""


def is_a_person(policy: PolicyEntry) -> bool:
    return policy.kind == HUMAN and PLAYED_BY in policy.provenance


def judge_of(verdict: Verdict) -> str:
    """Who gave a verdict: `person`, `simulator`, `model` or `guard`.

    In an imported verdict, the file's name follows the guard's in `author`.
    """
    by_guard = verdict.author_kind == "simulator" and verdict.author.partition(" in ")[0] == GUARD
    return GUARD if by_guard else verdict.author_kind


def was_imported(attempt: Attempt) -> bool:
    """Whether the attempt's result was imported.

    Every attempt that Proctor runs has a recording. The only exception is a guard's verdict in the earliest
    studies.
    """
    if attempt.recording:
        return attempt.recording.imported or bool(attempt.recording.imported_joints)
    return attempt.verdict is not None and attempt.verdict.author != GUARD


def was_simulated(attempt: Attempt, manifest: Manifest) -> bool:
    """Whether the attempt is known to have run in simulation.

    The plan's rig says nothing about an imported result, so its judge decides. An agent's planned trials are
    the same wherever they were answered, so a judge cannot make them simulated.
    """
    if manifest.origin == "planned" and manifest.report.attempts == "journeys" and not manifest.simulated:
        return False
    if attempt.verdict and was_imported(attempt):
        return judge_of(attempt.verdict) == "simulator"
    return manifest.simulated
