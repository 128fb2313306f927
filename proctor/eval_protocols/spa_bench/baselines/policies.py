"""The baselines differ only in what they take the goal to be."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from proctor.core.arm import ArmPolicy, Briefing, Chunk, Observation
from proctor.core.errors import ProctorError
from proctor.core.seeds import stream
from proctor.core.values import Frozen, parse
from proctor.eval_protocols.spa_bench.baselines.reading import read_names_only
from proctor.eval_protocols.spa_bench.baselines.solver import Solver
from proctor.eval_protocols.spa_bench.goals import Criteria, Goal, Setup
from proctor.sim.tabletop.rig import TwinRig


@dataclass(frozen=True, slots=True)
class Insight:
    twin: TwinRig
    setup: Setup
    criteria: Criteria


class NoSettings(Frozen):
    """A baseline has nothing to set."""


class Scripted:
    def __init__(self, choose_goal: Callable[[Briefing, Setup], Goal]) -> None:
        self._choose_goal = choose_goal
        self._chunks: Iterator[Chunk] = iter(())

    def reset(self, briefing: Briefing) -> None:
        insight = briefing.insight
        if not isinstance(insight, Insight):
            raise ProctorError(
                "The oracle and literal baselines read the twin's true state. "
                "Run them with protocol=spa_bench on rig=twin, or choose another policy."
            )
        setup = Setup(scene=insight.setup.scene, goal=self._choose_goal(briefing, insight.setup))
        self._chunks = Solver(insight.twin, setup, insight.criteria, stream(briefing.seed, "solver")).chunks()

    def act(self, observation: Observation) -> Chunk:
        return next(self._chunks)


class Still:
    def __init__(self) -> None:
        self._hold: Chunk | None = None

    def reset(self, briefing: Briefing) -> None:
        self._hold = None

    def act(self, observation: Observation) -> Chunk:
        # Following the measured pose would let a real arm sag.
        self._hold = self._hold or Chunk(observation.joints[np.newaxis], last=True)
        return self._hold


def oracle(settings: Mapping[str, Any]) -> ArmPolicy:
    """Is told the answer."""
    parse(NoSettings, settings, "the policy oracle")
    return Scripted(lambda _, setup: setup.goal)


def literal(settings: Mapping[str, Any]) -> ArmPolicy:
    """Handles objects as well as the oracle, but heeds only their names."""
    parse(NoSettings, settings, "the policy literal")
    return Scripted(
        lambda briefing, setup: read_names_only(
            briefing.instruction, setup.scene, stream(briefing.seed, "reading")
        )
    )


def still(settings: Mapping[str, Any]) -> ArmPolicy:
    """Never moves."""
    parse(NoSettings, settings, "the policy still")
    return Still()
