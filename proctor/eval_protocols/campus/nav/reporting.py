"""The report of a navigation study, less whatever its settings leave unmeasured."""

from pathlib import Path
from typing import Any

from proctor.core.values import parse
from proctor.eval_protocols.campus.nav.settings import GENERAL, IMAGE, NavSettings
from proctor.study.report_spec import ReportSpec

_OF_SIMILARITY = {"sim", "sim_refined"}
_OF_POSE = {"success_refined", "sr_5_refined", "dtg_refined_m", "sim_refined"}
_NO_SIM = "Sim. was not measured: protocol.refining.similarity_model is null."


def report_spec(settings: NavSettings) -> ReportSpec:
    refining = settings.refining
    spec = parse(ReportSpec, settings.report | {"vocabulary": settings.vocabulary}, "protocol.report")
    absent = (set() if refining.similarity_model else _OF_SIMILARITY) | (
        set() if refining.optimise_pose else _OF_POSE
    )
    sections = [_without(section.model_dump(), absent) for section in spec.sections]
    if not settings.cases.count:
        sections = [_of_matched_cases(section) for section in sections]
    fields = spec.model_dump() | {
        "metrics": [metric for metric in spec.metrics if metric.id not in absent],
        "sections": [s for s in sections if s.get("metrics") != [] and s.get("changes") != []],
        "methods": _methods(settings) | refining.methods | spec.methods,
        "caveats": [*spec.caveats, *([] if refining.similarity_model else [_NO_SIM])],
    }
    if not settings.cases.count and spec.primary:
        fields |= {"primary": spec.primary.model_copy(update={"condition": IMAGE}), "headline": [IMAGE]}
    return parse(ReportSpec, fields, "protocol.report")


def _of_matched_cases(section: dict[str, Any]) -> dict[str, Any]:
    """With no other cases, those with the goal image alone stand in for them."""
    if section.get("condition") == GENERAL:
        return section | {"condition": IMAGE}
    if tuple(section.get("conditions", ())) == (GENERAL,):
        return section | {"conditions": [IMAGE]}
    return section


def _without(section: dict[str, Any], absent: set[str]) -> dict[str, Any]:
    if "metrics" in section:
        return section | {"metrics": [metric for metric in section["metrics"] if metric not in absent]}
    if "changes" in section:
        return section | {
            "changes": [c for c in section["changes"] if not {c["first"], c["second"]} & absent]
        }
    return section


def _methods(settings: NavSettings) -> dict[str, str]:
    optics, actions, limits, scene = settings.optics, settings.actions, settings.limits, Path(settings.scene)
    amounts = f"up to {actions.longest_step_m:g} m or {actions.widest_turn_deg:g}°"
    if actions.amounts == "fixed":
        amounts = f"{actions.step_m:g} m or {actions.turn_deg:g}°"
    within_deg = settings.judging.heading_within_deg
    return {
        "Scene": f"{scene.name} ({settings.scene_fingerprint[:19]})"
        if scene.is_absolute()
        else f"The embedded synthetic campus ({settings.scene})",
        "Views": f"{optics.width}x{optics.height}, {optics.fov_deg:g}° wide, from {optics.eye_height_m:g} m; "
        f"side views at {settings.side_views_deg:g}°",
        "Actions": f"{', '.join(actions.names)}; {amounts} each, and {actions.per_call} in a call",
        "Collisions": "The body slides along" if settings.slide else "The step ends",
        "Limits": f"{limits.calls} calls and {limits.actions} actions",
        "Heading at the stop": f"Within {within_deg:g}° of the goal's" if within_deg < 180 else "Any",
        "Distance to the goal": "By the shortest walk"
        if settings.judging.distance == "walking"
        else "In a straight line",
    }
