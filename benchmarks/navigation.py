"""Navigation: the wait for a study's first step, a whole step against its views, and routes against a grid.

With no argument it uses the campus. Given the folders of prepared scenes, it times steps and routes in those.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from huggingface_hub.constants import HF_HOME
from scipy import sparse

from benchmarks.splat.first_step import MARK
from proctor.agents.loop import Transcript, run_episode
from proctor.core.chat import Prompt, Reply
from proctor.engine.overrides import resolve
from proctor.eval_protocols.campus.nav.baselines import oracle_actions
from proctor.eval_protocols.campus.nav.cases import NavCase
from proctor.eval_protocols.campus.nav.env import CampusEnv, EpisodeLimits
from proctor.eval_protocols.campus.nav.model_agent import NavEpisode, NavModelAgent
from proctor.eval_protocols.campus.nav.pictures import CasePictures, facings
from proctor.eval_protocols.campus.nav.prompts import DEFAULT_PROMPTS
from proctor.eval_protocols.campus.nav.protocol import CampusNav
from proctor.eval_protocols.campus.nav.runner import planned_route
from proctor.eval_protocols.campus.nav.settings import NavSettings
from proctor.sim.splat.scene.ground import Ground
from proctor.sim.splat.similarity import DEFAULT_MODEL, check_model
from proctor.sim.splat.walking.actions import Action
from proctor.sim.splat.walking.area import WalkableArea
from proctor.sim.splat.walking.viewing import Viewer
from proctor.study.records import Trial

EPISODES, ROUTES = 10, 40


class InstantModel:
    """Gives the oracle's actions as text, one in each reply."""

    def __init__(self, script: Iterator[Action]) -> None:
        self._script = script

    def ask(self, prompt: Prompt) -> Reply:
        return Reply(text=f'{{"reasoning": "On the way.", "actions": ["{next(self._script)}"]}}')

    def close(self) -> None: ...


def timed_ms[Result](work: Callable[[], Result]) -> tuple[Result, np.ndarray]:
    """Elapsed time and CPU time."""
    start = np.array([time.perf_counter(), time.process_time()])
    result = work()
    return result, 1e3 * (np.array([time.perf_counter(), time.process_time()]) - start)


def episode(viewer: Viewer, settings: NavSettings, trial: Trial, trace: Path) -> Transcript:
    """Moving, drawing, JPEG, the prompt, parsing, and the trace written and synced."""
    route, transcript = planned_route(viewer.site, trial), Transcript(keep_pictures=True)
    pictures = CasePictures(viewer, settings, trial.condition, route)
    env, episode_limits = (
        CampusEnv(viewer.site.area, route[0], pictures.at),
        EpisodeLimits(settings.actions, settings.limits),
    )
    model = InstantModel(oracle_actions(viewer.site.area, route, settings.actions))
    run_episode(
        env,
        NavModelAgent(
            model, DEFAULT_PROMPTS, NavEpisode(settings, trial, pictures.given, env, episode_limits)
        ),
        episode_limits,
        transcript,
    )
    transcript.save(trace, {}, pictures.given)
    return transcript


def steps(viewer: Viewer, settings: NavSettings, trials: list[Trial]) -> None:
    whole_ms, views_ms, count = np.zeros(2), np.zeros(2), 0
    with tempfile.TemporaryDirectory() as folder:
        for trial in trials:
            transcript, spent_ms = timed_ms(
                lambda trial=trial: episode(viewer, settings, trial, Path(folder, "trace.h5"))
            )
            whole_ms, count = whole_ms + spent_ms, count + len(transcript.steps)
            for step in transcript.steps:
                places = facings(step.place, settings.side_views_deg)
                views_ms += timed_ms(lambda places=places: viewer.views(places))[1]
    (whole, whole_cpu), (views, views_cpu) = whole_ms / count, views_ms / count
    print(f"A whole step, mean of {count}: {whole:.1f} ms (target 50), {whole_cpu:.1f} ms of CPU")
    print(f"  Its three 320x240 views alone: {views:.1f} ms, {views_cpu:.1f} ms of CPU")
    print(f"  {whole / views:.2f} times as long, {whole_cpu / views_cpu:.2f} by CPU time")


