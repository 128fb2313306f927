"""The tabletop's success detector and baselines, for any protocol whose trials hold a `Setup`."""

from collections.abc import Callable, Iterable, Mapping
from typing import cast

from proctor.arm.motion import Tolerances
from proctor.arm.protocol import ArmRules, open_rig
from proctor.arm.rollout import TimeLimits
from proctor.arm.tabletop.baselines import PrivilegedState
from proctor.arm.tabletop.goals import Criteria, Setup, criteria_in_words
from proctor.arm.tabletop.success_detector import TwinSuccessDetector
from proctor.core.arm import Joints
from proctor.core.tabletop import Scene
from proctor.engine.config import StudyConfig, rig_spec
from proctor.sim.tabletop.rig import TwinRig
from proctor.sim.tabletop.shapes import check_scenes
from proctor.study.records import Trial


def tabletop_rules(
    time_limit_s: float,
    criteria: Criteria,
    start_pose: Callable[[Trial], Joints | None],
    mode_ids: Mapping[str, str] | None = None,
) -> ArmRules:
    return ArmRules(
        limits=TimeLimits(time_limit_s, criteria.settle_s),
        scene=scene_of,
        referee=lambda rig, trial: TwinSuccessDetector(cast(TwinRig, rig), _setup(trial), criteria, mode_ids),
        insight=lambda rig, trial: PrivilegedState(cast(TwinRig, rig), _setup(trial), criteria),
        unsafe_failure_mode="other",
        criteria=lambda trial: criteria_in_words(_setup(trial), criteria),
        tolerances=Tolerances(criteria.still_tolerance, criteria.home_tolerance),
        start_pose=start_pose,
    )


def check_the_twin(config: StudyConfig, trials: Iterable[Trial]) -> None:
    if rig_spec(config).has_truth:
        open_rig(config).close()  # Checks the rig's settings before they are frozen.
        check_scenes(map(scene_of, trials))


def scene_of(trial: Trial) -> Scene:
    return _setup(trial).scene


def _setup(trial: Trial) -> Setup:
    return Setup.model_validate(trial.setup)
