"""Three scripted policies. They read the simulator's state, so they say nothing about perception."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from proctor.arm.tabletop.goals import Beside, BowlCount, Criteria, Goal, Setup, StayStill
from proctor.arm.tabletop.oracle import OraclePlanner
from proctor.core.arm import ArmPolicy, Chunk, EpisodeContext, Observation
from proctor.core.errors import ProctorError
from proctor.core.seeds import stream
from proctor.core.tabletop import Placement, Scene
from proctor.core.values import Frozen, parse
from proctor.sim.tabletop.rig import TwinRig


def read_names_only(instruction: str, scene: Scene, rng: np.random.Generator) -> Goal:
    """The goal that follows from the objects' names alone.

    The first object named is moved, or a random one if none is named. It goes next to the second object
    named, or else into or out of the bowl.
    """
    if not scene.placements:
        return StayStill()
    first, *later = _mentions(instruction, scene) or [list(scene.placements)]
    moved = first[rng.integers(len(first))]
    references = [placed for mention in later for placed in mention if placed != moved]
    if references and not re.search(r"\bbowl\b", instruction, re.IGNORECASE):
        return Beside(target=moved.item.id, reference=references[0].item.id, direction=None)
    count = sum(placed.in_bowl for placed in scene.placements)
    return BowlCount(count=count + (-1 if moved.in_bowl else 1), target=moved.item.id)


def _mentions(instruction: str, scene: Scene) -> list[list[Placement]]:
    """For each name or category in the text, in order, the items that it could mean."""
    answering: dict[str, list[Placement]] = {}
    for placed in scene.placements:
        for phrase in {placed.item.name.casefold(), placed.item.category.casefold()}:
            answering.setdefault(phrase, []).append(placed)
    # Longest first, so that "airplane toy with propellers" is not read as "airplane toy".
    phrases = "|".join(map(re.escape, sorted(answering, key=len, reverse=True)))
    return [
        answering[phrase] for phrase in re.findall(rf"(?<!\w)({phrases})s?(?!\w)", instruction.casefold())
    ]


@dataclass(frozen=True, slots=True)
class PrivilegedState:
    """The twin and the trial's true goal, which only the scripted baselines are given."""

    twin: TwinRig
    setup: Setup
    criteria: Criteria


class NoSettings(Frozen):
    """The settings of a baseline, which has none."""


class ScriptedPolicy:
    """A baseline that chooses a goal at each reset, and reaches it with the oracle's planner."""

    def __init__(self, choose_goal: Callable[[EpisodeContext, Setup], Goal]) -> None:
        self._choose_goal = choose_goal
        self._chunks: Iterator[Chunk] = iter(())

    def reset(self, briefing: EpisodeContext) -> None:
        insight = briefing.insight
        if not isinstance(insight, PrivilegedState):
            raise ProctorError(
                "The oracle and literal baselines read the twin's true state. "
                "Run them with protocol=spa_bench on rig=twin, or choose another policy."
            )
        setup = Setup(scene=insight.setup.scene, goal=self._choose_goal(briefing, insight.setup))
        self._chunks = OraclePlanner(
            insight.twin, setup, insight.criteria, stream(briefing.seed, "solver")
        ).chunks()

    def act(self, observation: Observation) -> Chunk:
        return next(self._chunks)


class StillPolicy:
    """A baseline that holds the pose in which it starts."""

    def __init__(self) -> None:
        self._hold: Chunk | None = None

    def reset(self, briefing: EpisodeContext) -> None:
        self._hold = None

    def act(self, observation: Observation) -> Chunk:
        # Following the measured pose would let a real arm sag.
        self._hold = self._hold or Chunk(observation.joints[np.newaxis], last=True)
        return self._hold


def oracle(settings: Mapping[str, Any]) -> ArmPolicy:
    """The baseline that is told the trial's goal."""
    parse(NoSettings, settings, "the policy oracle")
    return ScriptedPolicy(lambda _, setup: setup.goal)


def literal(settings: Mapping[str, Any]) -> ArmPolicy:
    """The baseline that handles objects as well as the oracle does, but reads only their names."""
    parse(NoSettings, settings, "the policy literal")
    return ScriptedPolicy(
        lambda briefing, setup: read_names_only(
            briefing.instruction, setup.scene, stream(briefing.seed, "reading")
        )
    )


def still(settings: Mapping[str, Any]) -> ArmPolicy:
    """The baseline that never moves."""
    parse(NoSettings, settings, "the policy still")
    return StillPolicy()
