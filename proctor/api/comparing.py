"""`proctor compare`: a front door to `run`, for a blind comparison on one's own task."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from proctor.api.doctor import check_before_a_run
from proctor.api.reporting import report
from proctor.api.running import print_notice, run
from proctor.arm.blinding import hiding_policy_names
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, about_policy
from proctor.core.progress import Progress
from proctor.core.utils.extras import require
from proctor.core.utils.nested import listed
from proctor.core.utils.words import counted
from proctor.engine import remembered_rig
from proctor.engine.checkpoint_globs import run_of
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.opening import design_changes
from proctor.engine.overrides import Overrides, given_keys, override_list, resolve
from proctor.engine.policy_specs import (
    Policies,
    PolicyRequest,
    named_apart,
    policy_requests,
    with_their_code,
)
from proctor.engine.protocol import open_protocol
from proctor.policies.lerobot.checkpoint import Checkpoint, weights_folder
from proctor.policies.undeclared import known_units
from proctor.scoring.report import Report
from proctor.scoring.sequential.sizing import families_needed
from proctor.study.folder import Study
from proctor.study.snapshot import Snapshot

_DEFAULT_GAP = 20
_MOST_POLICIES_COMPARED = 3
"""With more, comparing every pair would take far longer than picking the best."""
_ON_THE_ARM = re.compile("wrist|hand|grip", re.IGNORECASE)
_IN_THE_RIGS_UNITS = re.compile(r"rig|rig\.spec\.joints.*|rig\.safety\.park.*|.*\.use_degrees")

type _Tell = Callable[[str], None]
type _Overrides = list[str | Mapping[str, Any]]


def compare(
    study: str | Path,
    policies: Policies = (),
    overrides: Overrides = (),
    *,
    task: str | None = None,
    stages: str | Sequence[str] | None = None,
    place: str | Sequence[str] = (),
    gap: float | None = None,
    trials: int | None = None,
    config: str | Path | None = None,
    port: int = DEFAULT_PORT,
    host: str = DEFAULT_HOST,
    on_progress: Callable[[Progress], None] | None = None,
) -> Report | None:
    """Compare policies on one `task`, blind, from a page served at `host` and `port`. Then write the report.

    Returns None if the operator leaves before the end. The same call resumes, and so does `compare(study)`.
    `stages` give partial credit, and `place` names objects and their regions, as in `"sock: E6-J8"`.
    The study stops once a difference of `gap` points is found or ruled out, by default 20. With more than
    three policies it picks the best. `trials` runs that many of each policy instead, or at most that many if
    there is a `gap` too.
    The rig is given as for `run`, and remembered. With none, the study is a rehearsal on the twin.
    Notices are given to `on_progress`, or else printed.
    """
    root, config_file = Path(study), Path(config) if config else None
    show = on_progress or print_notice

    def tell(notice: str) -> None:
        show(Progress(0, 0, notice))

    if trials is not None and trials < 1:
        raise ProctorError("The number of trials must be at least 1.")
    chooses = given_keys(overrides, config_file) & {"protocol", "protocol.name"}
    if chooses and (name := resolve(overrides, config_file).protocol.name) != "sheet":
        raise ProctorError(f"`compare` is for your own task. For protocol={name}, use `proctor run`.")
    stated = {
        "protocol.instruction": task,
        "protocol.stages": stages,
        "protocol.positions": place or None,
        "protocol.repeats": trials,
        "stopping.gap": gap,
    }
    given: _Overrides = [
        {"protocol": "sheet"} | {key: value for key, value in stated.items() if value is not None},
        *override_list(overrides),
    ]
    existing = Study.open(root) if Study.exists(root) else None
    requests = _without_repeats(policy_requests(policies))
    is_new = existing is None or (bool(requests) and not existing.has_attempts())
    snapshot = existing.snapshot() if existing and not is_new else None

    rig = remembered_rig.rig_overrides(given, config_file)
    if snapshot:
        requests = _as_in_the_study(requests, snapshot, tell)
        settings, source = _resumed(root, snapshot, given, config_file), "the study's rig"
    else:
        _refuse_a_wrong_folder(root)
        source = "the rig"
        if not remembered_rig.chooses_a_rig(rig) and (earlier := remembered_rig.recall()):
            rig = remembered_rig.updated(earlier, rig)
            given = [*(override for override in rig if override not in given), *given]
            source = f"the rig remembered in {remembered_rig.rig_file()}"
        given = _with_a_design(given, config_file, len(requests))
        settings = resolve(given, config_file)
    as_typed = settings.rig
    with with_their_code(requests), hiding_policy_names(root):
        if not snapshot:
            given += _units_flag(settings, rig, requests, tell)
            settings = open_protocol(resolve(given, config_file)).config
        if (spec := rig_spec(settings)).has_truth:
            requests = [_with_the_twins_cameras(request, spec) for request in requests]
        if snapshot is None or snapshot.remaining:
            tell(_rig_in_words(settings, source))
            if snapshot is None:
                tell(f"Policies: {', '.join(request.name for request in named_apart(requests))}.")
            _check(root, settings, snapshot, named_apart(requests), tell)
    if not spec.has_truth and not snapshot:
        try:
            remembered_rig.remember(rig, as_typed)
        except (ProctorError, OSError) as error:
            tell(f"This rig is not remembered for next time. {error}")

    ran = run(root, requests, given, config=config, replan=is_new, port=port, host=host, on_progress=show)
    return report(root) if ran.complete else None


def _refuse_a_wrong_folder(root: Path) -> None:
    if root.is_dir() and weights_folder(root):
        raise ProctorError(f"{root} is a checkpoint. Put a new folder for the study before the policies.")


def _with_a_design(given: _Overrides, config_file: Path | None, policies: int) -> _Overrides:
    """A new study's overrides, with a stop rule and a number of trials where the user has given none."""
    keys = given_keys(given, config_file)
    if not keys & {"protocol.instruction", "protocol.path", "protocol.rows"}:
        raise ProctorError(
            'A new study needs its policies and its task, as in: A B --task "Put the sock in the drawer".'
        )
    design: dict[str, Any] = {}
    if not keys & {"stopping.gap", "protocol.repeats"}:
        design["stopping.gap"] = _DEFAULT_GAP
    settings = resolve([design, *given], config_file)
    if policies < (2 if settings.stopping else 1):
        raise ProctorError(
            f"A comparison needs at least two policies, and this has {policies}. "
            "To evaluate only one, give a number of trials with --trials N."
        )
    if (rule := settings.stopping) is None:
        if "protocol.repeats" not in keys:
            raise ProctorError("A study that cannot stop early needs a number of trials. Add --trials N.")
        return given
    if policies > _MOST_POLICIES_COMPARED and "stopping.goal" not in keys:
        design["stopping.goal"] = "best"
    if "protocol.repeats" not in keys:
        once = open_protocol(settings).plan()
        stages = min(len(once.report.stages.get(trial.task, ())) for trial in once.trials)
        needed = families_needed(rule.gap, design.get("stopping.goal", rule.goal), policies, stages)
        design["protocol.repeats"] = math.ceil(needed / len({t.family or t.id for t in once.trials}))
    return [design, *given]


