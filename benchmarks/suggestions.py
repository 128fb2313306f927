"""How often suggestions match the twin's own failure modes: `python -m benchmarks.suggestions`.

The twin sees every object; a suggestion sees only the joints. The scripted baselines run on trials drawn
from Spa-Bench's plan, as they are and with a fault put between them and the arm.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proctor.arm.tabletop.baselines import literal, oracle, still
from proctor.arm.tabletop.goals import Setup, StayStill
from proctor.console.label.rater_view import symptoms
from proctor.core.arm import ArmPolicy, Chunk, EpisodeContext, Joints, Observation, Step
from proctor.datasets.joint_log import JointLog
from proctor.study.records import Verdict
from tests.arm.tabletop.test_success_detector import FAILURES, SCENE
from tests.sim.tabletop.bench import attempt, planned_trials, twin

TRIALS_PER_FAULT, LIMIT_S, FPS = 20, 15, 30
type Fault = Callable[[Joints, np.ndarray], Joints]
"""Changes a chunk of targets, given each one's time in seconds."""


@dataclass
class Faulty:
    policy: ArmPolicy
    fault: Fault
    ticks: int = 0

    def reset(self, briefing: EpisodeContext) -> None:
        self.policy.reset(briefing)

    def act(self, observation: Observation) -> Chunk:
        chunk = self.policy.act(observation)
        time_s = (self.ticks + np.arange(len(chunk.targets)))[:, None] / FPS
        self.ticks += len(chunk.targets)
        return replace(chunk, targets=self.fault(chunk.targets, time_s).astype(np.float32))


def policies(rng: np.random.Generator) -> dict[str, ArmPolicy]:
    pan, gripper = np.eye(6)[0], np.eye(6)[5]
    from_s, aim_deg = rng.uniform(1, 4), rng.choice([-1, 1]) * rng.uniform(5, 12)
    faults: dict[str, Fault] = {
        "aims beside": lambda targets, _: targets + aim_deg * pan,
        "shakes": lambda targets, time_s: targets + 12 * pan * np.sin(8 * time_s) * (time_s > from_s),
        "jaws jam shut": lambda targets, time_s: targets * (1 - gripper * (time_s > from_s)),
        "jaws fall open": lambda targets, time_s: targets + 40 * gripper * (time_s > from_s),
    }
    faulty = {name: Faulty(oracle({}), fault) for name, fault in faults.items()}
    return {"still": still({}), "literal": literal({}), "short of time": oracle({}), **faulty}


def logged(
    policy: ArmPolicy, setup: Setup, instruction: str = "", *, limit_s: float
) -> tuple[Verdict, JointLog]:
    steps: list[Step] = []
    rig = twin(cameras={})
    detector, _ = attempt(policy, setup, instruction, limit_s=limit_s, rig=rig, record=steps.append)
    measured, sent = np.array([s.observation.joints for s in steps]), np.array([s.sent for s in steps])
    return detector.verdict(), JointLog(rig.spec.joint_names, rig.spec.fps, measured, sent)


def faulty_baselines(seed: int) -> Iterator[tuple[Verdict, JointLog]]:
    rng = np.random.default_rng(seed)
    trials = [(Setup.model_validate(trial.setup), trial.instruction) for trial in planned_trials(seed)]
    to_act_on = [trial for trial in trials if not isinstance(trial[0].goal, StayStill)]
    for index in rng.choice(len(to_act_on), TRIALS_PER_FAULT, replace=False):
        for name, policy in policies(rng).items():
            limit_s = rng.uniform(1, 6) if name == "short of time" else LIMIT_S
            yield logged(policy, *to_act_on[index], limit_s=limit_s)


def acted_out() -> Iterator[tuple[Verdict, JointLog]]:
    for goal, puppet, *_ in FAILURES.values():
        if not isinstance(goal, StayStill):
            yield logged(puppet, Setup(scene=SCENE, goal=goal), limit_s=18)


def compare(title: str, rollouts: Iterator[tuple[Verdict, JointLog]]) -> None:
    rows = [
        (verdict.failure_mode, next((sign.mode for sign in symptoms(log) if sign.mode), "none"))
        for verdict, log in rollouts
        if not verdict.success
    ]
    found = pd.DataFrame(rows, columns=["twin", "suggested"])
    made = found[found["suggested"] != "none"]
    right, commonest = (
        (made["twin"] == made["suggested"]).mean(),
        made["twin"].value_counts(normalize=True).max(),
    )
    print(title, pd.crosstab(found["twin"], found["suggested"]), sep="\n")
    print(
        f"A mode was suggested for {len(made)} of {len(found)} failures, and was the twin's for {right:.0%}:"
    )
    print(f"{right / commonest:.1f} times as often as always naming the commonest mode ({commonest:.0%}).")


def main(seed: int = 0) -> None:
    compare("Baselines, some with faults", faulty_baselines(seed))
    compare("\nFailures acted out for the referee's tests", acted_out())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
