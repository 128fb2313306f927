"""Each policy's contract against the rig, and a checkpoint's units against the evidence for them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from proctor.api.doctor.arm import Seen
from proctor.api.doctor.draft import write_draft
from proctor.api.doctor.findings import Finding, contained
from proctor.api.doctor.ranges import compare, table
from proctor.api.doctor.servers import assume_the_rigs, check_server
from proctor.api.policy_specs import PolicyRequest, parse_policy
from proctor.api.stored_keys import refuse_a_stored_policy
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.eval_protocols.home import home_warnings
from proctor.policies.candidate import Candidate
from proctor.policies.checkpoint import Checkpoint
from proctor.policies.training_data import TrainingPoses, training_fps, training_poses
from proctor.policies.units import Evidence, refuse_another_arms_ranges, weigh
from proctor.policies.vlm.access import KeyUse
from proctor.study.records import PolicyEntry


@dataclass(frozen=True)
class PolicyChecks:
    spec: RigSpec
    seen: Seen
    drafts: Path
    trained: list[TrainingPoses] = field(default_factory=list)
    """Of each checkpoint that has been checked, and that can be this arm's."""

    def named(self, text: str) -> Iterator[Finding]:
        has_own_file = text.lower().endswith((".yaml", ".yml"))
        yield from self._check(parse_policy(text), "", draft=not has_own_file)

    def stored(self, entry: PolicyEntry, named: Collection[KeyUse] = ()) -> Iterator[Finding]:
        if entry.kind != "imported":
            refuse_a_stored_policy("It", entry, named)
            request = PolicyRequest(entry.name, True, entry.kind, entry.config)
            yield from self._check(request, entry.fingerprint, draft=False)

    def _check(self, request: PolicyRequest, fingerprint: str, *, draft: bool) -> Iterator[Finding]:
        subject, settings = f"policy {request.name}", request.settings
        if request.is_served:
            yield from contained(subject, check_server(subject, request, self.spec))
            return
        if request.kind != "lerobot":
            yield from contained(subject, self._contract(subject, request, fingerprint))
            return
        checkpoint = Checkpoint.find(settings["path"], settings.get("revision"))
        undeclared = {} if checkpoint.training else assume_the_rigs(request, self.spec)
        completed = replace(request, settings=settings | undeclared)
        yield from (contract := list(contained(subject, self._contract(subject, completed, fingerprint))))

        try:
            poses = training_poses(checkpoint.folder, len(self.spec.joints))
        except ProctorError:
            if any(finding.level == "problem" for finding in contract):
                return  # A damaged file of statistics would be reported twice.
            raise
        if undeclared and not self.spec.simulated:
            evidence, fps = weigh(poses.ranges, self.spec.joints), training_fps(checkpoint.folder)
            rows = table(poses.ranges, self.seen) if poses.ranges else []
            path = write_draft(self.drafts, request, evidence, fps, rows) if draft else None
            yield _undeclared(subject, list(undeclared), evidence, path)
        yield from contained(subject, self._ranges(subject, poses))

    def _ranges(self, subject: str, poses: TrainingPoses) -> Iterator[Finding]:
        if poses.ranges:
            # Unlike `run`, the doctor holds the twin to a real arm's checks of units.
            this_arm = self.spec.model_copy(update={"joints": self.seen.joints, "simulated": False})
            refuse_another_arms_ranges(poses.ranges, this_arm)
            yield from compare(subject, poses.ranges, self.seen)
        self.trained.append(poses)

    def starts(self) -> Iterator[Finding]:
        """Once every policy has been checked."""
        cure = "Compare policies whose demonstrations start alike, and make that pose the home."
        starts = [TrainingPoses(start=poses.start) for poses in self.trained]
        yield from (Finding("home", "warning", text, cure) for text in home_warnings(self.spec, starts))

    def _contract(self, subject: str, request: PolicyRequest, fingerprint: str) -> Iterator[Finding]:
        candidate = Candidate.build(request.name, request.kind, request.settings, self.spec)
        notes = candidate.check()
        if fingerprint and candidate.fingerprint() != fingerprint:
            text = "Its weights are not those that the study began with."
            yield Finding(subject, "problem", text, "Restore them, or add it under a new name.")
        yield Finding(subject, "ok", " ".join(["Its joints, cameras and declarations fit the rig.", *notes]))


def _undeclared(subject: str, keys: Sequence[str], evidence: Evidence, draft: Path | None) -> Finding:
    text = f"It declares no {' or '.join(keys)}, so a real rig refuses it."
    if "units" in keys:
        text += f" {evidence.reason}"
    if draft:
        cure = f"Read {draft}, confirm or fill in its units and fps, then use --policy {draft}."
    else:
        cure = f"Fill in {' and '.join(keys)} in its YAML."
    return Finding(subject, "problem", text, cure)
