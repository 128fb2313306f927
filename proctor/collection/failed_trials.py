"""The trials that a policy failed in a study, as the plan of a collection."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from proctor.core.errors import ProctorError
from proctor.core.utils.words import counted
from proctor.engine.config import NO_STOPPING
from proctor.study.folder import Study
from proctor.study.records import PolicyEntry, Trial
from proctor.study.snapshot import Snapshot


@dataclass(frozen=True)
class StudyFailures:
    """A study that is no longer blind, as the source of a collection's settings and trials."""

    root: Path
    snapshot: Snapshot

    @classmethod
    def open(cls, root: Path) -> Self:
        snapshot = Study.open(root).snapshot()
        if snapshot.blind:
            raise ProctorError(
                f"{root} is judged blind and is not finished, so its failures would show which policy is "
                "which. Finish it, or run `proctor report --unblind`, which is recorded."
            )
        if (
            not {"rig", "protocol"} <= snapshot.manifest.config.keys()
            or snapshot.manifest.origin != "planned"
        ):
            raise ProctorError(
                f"{root} holds imported results, and no scenes to set up again. "
                "Put the failed prompts in a sheet, and collect with protocol=sheet."
            )
        return cls(root, snapshot)

    @property
    def config(self) -> dict[str, Any]:
        """The study's settings, less those that are about judging and ending it."""
        return self.snapshot.manifest.config | {"record": True, "judge": None, "stopping": NO_STOPPING}

    def trials(self, protocol: str, policy: PolicyEntry | None) -> tuple[list[Trial], str]:
        """The trials that this policy failed, and a note for the user.

        For a policy that the study did not test, they are those that any of its policies failed.
        """
        if protocol != (own := self.config["protocol"]["name"]):
            raise ProctorError(f"The scenes of {self.root} are for protocol={own}. Drop protocol={protocol}.")
        names = self._names_of(policy)
        failed = {
            trial
            for (name, trial), attempt in self.snapshot.scored.items()
            if name in names and attempt.verdict and not attempt.verdict.success
        }
        who = " or ".join(names)
        if not (trials := [trial for trial in self.snapshot.active_trials if trial.id in failed]):
            raise ProctorError(f"{self.root} has no trial that {who} failed. Drop --failures-of.")
        return trials, (
            f"The plan is the {counted(len(trials), 'trial')} of {self.root} that {who} failed. A policy "
            "that is trained on these has seen the study's scenes, so test it on new ones, with another seed."
        )

    def _names_of(self, policy: PolicyEntry | None) -> list[str]:
        """Weights identify a policy, whatever it was called. Without any, its name does."""
        tested = self.snapshot.active_policies
        same = [
            entry
            for entry in tested
            if policy
            and (entry.fingerprint == policy.fingerprint if policy.fingerprint else entry.name == policy.name)
        ]
        return [entry.name for entry in same or tested]
