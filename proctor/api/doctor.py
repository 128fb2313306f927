"""`proctor doctor`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from proctor.arm.setup import final_setups, with_setups
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.diagnostics import arm, disk, models, streams
from proctor.diagnostics.findings import Checkup, Finding, Level, errors_as_findings
from proctor.diagnostics.policies import PolicyChecks
from proctor.engine.config import NO_RIG, StudyConfig, rig_spec
from proctor.engine.lerobot_flags import is_lerobot_flag
from proctor.engine.opening import design_changes
from proctor.engine.overrides import (
    Overrides,
    describes_a_lerobot_device,
    names_a_protocol,
    override_list,
    resolve,
)
from proctor.engine.policy_specs import (
    Policies,
    PolicyRequest,
    expanded,
    named_apart,
    policy_items,
    policy_request,
    with_their_code,
)
from proctor.engine.protocol import EvalProtocol, open_protocol
from proctor.engine.stored_keys import named_by_policies
from proctor.policies.user_code import PYTHON_KINDS, how_to_give
from proctor.robot.arms.config import ARM, LEADER
from proctor.robot.direct import DirectSettings, notes_on_unused_cameras
from proctor.study.folder import Study
from proctor.study.records import PolicyEntry
from proctor.study.snapshot import Snapshot

_LISTEN_S = 3.0

type _Given = tuple[PolicyRequest, str]
"""A policy, with its `[NAME=]SPEC` if it has one and is not code."""

type _LeaderCheck = Literal["always", "if it has an id", "never"]


def doctor(
    policies: Policies = (),
    overrides: Overrides = (),
    *,
    config: str | Path | None = None,
    study: str | Path | None = None,
    drafts: str | Path = ".",
    listen_s: float = _LISTEN_S,
) -> Checkup:
    """Check a rig, the disk and each policy's contract. Nothing moves, and nothing is written to a servo.

    The rig is `so101` unless `overrides`, `config` or an existing `study` choose another. A checkpoint whose
    files leave its units, rate or cameras open gets a policy YAML to fill in, in the folder `drafts`.
    Frames are counted for `listen_s` seconds.
    Where the protocol has no rig, each vision-language model is asked one short question.
    """
    given, unreadable = _parsed(policies)
    with with_their_code(request for request, _ in given):
        findings = _findings(
            given, overrides, Path(config) if config else None, study, Path(drafts), listen_s
        )
    return Checkup((*findings, *unreadable))


def check_before_a_run(
    folder: Path, settings: StudyConfig, snapshot: Snapshot | None, policies: Sequence[PolicyRequest]
) -> tuple[Checkup, Checkup]:
    """The findings about the rig and the disk, and apart from them those that name a policy.

    A run does not need the leader, and goes on with a slow camera, whose repeated frames the report counts.
    It also tries each server and compares each stored policy's weights itself, so those are left to it.
    """
    spec = rig_spec(settings)
    seen = arm.ArmReadout(spec.joints)
    rig = [
        *errors_as_findings("rig", _check_rig(settings, spec, seen, _LISTEN_S, "never", "warning")),
        *errors_as_findings("disk", disk.check(folder, settings, snapshot, len(policies))),
    ]
    checks, named = PolicyChecks(spec, seen, None), named_by_policies(policies)
    about_policies: list[Finding] = []
    for request in policies:
        if not request.is_served:
            entry = PolicyEntry(name=request.name, kind=request.kind, config=request.settings)
            about_policies += errors_as_findings(f"policy {request.name}", checks.stored(entry, named))
    return Checkup(tuple(rig)), Checkup(tuple(about_policies))


def _parsed(policies: Policies) -> tuple[list[_Given], list[Finding]]:
    """A policy that cannot be read becomes a finding, so that it hides no other."""
    given, unreadable = [], []
    for name, policy in policy_items(policies):
        text = (f"{name}={policy}" if name else str(policy)) if isinstance(policy, str | Path) else ""
        try:
            requests = expanded(policy_request(name, policy))
        except ProctorError as error:
            unreadable.append(
                Finding(f"policy {text or name or type(policy).__name__}", "problem", str(error))
            )
        else:
            given += [(request, "" if request.code else text) for request in requests]
    renamed = named_apart([request for request, _ in given])
    return list(zip(renamed, (text for _, text in given), strict=True)), unreadable


def _findings(
    given: Sequence[_Given],
    overrides: Overrides,
    config: Path | None,
    study: str | Path | None,
    drafts: Path,
    listen_s: float,
) -> list[Finding]:
    requests = [request for request, _ in given]
    folder = Path(study or ".")
    snapshot = Study.open(folder).snapshot() if study and Study.exists(folder) else None
    frozen = snapshot.manifest.config if snapshot else None
    if protocol := _protocol_without_a_rig(overrides, config, frozen):
        return list(_check_without_a_rig(protocol, requests, snapshot, folder))
    settings = resolve(overrides, config, frozen) if frozen else _settings_of_a_new_study(overrides, config)
    spec = parse(RigSpec, settings.rig.settings.get("spec"), "rig.spec")

    findings = list(errors_as_findings("study", _check_design(snapshot, settings))) if snapshot else []
    if snapshot and snapshot.home and not findings:
        spec = spec.with_home(snapshot.home)
    seen = arm.ArmReadout(spec.joints)
    names_a_leader = any(
        is_lerobot_flag(o) and str(o).startswith("--teleop.") for o in override_list(overrides)
    )
    leader: _LeaderCheck = "always" if names_a_leader else "if it has an id"
    findings += errors_as_findings("rig", _check_rig(settings, spec, seen, listen_s, leader, "problem"))
    checks, named = PolicyChecks(spec, seen, drafts), named_by_policies(requests)
    active = with_setups(snapshot.active_policies, final_setups(folder, snapshot)) if snapshot else []
    stored = {entry.name: entry for entry in active}
    for request, text in given:
        entry = PolicyEntry(name=request.name, kind=request.kind, config=request.settings)
        check = checks.named(request, text) if text else checks.stored(entry, named)
        alone = text and sum(text == other for _, other in given) == 1
        findings += errors_as_findings(f"policy {text if alone else request.name}", check)
    for entry in stored.values():
        if entry.kind not in PYTHON_KINDS:
            findings += errors_as_findings(f"policy {entry.name}", checks.stored(entry, named))
    findings += _without_code(stored.values(), requests)
    findings += checks.starts()
    has_a_plan = snapshot is not None or names_a_protocol(overrides, config)
    findings += errors_as_findings(
        "disk", disk.check(folder, settings, snapshot, len(requests), has_a_plan=has_a_plan)
    )
    return findings


def _settings_of_a_new_study(overrides: Overrides, config: Path | None) -> StudyConfig:
    """As for `plan`, but the rig is `so101` unless something chooses another."""
    if describes_a_lerobot_device(overrides, config):
        return resolve(overrides, config)
    return resolve(overrides, config, resolve(["rig=so101"]).model_dump(mode="json"))


def _without_code(stored: Iterable[PolicyEntry], requests: Sequence[PolicyRequest]) -> Iterator[Finding]:
    names = {request.name for request in requests}
    for entry in stored:
        if entry.kind in PYTHON_KINDS and entry.name not in names:
            text = "It was not checked, since a study does not store a policy's code."
            yield Finding(f"policy {entry.name}", "warning", text, f"Give it again: {how_to_give(entry)}.")


def _protocol_without_a_rig(
    overrides: Overrides, config: Path | None, frozen: Mapping[str, Any] | None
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
    protocol: EvalProtocol, policies: Sequence[PolicyRequest], snapshot: Snapshot | None, folder: Path
) -> Iterator[Finding]:
    if snapshot:
        yield from _check_design(snapshot, protocol.config)
    requests = {request.name: request for request in policies}
    for name, request in requests.items():
        yield from errors_as_findings(f"policy {name}", models.check(protocol, request))
    for entry in snapshot.active_policies if snapshot else ():
        if entry.name not in requests and entry.kind not in ("imported", *PYTHON_KINDS):
            yield from errors_as_findings(f"policy {entry.name}", models.check_stored(protocol, entry))
    yield from _without_code(snapshot.active_policies if snapshot else (), policies)
    yield from errors_as_findings("disk", disk.check(folder, protocol.config, snapshot, len(policies)))


def _check_design(study: Snapshot, now: StudyConfig) -> Iterator[Finding]:
    if changed := design_changes(study.manifest.config, open_protocol(now)):
        text = f"Its plan is frozen, and these settings would change it: {'; '.join(changed[:5])}."
        other = "start a new study in another folder" if study.attempts else "plan it again with --replan"
        yield Finding("study", "problem", text, f"Leave them out, or {other}.")


def _check_rig(
    config: StudyConfig,
    spec: RigSpec,
    seen: arm.ArmReadout,
    listen_s: float,
    leader: _LeaderCheck,
    if_slow: Level,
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
        yield from errors_as_findings("ros", streams.check_graph(settings, spec, seen, listen_s, if_slow))
    else:
        yield from errors_as_findings("arm", arm.check(ARM, rig.arm, spec, seen))
        # A study needs no leader, so one is checked only if the lab has named it.
        if leader == "always" or (leader != "never" and rig.leader.get("id") is not None):
            yield from errors_as_findings(
                "leader", arm.check(LEADER, rig.leader, spec, arm.ArmReadout(spec.joints))
            )
        yield from streams.check_cameras(rig.cameras, spec, listen_s, if_slow)
    yield from arm.check_poses(seen.joints, rig.safety)
