"""Navigation in a splat scene, as the engine sees it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from proctor.core.chat import Picture
from proctor.core.values import parse
from proctor.core.words import counted
from proctor.eval_protocols.agents import ORACLE, RANDOM, Brief, Demand, admit_agent, brief_of, without_a_rig
from proctor.eval_protocols.campus.nav.baselines import along
from proctor.eval_protocols.campus.nav.cases import Case, CaseMaker
from proctor.eval_protocols.campus.nav.directions import describe
from proctor.eval_protocols.campus.nav.measures import Referee
from proctor.eval_protocols.campus.nav.pictures import VIEWS, WITH_A_MAP, CasePictures
from proctor.eval_protocols.campus.nav.prompts import DEFAULT, check_placeholders, placeholders
from proctor.eval_protocols.campus.nav.reporting import report_spec
from proctor.eval_protocols.campus.nav.runner import NavRunner, planned_route
from proctor.eval_protocols.campus.nav.settings import (
    BIRDS_EYE,
    GENERAL,
    IMAGE,
    LANGUAGE,
    ROUTE_MAP,
    NavSettings,
)
from proctor.eval_protocols.campus.nav.walk import Walk
from proctor.eval_protocols.campus.scenery import INCIDENTAL
from proctor.eval_protocols.config import Component, StudyConfig
from proctor.eval_protocols.exhibits import Exhibit
from proctor.eval_protocols.operator import Judge
from proctor.eval_protocols.protocol import Plan, Traits
from proctor.sim.splat.walking.maps import BirdsEye
from proctor.sim.splat.walking.places import apart_m
from proctor.sim.splat.walking.site import Site
from proctor.study.measures import Map
from proctor.study.records import PolicyEntry, Trial
from proctor.study.report_spec import ReportSpec

_TASK = "navigation"
_GO = "Go to where the goal image was taken"
_INSTRUCTIONS = {
    GENERAL: f"{_GO}.",
    IMAGE: f"{_GO}.",
    BIRDS_EYE: f"{_GO}, which the map marks.",
    ROUTE_MAP: f"{_GO}, by the route on the map.",
}
_METRES_A_CALL = 2
_REPLY_CHARACTERS, _OUTCOME_CHARACTERS = 300, 200


class CampusNav:
    def __init__(self, config: StudyConfig) -> None:
        self._settings = settings = parse(NavSettings, config.protocol.settings, "protocol").pinned()
        pinned = settings.model_dump(include={"scene", "scene_fingerprint"})
        protocol = Component.model_validate(config.protocol.model_dump() | pinned)
        self.config = without_a_rig(config).model_copy(update={"protocol": protocol})
        self.traits = Traits(simulated=True, concurrency="threads", incidental=INCIDENTAL)

    def report_spec(self) -> ReportSpec:
        return report_spec(self._settings)

    def plan(self) -> Plan:
        settings = self._settings
        settings.refining.check()
        spec, viewer = self.report_spec(), settings.viewer()
        maker, seed = CaseMaker.fitted(viewer, settings.cases, settings.view_test), self.config.seed
        general = [maker.numbered(seed, number, matched=False) for number in range(settings.cases.count)]
        matched = [maker.numbered(seed, number, matched=True) for number in range(settings.cases.matched)]
        trials = [_trial(f"case-{number:04d}", GENERAL, case) for number, case in enumerate(general)]
        for number, case in enumerate(matched):
            trials += self._in_each_setting(f"matched-{number:04d}", case, viewer.site)
        chart = BirdsEye.of(viewer.site)
        picture, (west, east, south, north) = Picture.of(chart.image), chart.extent_m
        on_map = Map(id="scene", picture=picture.name, west_m=west, east_m=east, south_m=south, north_m=north)
        cases = [*general, *matched]
        notes = *self._fitting(maker), *self._out_of_reach(cases, viewer.site), *self._carried(cases)
        return Plan(trials, spec.model_copy(update={"maps": (on_map,)}), notes, maps=(picture,))

    def admit(self, name: str, kind: str, settings: Mapping[str, Any]) -> tuple[PolicyEntry, list[str]]:
        entry, notes = admit_agent(name, kind, settings, DEFAULT)
        if kind not in (ORACLE, RANDOM):
            check_placeholders(brief_of(entry), name)
        return entry, notes

    def open_runner(self, policies: Sequence[PolicyEntry], judge: Judge | None) -> NavRunner:
        return NavRunner(self._settings, policies, record=self.config.record)

    def files(self) -> list[Path]:
        return self._settings.files()

    def demand(self, trial: Trial, brief: Brief) -> Demand:
        settings = self._settings
        most_calls, optics = settings.limits.calls, settings.optics
        calls = min(most_calls, 2 + trial.setup["shortest_m"] / _METRES_A_CALL)
        earlier = min(brief.history, math.floor(calls / 2))
        maps = (trial.condition in WITH_A_MAP) * (1 + earlier * (settings.maps.agent == "current"))
        texts = [brief.prompt.get(part, "") for part in ("system", "actions", "step", trial.condition)]
        texts += [placeholders(settings, "")["actions"], trial.instruction]
        return Demand(
            calls=calls,
            most_calls=most_calls,
            characters=sum(map(len, texts)) + earlier * (_REPLY_CHARACTERS + _OUTCOME_CHARACTERS),
            pictures=((optics.width, optics.height),) * (1 + len(VIEWS) * (1 + earlier))
            + ((settings.maps.side_px,) * 2,) * maps,
            reply_characters=_REPLY_CHARACTERS,
        )

    def exhibits(self, trials: Sequence[Trial]) -> Iterator[Exhibit]:
        viewer = self._settings.viewer()
        for trial in trials:
            route = planned_route(viewer.site, trial)
            pictures = CasePictures(viewer, self._settings, trial.condition, route)
            bends = [[round(place.x_m, 3), round(place.y_m, 3)] for place in route]
            yield Exhibit(trial.setup | {"shortest_route": bends}, pictures.given | pictures.at(route[0]))

    def _in_each_setting(self, family: str, case: Case, site: Site) -> list[Trial]:
        alone = _trial(family, IMAGE, case)
        words = describe(site, site.area.route(case.start, case.goal), self._settings.language)
        aided = [_trial(family, LANGUAGE, case, words), *(_trial(family, aid, case) for aid in WITH_A_MAP)]
        return [alone, *(trial.model_copy(update={"paired_with": alone.id}) for trial in aided)]

    def _fitting(self, maker: CaseMaker) -> Iterator[str]:
        cases = self._settings.cases
        kinds = (cases.count, cases.route_m, False), (cases.matched, cases.matched_route_m, True)
        for count, asked_m, matched in kinds:
            if count and (fitted_m := maker.lengths_m(matched=matched)) != asked_m:
                yield (
                    f"To fit the scene, the {'matched' if matched else 'image-goal'} routes are "
                    f"{fitted_m[0]:g} to {fitted_m[1]:g} m long, and not {asked_m[0]:g} to {asked_m[1]:g} m."
                )

    def _out_of_reach(self, cases: Sequence[Case], site: Site) -> Iterator[str]:
        actions, limits = self._settings.actions, self._settings.limits
        allowed = min(limits.actions, limits.calls * actions.per_call)
        beyond = 0
        for case in cases:
            walk = Walk(site.area, case.start)
            walk.step(
                tuple(islice(along(site.area, site.area.route(case.start, case.goal), actions), allowed))
            )
            beyond += not Referee(site.area, case.goal, self._settings.judging).succeeds(walk)
        if beyond:
            yield (
                f"Within protocol.limits and protocol.actions, even the oracle cannot finish "
                f"{counted(beyond, 'case')}."
            )

    def _carried(self, cases: Sequence[Case]) -> Iterator[str]:
        refining = self._settings.refining
        near = sum(apart_m(case.start, case.goal) < refining.radius_m for case in cases)
        if near and refining.optimise_pose:
            yield (
                f"In {counted(near, 'case')} the start is within protocol.refining.radius_m of the goal, so "
                "pose optimisation may carry there an agent that stops at once."
            )


def _trial(family: str, condition: str, case: Case, instruction: str = "") -> Trial:
    return Trial(
        id=family if condition == GENERAL else f"{family}-{condition}",
        task=_TASK,
        condition=condition,
        family=family,
        instruction=instruction or _INSTRUCTIONS[condition],
        tags={"shortest_m": f"{case.shortest_m:.1f}"},
        setup=case.model_dump(mode="json"),
    )