def _resumed(root: Path, snapshot: Snapshot, given: _Overrides, config_file: Path | None) -> StudyConfig:
    frozen = snapshot.manifest.config
    if snapshot.manifest.origin == "imported" or frozen["protocol"]["name"] != "sheet":
        raise ProctorError(f"{root} is another kind of study. Use `proctor run` or `proctor report` for it.")
    protocol = open_protocol(resolve(given, config_file, frozen))
    if changed := design_changes(frozen, protocol):
        other = "start again in another folder"
        if not snapshot.attempts:
            other = "plan it again by giving the whole command, with its policies and its task"
        raise ProctorError(
            f"The plan of {root} is frozen, and this would change it:\n{listed(changed)}\n"
            f"Resume without the change, or {other}."
        )
    return protocol.config


def _without_repeats(requests: Sequence[PolicyRequest]) -> list[PolicyRequest]:
    """A glob that the shell has expanded gives the newest step twice, the second time as `last`."""
    kept: list[PolicyRequest] = []
    for request in requests:
        is_a_repeat = any((other.kind, other.settings) == (request.kind, request.settings) for other in kept)
        if request.named_by_user or request.kind != "lerobot" or not is_a_repeat:
            kept.append(request)
    return kept


def _as_in_the_study(
    requests: Sequence[PolicyRequest], snapshot: Snapshot, tell: _Tell
) -> list[PolicyRequest]:
    """A training run may have saved more checkpoints since, and the same command must still resume."""
    paths = {policy.config["path"] for policy in snapshot.policies if policy.kind == "lerobot"}
    runs = {run_of(Path(path)) for path in paths} - {None}
    newer = [
        request
        for request in requests
        if request.kind == "lerobot"
        and request.settings["path"] not in paths
        and run_of(Path(request.settings["path"])) in runs
    ]
    if newer:
        tell(f"Left out, since this study began without them: {', '.join(r.name for r in newer)}.")
    return [request for request in requests if request not in newer]


