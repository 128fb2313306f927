"""Each policy's contract against the rig, and a checkpoint's units against the evidence for them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.api.doctor.arm import Seen
from proctor.api.doctor.draft import write_draft
from proctor.api.doctor.findings import Finding, contained
from proctor.api.doctor.ranges import compare, table
from proctor.api.doctor.servers import assume_the_rigs, check_server
from proctor.api.doctor.training import training_fps, training_ranges
from proctor.api.doctor.units import Evidence, weigh
from proctor.api.policy_specs import PolicyRequest, parse_policy
from proctor.api.stored_keys import refuse_a_stored_policy
from proctor.core.arm import RigSpec
from proctor.policies.candidate import Candidate
from proctor.policies.checkpoint import Checkpoint
from proctor.policies.vlm.access import KeyUse
from proctor.study.records import PolicyEntry

_RIG_FOR = {"degrees": "rig=so101", "normalised": "rig=so101_normalised"}


@dataclass(frozen=True)
class PolicyChecks:
    spec: RigSpec
    seen: Seen
    drafts: Path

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
        folder = checkpoint.folder
        if checkpoint.training:
            yield from contained(subject, self._contract(subject, request, fingerprint))
            if ranges := training_ranges(folder, len(self.spec.joints)):
                yield from compare(subject, ranges, self.seen)
            return
        undeclared = assume_the_rigs(request, self.spec)
        completed = replace(request, settings=settings | undeclared)
        yield from contained(subject, self._contract(subject, completed, fingerprint))

        ranges = training_ranges(folder, len(self.spec.joints))
        evidence = weigh(ranges, self.spec.joints)
        if undeclared and not self.spec.simulated:
            rows = table(ranges, self.seen) if ranges else []
            path = write_draft(self.drafts, request, evidence, training_fps(folder), rows) if draft else None
            yield _undeclared(subject, list(undeclared), evidence, path)
        if evidence.unit and any(joint.unit not in (evidence.unit, "percent") for joint in self.spec.joints):
            text = f"It was trained in {evidence.unit}, and the rig's units are others. {evidence.reason}"
            cure = f"Declare `units: {evidence.unit}`, and use a rig such as {_RIG_FOR[evidence.unit]}."
            yield Finding(subject, "problem", text, cure)
        elif ranges:
            yield from compare(subject, ranges, self.seen)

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
