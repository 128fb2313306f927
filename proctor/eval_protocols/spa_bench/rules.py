"""Spa-Bench's referee and baselines, for any protocol whose trials hold a `Setup`."""

from collections.abc import Callable, Iterable
from typing import cast

from proctor.core.arm import Joints
from proctor.core.tabletop import Scene
from proctor.eval_protocols.arm_setup import open_rig, rig_spec
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.motion import Tolerances
from proctor.eval_protocols.rollout import TimeLimits
from proctor.eval_protocols.spa_bench.baselines import Insight
from proctor.eval_protocols.spa_bench.criteria import criteria_in_words
from proctor.eval_protocols.spa_bench.goals import Criteria, Setup
from proctor.eval_protocols.spa_bench.referee import TwinReferee
from proctor.eval_protocols.stations import ArmRules
from proctor.sim.tabletop.rig import TwinRig
from proctor.sim.tabletop.shapes import check_scenes
from proctor.study.records import Trial


def tabletop_rules(
    time_limit_s: float, criteria: Criteria, start_pose: Callable[[Trial], Joints | None]
) -> ArmRules:
    return ArmRules(
        limits=TimeLimits(time_limit_s, criteria.settle_s),
        scene=scene_of,
        referee=lambda rig, trial: TwinReferee(cast(TwinRig, rig), _setup(trial), criteria),
        insight=lambda rig, trial: Insight(cast(TwinRig, rig), _setup(trial), criteria),
        unsafe_failure_mode="other",
        criteria=lambda trial: criteria_in_words(_setup(trial), criteria),
        tolerances=Tolerances(criteria.still_tolerance, criteria.home_tolerance),
        start_pose=start_pose,
    )


def check_the_twin(config: StudyConfig, trials: Iterable[Trial]) -> None:
    if rig_spec(config).has_truth:
        open_rig(config).close()  # Its settings are about to be frozen, so they had better work.
        check_scenes(map(scene_of, trials))


def scene_of(trial: Trial) -> Scene:
    return _setup(trial).scene


def _setup(trial: Trial) -> Setup:
    return Setup.model_validate(trial.setup)