def _units_flag(
    settings: StudyConfig,
    rig: Sequence[remembered_rig.RigOverride],
    requests: Sequence[PolicyRequest],
    tell: _Tell,
) -> _Overrides:
    """LeRobot's flag for normalised joints, if the policies need it and the user has named no units."""
    keys = [remembered_rig.key_of(override) for override in rig]
    if settings.rig.name != "so101" or any(map(_IN_THE_RIGS_UNITS.fullmatch, keys)):
        return []
    spec = rig_spec(settings)
    if {unit for r in requests for unit in known_units(r.name, r.kind, r.settings, spec)} != {"normalised"}:
        return []
    tell("The checkpoints were trained on normalised joints, so the arm runs with use_degrees=false.")
    return ["--robot.use_degrees=false"]


def _with_the_twins_cameras(request: PolicyRequest, twin: RigSpec) -> PolicyRequest:
    """A rehearsal moves nothing real, so a checkpoint's cameras may be guessed from their names."""
    if request.kind != "lerobot" or request.settings.get("cameras") is not None:
        return request
    with about_policy(request.name):
        require("lerobot", "lerobot")
        checkpoint = Checkpoint.find(request.settings["path"], request.settings.get("revision"))
    if not (missing := checkpoint.missing_cameras(twin)):
        return request
    cameras = {name: name for name in checkpoint.image_sizes(twin)}
    for theirs in sorted(missing, key=lambda name: not _ON_THE_ARM.search(name)):
        is_on_the_arm = bool(_ON_THE_ARM.search(theirs))
        if free := [ours for ours in twin.cameras if ours not in cameras]:
            cameras[min(free, key=lambda ours: bool(_ON_THE_ARM.search(ours)) != is_on_the_arm)] = theirs
    spare = {"spare_cameras": True} if checkpoint.runs_without_a_camera else {}
    guessed = {"cameras": cameras, **spare}
    return replace(request, settings=request.settings | guessed, defaulted=request.defaulted - guessed.keys())


def _rig_in_words(settings: StudyConfig, source: str) -> str:
    rig, spec = settings.rig.settings, rig_spec(settings)
    if spec.has_truth:
        return (
            "This is a rehearsal on the twin, a simulated arm, so its results say nothing about a real one. "
            "For your arm, give LeRobot's --robot.* flags, with a new folder for the study."
        )
    arm, cameras = f"rig={settings.rig.name}", list(spec.cameras)
    if "arm" in rig and "ros" not in rig:
        arm = " ".join(filter(None, [rig["arm"].get("type"), rig["arm"].get("id")]))
        arm += f" on {port}" if (port := rig["arm"].get("port")) else ""
    return f"Using {source}: {arm}, with {counted(len(cameras), 'camera')} ({', '.join(cameras) or 'none'})."


def _check(
    root: Path,
    settings: StudyConfig,
    snapshot: Snapshot | None,
    requests: Sequence[PolicyRequest],
    tell: _Tell,
) -> None:
    """Run the doctor's checks. On resume, `run` checks the policies, since it can keep their names hidden."""
    tell(f"Checking the rig{'' if snapshot else ' and the policies'}. Nothing moves…")
    of_the_rig, of_policies = check_before_a_run(root, settings, snapshot, () if snapshot else requests)
    for finding in of_the_rig.findings:
        if finding.level == "warning":
            tell(str(finding))
    findings = [*of_the_rig.findings, *of_policies.findings]
    if problems := [str(finding) for finding in findings if finding.level == "problem"]:
        lines = "\n".join(problems)
        raise ProctorError(f"The checks found {counted(len(problems), 'problem')}. Nothing moved.\n{lines}")
    if warnings := sum(finding.level == "warning" for finding in of_policies.findings):
        tell(
            f"The doctor has {counted(warnings, 'warning')} about the policies, which could help an operator "
            f"to recognise them. Someone else can read that with `proctor doctor {root}`."
        )