def eight_neighbours(ground: Ground) -> sparse.csr_array:
    free, numbers = ground.walkable, np.arange(ground.walkable.size).reshape(ground.walkable.shape)
    edges = []
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        both = free & np.roll(free, shift, (0, 1))
        length_m = np.full(both.sum(), np.hypot(*shift) * ground.grid.cell_m)
        edges.append((length_m, numbers[both], np.roll(numbers, shift, (0, 1))[both]))
    lengths_m, starts, ends = map(np.concatenate, zip(*edges, strict=True))
    return sparse.csr_array((lengths_m, (starts, ends)), (free.size, free.size))


def routes(ground: Ground, cases: list[NavCase]) -> None:
    area, graph = WalkableArea(ground.grid, ground.walkable), eight_neighbours(ground)

    def on_grid_m(case: NavCase) -> float:
        points = [(place.x_m, place.y_m) for place in (case.start, case.goal)]
        start, goal = np.ravel_multi_index(ground.grid.cells(points), ground.grid.shape)
        return sparse.csgraph.dijkstra(graph, False, start, limit=1.2 * case.shortest_m)[goal]

    ours_m, ours_ms = timed_ms(lambda: [area.distance_m(case.start, case.goal) for case in cases])
    grid_m, grid_ms = timed_ms(lambda: [on_grid_m(case) for case in cases])
    longer = np.divide(grid_m, ours_m) - 1
    print(f"A shortest route: {ours_ms[1] / len(cases):.2f} ms of CPU")
    print(f"  SciPy's Dijkstra over eight neighbours takes {grid_ms[1] / ours_ms[1]:.0f} times as long")
    print(f"  Its routes are {longer.mean():.1%} longer on average, and up to {longer.max():.1%}")


def first_step(title: str, protocol: str, folder: Path, **variables: str) -> None:
    """Times a new study with its default settings, from the start of the process."""
    study = tempfile.mkdtemp(dir=folder)
    command = ["run", f"{study}/study", f"protocol={protocol}", "--policy", "oracle", "--limit", "1"]
    start_s = time.time()
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.splat.first_step", *command], env=os.environ | variables, text=True
    )
    step_s, cpu_s = map(float, output.partition(MARK)[2].split()[:2])
    print(
        f"{protocol}, {title}: the first step at {step_s - start_s:.1f} s ({cpu_s:.1f} s of CPU), "
        f"and the first attempt saved at {time.time() - start_s:.1f} s"
    )


def waits() -> None:
    check_model(DEFAULT_MODEL)
    with tempfile.TemporaryDirectory() as folder:
        caches = {"XDG_CACHE_HOME": folder, "NUMBA_CACHE_DIR": f"{folder}/numba", "HF_HOME": HF_HOME}
        first_step("with nothing compiled or cached", "campus_nav", Path(folder), **caches)
        for protocol in ("campus_nav", "campus_qa"):
            first_step("later (target 10 s)", protocol, Path(folder), **caches)
        doctor = [sys.executable, "-m", "proctor", "doctor", "protocol=campus_nav"]
        _, spent_ms = timed_ms(lambda: subprocess.check_output(doctor, cwd=folder))
        print(f"proctor doctor protocol=campus_nav: {spent_ms[0] / 1e3:.1f} s")


def walks(scene: str) -> None:
    sizes = {"protocol.scene": scene, "protocol.cases.count": ROUTES, "protocol.cases.matched": 0}
    config = resolve(["protocol=campus_nav", "protocol.refining.similarity_model=null", sizes])
    settings, trials = NavSettings(**config.protocol.settings), list(CampusNav(config).plan().trials)
    viewer = settings.viewer()
    print(f"{scene}, {len(viewer.site.scene.gaussians):,} Gaussians")
    steps(viewer, settings, trials[:EPISODES])
    routes(viewer.site.scene.ground, [NavCase(**trial.setup) for trial in trials])


def main(scenes: list[str]) -> None:
    if not scenes:
        waits()
    for scene in scenes or ["campus"]:
        walks(scene)


if __name__ == "__main__":
    main(sys.argv[1:])
