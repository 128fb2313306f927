"""The `campus_nav` protocol: its plan, its token estimate and its report."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from proctor.agents.admission import (
    ORACLE,
    RANDOM,
    RequestSize,
    TokenEstimate,
    admit_agent,
    prompt_config_of,
    without_a_rig,
)
from proctor.agents.prompts import PromptConfig
from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.utils.words import counted
from proctor.core.values import parse
from proctor.engine.config import Component, StudyConfig
from proctor.engine.protocol import ExportedTrial, Plan, Traits
from proctor.eval_protocols.campus.nav.answers import NavAnswerScorer
from proctor.eval_protocols.campus.nav.baselines import oracle_actions
from proctor.eval_protocols.campus.nav.cases import CaseMaker, NavCase
from proctor.eval_protocols.campus.nav.env import CampusEnv
from proctor.eval_protocols.campus.nav.metrics import NavMetrics
from proctor.eval_protocols.campus.nav.pictures import VIEWS, WITH_A_MAP, CasePictures
from proctor.eval_protocols.campus.nav.prompts import DEFAULT_PROMPTS, check_placeholders, placeholders
from proctor.eval_protocols.campus.nav.runner import NavRunner, planned_route
from proctor.eval_protocols.campus.nav.settings import (
    GENERAL,
    NavSettings,
)
from proctor.eval_protocols.campus.nav.trials import (
    CONDITIONS,
    read_case_file,
    sampled_trials,
    summary_of,
    trials_from,
)
from proctor.eval_protocols.campus.scene_settings import INCIDENTAL, SceneViewers, in_scene
from proctor.scoring.importing.answers import AnswerScorer
from proctor.sim.splat.walking.geometry import apart_m
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.site import Site
from proctor.study.measures import Map
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec

_SIMILARITY_METRICS = {"sim", "sim_refined"}
_REFINED_METRICS = {"success_refined", "sr_5_refined", "dtg_refined_m", "sim_refined"}
_NO_SIM = "Sim. was not measured: protocol.refining.similarity_model is null."
_OF_SAMPLED_CASES = (
    "Its scenes and cases are unpublished, so the cases, actions, limits and formulas here are Proctor's own."
)
_OF_A_FILE = "The cases come from a file. The actions, limits and formulas are Proctor's own."

_MATCHED_SETTINGS = 4
_METRES_A_CALL = 2
_REPLY_CHARACTERS, _OUTCOME_CHARACTERS = 300, 200


def report_spec(settings: NavSettings) -> ReportSpec:
    refining, lead = settings.refining, _conditions(settings)[0]
    spec = parse(ReportSpec, settings.report | {"vocabulary": settings.vocabulary}, "protocol.report")
    absent = (set() if refining.similarity_model else _SIMILARITY_METRICS) | (
        set() if refining.optimise_pose else _REFINED_METRICS
    )
    sections = [_led_by(lead, _without_metrics(section.model_dump(), absent)) for section in spec.sections]
    fields = spec.model_dump() | {
        "metrics": [metric for metric in spec.metrics if metric.id not in absent],
        "sections": [s for s in sections if [] not in map(s.get, ("metrics", "changes", "columns"))],
        "methods": _methods(settings) | refining.methods | spec.methods,
        "caveats": [
            *spec.caveats,
            _OF_A_FILE if settings.file else _OF_SAMPLED_CASES,
            *([] if refining.similarity_model else [_NO_SIM]),
        ],
    }
    if lead != GENERAL and spec.primary:
        fields |= {"primary": spec.primary.model_copy(update={"condition": lead}), "headline": [lead]}
    return parse(ReportSpec, fields, "protocol.report")


def _conditions(settings: NavSettings) -> Sequence[str]:
    """The conditions that the study has trials in. The report leads with the first."""
    if settings.file_summary and settings.file_summary.conditions:
        return settings.file_summary.conditions
    return [c for c in CONDITIONS if (settings.cases.count if c == GENERAL else settings.cases.matched)]


def _led_by(condition: str, section: dict[str, Any]) -> dict[str, Any]:
    """Points a section about the general cases at this condition, since a study may have none of those."""
    if section.get("condition") == GENERAL:
        return section | {"condition": condition}
    if tuple(section.get("conditions", ())) == (GENERAL,):
        return section | {"conditions": [condition]}
    return section


def _without_metrics(section: dict[str, Any], absent: set[str]) -> dict[str, Any]:
    if "metrics" in section:
        return section | {"metrics": [metric for metric in section["metrics"] if metric not in absent]}
    if "columns" in section:
        return section | {"columns": [c for c in section["columns"] if c["metric"] not in absent]}
    if "changes" in section:
        return section | {
            "changes": [c for c in section["changes"] if not {c["first"], c["second"]} & absent]
        }
    return section


def _methods(settings: NavSettings) -> dict[str, str]:
    optics, actions, limits = settings.optics, settings.actions, settings.limits
    amounts = f"up to {actions.longest_step_m:g} m or {actions.widest_turn_deg:g}°"
    if actions.amounts == "fixed":
        amounts = f"{actions.step_m:g} m or {actions.turn_deg:g}°"
    within_deg = settings.judging.heading_within_deg
    return {
        "Scene": "; ".join(
            f"{Path(scene.location).name} ({scene.fingerprint[:19]})"
            if Path(scene.location).is_absolute()
            else f"The embedded synthetic campus ({scene.location})"
            for scene in settings.scenes
        ),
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


class CampusNav:
    """The protocol for image-goal navigation in a splat scene."""

    def __init__(self, config: StudyConfig) -> None:
        settings = parse(NavSettings, config.protocol.settings, "protocol").pinned()
        if not settings.scenes:
            raise ProctorError(
                "protocol.scene is null, and navigation needs a scene. Give one, such as campus."
            )
        self._file = read_case_file(settings.file) if settings.file and not settings.file_summary else None
        if self._file:
            settings = settings.model_copy(update={"file_summary": summary_of(self._file)})
        self._settings = settings
        pinned = settings.model_dump(mode="json", include={"scene", "scene_fingerprint", "file_summary"})
        protocol = Component.model_validate(config.protocol.model_dump() | pinned)
        self.config = without_a_rig(config).model_copy(update={"protocol": protocol})
        self.traits = Traits(simulated=True, concurrency="threads", incidental=INCIDENTAL, judges_itself=True)

    def report_spec(self) -> ReportSpec:
        return report_spec(self._settings)

    def plan(self) -> Plan:
        settings = self._settings
        settings.refining.check()
        spec, viewers = self.report_spec(), settings.viewers()
        if settings.file:
            file = self._file or read_case_file(settings.file)
            trials, notes = trials_from(file, settings, viewers)
            notes.insert(0, f"Every case comes from {settings.file}, and none is sampled.")
            spec = spec.model_copy(update={"methods": file.methods | spec.methods})
        else:
            trials, notes = self._sampled(viewers)
        walks = {(viewers.of(trial).site, NavCase.model_validate(trial.setup)): None for trial in trials}
        notes += [*self._unreachable_case_notes(walks), *self._near_start_notes([case for _, case in walks])]
        has_several = len(viewers.by_name) > 1
        maps = dict(_map_of(name if has_several else "scene", v.site) for name, v in viewers.by_name.items())
        return Plan(trials, spec.model_copy(update={"maps": tuple(maps)}), tuple(notes), tuple(maps.values()))

    def trial_count(self) -> int:
        settings = self._settings
        settings.refining.check()
        settings.check()
        self.report_spec()
        if settings.file:
            return len(self.plan().trials)  # Nothing is sampled, and the file's poses are checked.
        return len(settings.scenes) * (settings.cases.count + _MATCHED_SETTINGS * settings.cases.matched)

    def _sampled(self, viewers: SceneViewers) -> tuple[list[Trial], list[str]]:
        """Each scene's trials, which are those that a study of it alone would have, and notes on them."""
        settings, has_several = self._settings, len(viewers.by_name) > 1
        planned, notes = [], list[str]()
        for name, viewer in viewers.by_name.items():
            maker = CaseMaker.fitted(viewer, settings.cases, settings.view_test)
            trials = sampled_trials(maker, settings, self.config.seed)
            planned += [in_scene(trial, name) for trial in trials] if has_several else trials
            notes += self._shortened_route_notes(maker, name if has_several else "the scene")
        return planned, notes

    def notes_on_its_file(self) -> list[str]:
        return self._settings.notes_on_its_file()

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        entry, notes = admit_agent(name, kind, settings, DEFAULT_PROMPTS, own_agents=True)
        if kind not in (ORACLE, RANDOM):
            check_placeholders(prompt_config_of(entry), name)
        return entry, notes

    def open_runner(self, policies: Sequence[PolicyEntry], operator: object) -> NavRunner:
        return NavRunner(self._settings, policies, record=self.config.record, operator=operator)

    def answer_scorer(self) -> AbstractContextManager[AnswerScorer]:
        return nullcontext(NavAnswerScorer(self._settings))

    def files(self) -> list[Path]:
        return self._settings.files()

    def demand(self, trial: Trial, brief: PromptConfig) -> TokenEstimate:
        most_calls = self._settings.limits.calls
        calls = min(most_calls, 2 + trial.setup["shortest_m"] / _METRES_A_CALL)
        size = self._request_size(brief, trial.condition, len(trial.instruction), math.floor(calls / 2))
        return TokenEstimate(calls, most_calls, size.characters, size.pictures, _REPLY_CHARACTERS)

    def largest_request(self, prompt_config: PromptConfig) -> RequestSize:
        """The last call of an episode that runs to its limit."""
        settings = self._settings
        condition, summary = _conditions(settings)[-1], settings.file_summary
        earlier = min(settings.limits.calls, settings.limits.actions) - 1
        return self._request_size(prompt_config, condition, summary.characters if summary else 0, earlier)

    def _request_size(
        self, prompt_config: PromptConfig, condition: str, instruction_characters: int, earlier_calls: int
    ) -> RequestSize:
        settings, optics = self._settings, self._settings.optics
        whole = min(prompt_config.history, earlier_calls)
        kept = earlier_calls if settings.route_text and whole else whole
        maps = (condition in WITH_A_MAP) * (1 + whole * (settings.maps.agent == "current"))
        texts = [prompt_config.prompt.get(part, "") for part in ("system", "actions", "step", condition)]
        opening = sum(map(len, [*texts, placeholders(settings, "")["actions"]])) + instruction_characters
        return RequestSize(
            opening + kept * (_REPLY_CHARACTERS + _OUTCOME_CHARACTERS),
            ((optics.width, optics.height),) * (1 + len(VIEWS) * (1 + whole))
            + ((settings.maps.side_px,) * 2,) * maps,
        )

    def exhibits(self, trials: Sequence[Trial]) -> Iterator[ExportedTrial]:
        viewers = self._settings.viewers()
        for trial in trials:
            viewer, scene = viewers.of(trial), self._settings.exported_scene(viewers.name_of(trial))
            route = planned_route(viewer.site, trial)
            pictures = CasePictures(viewer, self._settings, trial.condition, route)
            bends = [[round(place.x_m, 3), round(place.y_m, 3)] for place in route]
            yield ExportedTrial(
                trial.setup | {"shortest_route": bends} | scene, pictures.given | pictures.at(route[0])
            )

    def _shortened_route_notes(self, maker: CaseMaker, scene: str) -> Iterator[str]:
        cases = self._settings.cases
        kinds = (cases.count, cases.route_m, False), (cases.matched, cases.matched_route_m, True)
        for count, asked_m, matched in kinds:
            if count and (fitted_m := maker.lengths_m(matched=matched)) != asked_m:
                yield (
                    f"To fit {scene}, the {'matched' if matched else 'image-goal'} routes are "
                    f"{fitted_m[0]:g} to {fitted_m[1]:g} m long, and not {asked_m[0]:g} to {asked_m[1]:g} m."
                )

    def _unreachable_case_notes(self, walks: Iterable[tuple[Site, NavCase]]) -> Iterator[str]:
        actions, limits = self._settings.actions, self._settings.limits
        allowed = min(limits.actions, limits.calls * actions.per_call)
        beyond = 0
        for site, case in walks:
            route = site.area.route(case.start, case.goal)
            script = tuple(islice(oracle_actions(site.area, route, actions), allowed))
            if actions.amounts == "chosen" and script[-1].name == "stop":
                continue  # It follows the route exactly.
            env = CampusEnv(site.area, case.start)
            env.step(script)
            beyond += not NavMetrics(site.area, case.goal, self._settings.judging).succeeds(env)
        if beyond:
            yield (
                f"Within protocol.limits and protocol.actions, even the oracle cannot finish "
                f"{counted(beyond, 'case')}."
            )

    def _near_start_notes(self, cases: Sequence[NavCase]) -> Iterator[str]:
        refining = self._settings.refining
        near = sum(apart_m(case.start, case.goal) < refining.radius_m for case in cases)
        if near and refining.optimise_pose:
            yield (
                f"In {counted(near, 'case')} the start is within protocol.refining.radius_m of the goal, so "
                "pose optimisation may carry there an agent that stops at once."
            )


def _map_of(name: str, site: Site) -> tuple[Map, Picture]:
    birds_eye = BirdsEye.of(site)
    picture, (west, east, south, north) = Picture.of(birds_eye.image), birds_eye.extent_m
    return Map(id=name, picture=picture.name, west_m=west, east_m=east, south_m=south, north_m=north), picture
