"""Runs and scores navigation attempts."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from proctor.agents.admission import ORACLE, Agents, voided
from proctor.agents.human import model_for
from proctor.agents.loop import AGENT_RULES_VERSION, Agent, Transcript, run_episode
from proctor.agents.user_agents import AgentEpisode
from proctor.core.errors import FaultError, ProctorError
from proctor.core.navigation import Pose2D
from proctor.engine.protocol import Job, Outcome
from proctor.eval_protocols.campus.nav.baselines import ScriptedAgent, oracle_actions, random_actions
from proctor.eval_protocols.campus.nav.cases import NavCase
from proctor.eval_protocols.campus.nav.env import CampusEnv, EpisodeLimits, Move
from proctor.eval_protocols.campus.nav.keys import walking_form
from proctor.eval_protocols.campus.nav.metrics import NavMetrics, failure_mode
from proctor.eval_protocols.campus.nav.model_agent import NavEpisode, NavModelAgent, NavUserAgent
from proctor.eval_protocols.campus.nav.pictures import CasePictures
from proctor.eval_protocols.campus.nav.settings import NEAR_M, WIDE_M, NavSettings
from proctor.eval_protocols.campus.refinement import Refiner
from proctor.sim.splat.walking.geometry import length_m
from proctor.sim.splat.walking.site import Site
from proctor.sim.splat.walking.viewing import Viewer
from proctor.study.records import PolicyEntry, Trial, Verdict

_SAME_LENGTH_M = 0.01


class NavRunner:
    """The runner of `campus_nav`. Threads may share it."""

    def __init__(
        self, settings: NavSettings, policies: Sequence[PolicyEntry], *, record: bool, operator: object = None
    ) -> None:
        self._settings, self._record = settings, record
        settings.check()
        # Models come before the slow parts, so that a missing key is reported at once.
        self._agents = Agents(policies, operator)
        try:
            self._viewers, self._refiner = settings.viewers(), Refiner(settings.refining)
        except BaseException:
            self.close()
            raise

    def attempt(self, job: Job) -> Outcome:
        viewer = self._viewers.of(job.trial)
        settings, site = self._settings, viewer.site
        route = planned_route(site, job.trial)
        pictures = CasePictures(viewer, settings, job.trial.condition, route)
        is_seen = self._record or self._agents.sees(job.policy)
        given = pictures.given if is_seen else {}
        env = CampusEnv(
            site.area, route[0], pictures.at if is_seen else lambda place: {}, slides=settings.slide
        )
        episode = NavEpisode(
            settings, job.trial, given, env, EpisodeLimits(settings.actions, settings.limits)
        )
        transcript = Transcript(keep_pictures=self._record)
        save = partial(
            transcript.save,
            job.trace_path,
            given=given,
            rules_version=AGENT_RULES_VERSION,
            radii_m=(NEAR_M, WIDE_M),
            goal=route[-1],
            shortest=route,
        )
        try:
            agent = self._agent(job, site, route, episode, transcript)
            run_episode(env, agent, episode.episode_limits, transcript)
        except FaultError as fault:
            return voided(fault, save({}))
        nav_metrics = NavMetrics(site.area, route[-1], settings.judging)
        metrics = nav_metrics.measure(env)
        mode, success = failure_mode(env, metrics), bool(metrics.pop("success"))
        refined, after = self._refine(viewer, env, pictures, nav_metrics)
        return Outcome(
            recording=save(metrics | after, refined=refined),
            verdict=Verdict(success=success, author="geometry", author_kind="simulator", failure_mode=mode),
        )

    def close(self) -> None:
        self._agents.close()

    def _agent(
        self, job: Job, site: Site, route: tuple[Pose2D, ...], episode: NavEpisode, transcript: Transcript
    ) -> Agent[Move]:
        agents, actions = self._agents, self._settings.actions
        if job.policy in agents.models:
            prompt_config = agents.briefs[job.policy]
            model = model_for(job, agents.models[job.policy], partial(walking_form, episode, prompt_config))
            return NavModelAgent(model, prompt_config, episode)
        if factory := agents.factories.get(job.policy):
            prompt_config = agents.briefs[job.policy]
            own = AgentEpisode(factory, job, transcript, episode.instructions(prompt_config), episode.given)
            return NavUserAgent(own, prompt_config, episode)
        if agents.kinds[job.policy] == ORACLE:
            return ScriptedAgent(oracle_actions(site.area, route, actions), actions)
        return ScriptedAgent(random_actions(np.random.default_rng(job.seed), actions), actions)

    def _refine(
        self, viewer: Viewer, env: CampusEnv, pictures: CasePictures, nav_metrics: NavMetrics
    ) -> tuple[Pose2D | None, dict[str, float]]:
        refining = self._settings.refining
        if not (refining.similarity_model or refining.optimise_pose):
            return None, {}
        refined = self._refiner.refine(viewer, env.place, pictures.goal, stopped=env.stopped)
        judged = nav_metrics.measure_refined(env, refined.place) if refined.place else {}
        return refined.place, refined.metrics | judged


def planned_route(site: Site, trial: Trial) -> tuple[Pose2D, ...]:
    """The trial's shortest route.

    Each process computes the embedded campus's ground again, so the route is checked against the plan.
    """
    case = NavCase.model_validate(trial.setup)
    if site.area.holds(case.start) and site.area.holds(case.goal):
        route = site.area.route(case.start, case.goal)
        if abs(length_m(route) - case.shortest_m) < _SAME_LENGTH_M:
            return route
    raise ProctorError(
        f"The scene's walkable area has changed since {trial.id} was planned. "
        "Go back to the release of Proctor that study.yaml names, or start a new study."
    )
