"""`proctor doctor`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.diagnostics import arm, disk, models, streams
from proctor.diagnostics.findings import Checkup, Finding, contained
from proctor.diagnostics.policies import PolicyChecks
from proctor.engine.config import NO_RIG, StudyConfig
from proctor.engine.opening import design_changes
from proctor.engine.overrides import resolve
from proctor.engine.policy_specs import parse_policy
from proctor.engine.protocol import EvalProtocol, open_protocol
from proctor.engine.stored_keys import named_by_policies
from proctor.robot.arms.config import ARM, LEADER
from proctor.robot.direct import DirectSettings, notes_on_unused_cameras
from proctor.study.folder import Study
from proctor.study.snapshot import Snapshot


def doctor(
    policies: Sequence[str] = (),
    overrides: Sequence[str] = (),
    *,
    config: str | Path | None = None,
    study: str | Path | None = None,
    drafts: str | Path = ".",
    listen_s: float = 3.0,
) -> Checkup:
    """Check a rig, the disk and each policy's contract. Nothing moves, and nothing is written to a servo.

    The rig is `so101` unless `overrides`, `config` or an existing `study` choose another. A checkpoint that
    declares no units gets a policy YAML to confirm, in the folder `drafts`.
    Frames are counted for `listen_s` seconds.
    Where the protocol has no rig, each vision-language model is asked one short question.
    """
    if isinstance(policies, str) or isinstance(overrides, str):
        raise ProctorError("`policies` and `overrides` are lists of strings. Put the string in a list.")
    folder = Path(study or ".")
    snapshot = Study.open(folder).snapshot() if study and Study.exists(folder) else None
    frozen = snapshot.manifest.config if snapshot else None
    if protocol := _protocol_without_a_rig(overrides, Path(config) if config else None, frozen):
        return Checkup(tuple(_check_without_a_rig(protocol, policies, snapshot, folder)))
    base = frozen or resolve(["rig=so101"]).model_dump(mode="json")
    settings = resolve(overrides, Path(config) if config else None, base)
    spec = parse(RigSpec, settings.rig.settings.get("spec"), "rig.spec")

    findings = list(contained("study", _check_design(frozen, settings))) if frozen else []
    if snapshot and snapshot.home and not findings:
        spec = spec.with_home(snapshot.home)
    seen = arm.ArmReadout(spec.joints)
    findings += contained("rig", _check_rig(settings, spec, seen, listen_s))
    checks = PolicyChecks(spec, seen, Path(drafts))
    named = set()
    for text in policies:
        findings += contained(f"policy {text}", checks.named(text))
        with suppress(ProctorError):  # It has just been reported.
            named |= named_by_policies([parse_policy(text)])
    for entry in snapshot.active_policies if snapshot else ():
        findings += contained(f"policy {entry.name}", checks.stored(entry, named))
    findings += checks.starts()
    findings += contained("disk", disk.check(folder, settings, snapshot, len(policies)))
    return Checkup(tuple(findings))


def _protocol_without_a_rig(
    overrides: Sequence[str], config: Path | None, frozen: Mapping[str, Any] | None
) -> EvalProtocol | None:
    if frozen:
        has_rig = frozen.get("rig", {}).get("name") != NO_RIG
        return None if has_rig else open_protocol(resolve(overrides, config, frozen))
    # An arm's protocol may refuse the twin, which stands in here. The checks of the real rig will tell.
    with suppress(ProctorError):
        protocol = open_protocol(resolve(overrides, config))
        if protocol.config.rig.name == NO_RIG:
            return protocol
    return None


def _check_without_a_rig(
    protocol: EvalProtocol, policies: Sequence[str], snapshot: Snapshot | None, folder: Path
) -> Iterator[Finding]:
    if snapshot:
        yield from _check_design(snapshot.manifest.config, protocol.config)
    requests = {request.name: request for request in map(parse_policy, policies)}
    for name, request in requests.items():
        yield from contained(f"policy {name}", models.check(protocol, request))
    for entry in snapshot.active_policies if snapshot else ():
        if entry.name not in requests and entry.kind != "imported":
            yield from contained(f"policy {entry.name}", models.check_stored(protocol, entry))
    yield from contained("disk", disk.check(folder, protocol.config, snapshot, len(policies)))


def _check_design(frozen: Mapping[str, Any], now: StudyConfig) -> Iterator[Finding]:
    if changed := design_changes(frozen, open_protocol(now)):
        text = f"Its plan is frozen, and these settings would change it: {'; '.join(changed[:5])}."
        yield Finding("study", "problem", text, "Leave them out, or start a new study in another folder.")


def _check_rig(
    config: StudyConfig, spec: RigSpec, seen: arm.ArmReadout, listen_s: float
) -> Iterator[Finding]:
    settings = config.rig.settings
    if "arm" not in settings:
        yield Finding(
            "rig", "ok", f"rig={config.rig.name} has no devices that the doctor knows how to check."
        )
        return
    rig = parse(DirectSettings, {key: value for key, value in settings.items() if key != "ros"}, "rig")
    yield from (Finding("cameras", "warning", note) for note in notes_on_unused_cameras(settings))
    if "ros" in settings:
        yield from contained("ros", streams.check_graph(settings, spec, seen, listen_s))
    else:
        yield from contained("arm", arm.check(ARM, rig.arm, spec, seen))
        # A study needs no leader, so one is checked only if the lab has named it.
        if rig.leader.get("id") is not None:
            yield from contained("leader", arm.check(LEADER, rig.leader, spec, arm.ArmReadout(spec.joints)))
        yield from streams.check_cameras(rig.cameras, spec, listen_s)
    yield from arm.check_poses(seen.joints, rig.safety)
