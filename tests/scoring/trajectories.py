"""A small study of navigation, made up from a seed and stored as the real loop stores it."""

import math

import numpy as np
import yaml
from PIL import Image, ImageDraw

from proctor.agents.loop import Decision, Transcript
from proctor.core.chat import Exchange, Picture, Prompt, Reply, Turn
from proctor.core.navigation import NavObservation, Pose2D
from proctor.core.seeds import stream
from proctor.study.folder import Study
from proctor.study.manifest import Manifest
from proctor.study.records import PolicyEntry, Trial, Void
from proctor.study.report_spec import ReportSpec
from proctor.study.trajectory import trace_path
from tests.scoring.studies import verdict

MARKUP = "</script><img src=x onerror=alert(1)> & {{ 7 * 7 }} 机"
TASKS = ("near", "middling", "far")
SPEC = yaml.safe_load("""
title: Walks
attempts: journeys
caveats: [Not comparable with anyone's figures., The world is made up.]
methods: {Scene: A field}
vocabulary:
  tasks: [{id: near, title: Near}, {id: middling, title: Middling}, {id: far, title: Far}]
  conditions: [{id: image, title: Image goal}, {id: words, title: With words}]
  failure_modes: []
metrics:
  - {id: spl, title: SPL, kind: bounded, unit: "%", meaning: Success weighted by path length.}
  - {id: dtg_m, title: DTG, kind: unbounded, unit: m, better: lower}
  - {id: refined_dtg_m, title: Refined DTG, kind: unbounded, unit: m, better: lower}
  - {id: official, title: Official, kind: bounded, unit: "%", of: spl, unfinished_as_zero: true}
comparisons: [{id: words_vs_image, title: Words minus image, first: words, second: image}]
primary: {condition: image, metric: dtg_m, comparisons: [words_vs_image]}
headline_metrics: [success, spl, dtg_m, official]
sections:
  - {kind: metrics, id: walks, title: Walks, metrics: [spl, refined_dtg_m], conditions: [image], by_tag: side}
  - {kind: paired, id: settings, title: Settings, comparisons: [words_vs_image], metrics: [success, spl]}
  - {kind: policies, id: rivals, title: Rivals, condition: image, metrics: [spl]}
  - kind: changes
    id: refining
    title: Refining
    conditions: [image]
    changes: [{id: refined, title: After minus before, first: refined_dtg_m, second: dtg_m}]
  - {kind: tasks, id: tasks, title: Tasks, condition: image, chance: {near: 0.5, middling: 0.25, far: 0.15}}
  - kind: flags
    id: flags
    title: Flags
    flags:
      - {id: windy, title: Windy, meaning: The wind blew.}
      - {id: unparseable, title: Garbled, meaning: A reply made no sense.}
      - {id: rain, title: Rain, meaning: It rained.}
  - {kind: routes, id: routes, title: Routes, condition: image}
""")


def swatch(*colour):
    return Picture.of(Image.new("RGB", (64, 48), colour))


def field():
    """100 m square and green, with a red north-west quarter."""
    image = Image.new("RGB", (200, 200), (0, 200, 0))
    ImageDraw.Draw(image).rectangle((0, 0, 99, 99), (200, 0, 0))
    return Picture.of(image, "png")


def walk(path, trial, error_m, keep_pictures):
    """Three steps towards the goal, ending about `error_m` from it. Returns the recording and the verdict."""
    start, luck = stream(trial.family).uniform(-30, 20, 2), stream(trial.id, str(error_m))
    goal = start + np.array((12, 9))
    end = goal + luck.normal(0, error_m, 2)
    corners = [start, start + np.array((6, -1)), (start + end) / 2 + luck.normal(0, 1, 2), end]
    places = [Pose2D(x_m=x, y_m=y, heading_deg=90) for x, y in corners]
    observations = [
        NavObservation(place, {"front": swatch(80 * step, 90, 160)}) for step, place in enumerate(places)
    ]
    log, garbles = Transcript(keep_pictures=keep_pictures), error_m > 2
    for step in range(3):
        prompt = Prompt(
            "Walk.", (Turn("user", (f"Prompt {step} {MARKUP}", observations[step].pictures["front"])),)
        )
        reply = Reply(text=f"Reply {step} {MARKUP}", input_tokens=100, output_tokens=10, cost=0.01)
        problem, ending = "no JSON" if garbles and step == 1 else "", "stopped" if step == 2 else ""
        decision = Decision(None, (f"move {step}",), Exchange(prompt, reply), problem, ending)
        log.add(observations[step], decision, observations[step + 1])
    left_m, walked_m = math.dist(end, goal), sum(map(math.dist, corners, corners[1:]))
    metrics = {"dtg_m": left_m, "spl": (left_m < 2.5) * 15 / max(15, walked_m)}
    target, refined = (Pose2D(x_m=x, y_m=y) for x, y in (goal, (end + goal) / 2))
    about = {"goal": target, "radii_m": (2.5, 5), "shortest": (places[0], target), "facts": {"said": MARKUP}}
    if left_m < 5:
        metrics["refined_dtg_m"], about["refined"] = left_m / 2, refined
    recording = log.save(path, metrics, {"goal": swatch(0, 0, 0)}, **about)
    return recording, verdict(left_m < 2.5, flags=("windy",) if trial.id == "case-1-image" else ())


def make_walks(root, cases, errors_m, *, spec=SPEC, voids=None, unrun=(), keep_pictures=True):
    """`voids` says how often a policy's trial faults first, and `unrun` lists what is never tried."""
    trials = [
        Trial(
            id=f"case-{case}-{condition}",
            task=TASKS[case % 4 % 3],
            condition=condition,
            family=f"case-{case}",
            paired_with=f"case-{case}-image" if condition == "words" else "",
            tags={"side": "odd" if case % 2 else "even"},
        )
        for case in range(cases)
        for condition in ("image", "words")
    ]
    picture, edges = field(), {"west_m": -50, "east_m": 50, "south_m": -50, "north_m": 50}
    report = ReportSpec(**{"maps": [{"id": "field", "picture": picture.name, **edges}]} | spec)
    about = {"provider": "openai", "model": "a-model", "prompt": "Proctor's own"}
    policies = [PolicyEntry(name=name, kind="openai", provenance=about) for name in errors_m]
    manifest = Manifest(origin="planned", simulated=True, max_retries=1, report=report)
    study = Study.create(root, manifest, trials, policies, [picture])
    with study.writing() as store, store.transaction():
        for trial, name in ((t, name) for t in trials for name in errors_m if (name, t.id) not in unrun):
            faults = (voids or {}).get((name, trial.id), 0)
            for turn in range(min(2, faults + 1)):
                attempt = store.start_attempt(name, trial.id)
                recording, judged = walk(trace_path(root, attempt), trial, errors_m[name], keep_pictures)
                store.add(attempt, recording)
                store.add(attempt, Void(cause="fault", reason="503") if turn < faults else judged)
    return study
