"""The shipped twin, objects and plan, and one attempt run through the real control loop."""

from functools import cache

from proctor.arm.rollout import TimeLimits, roll_out
from proctor.arm.tabletop.baselines import PrivilegedState
from proctor.arm.tabletop.goals import Criteria
from proctor.arm.tabletop.success_detector import TwinSuccessDetector
from proctor.core.arm import EpisodeContext
from proctor.core.tabletop import Item, Placement, Scene, Table
from proctor.eval_protocols.spa_bench.planning import Design, plan_trials
from proctor.policies.chunk_executor import ChunkExecutor
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.handles import LocalPolicy
from proctor.sim.tabletop.rig import open_twin
from tests.shipped import shipped

ITEMS = {item["id"]: Item(**item) for item in shipped("spa_bench/objects")["objects"]}
TABLE = Table(**shipped("spa_bench/table")["table"])
CRITERIA = Criteria(**shipped("spa_bench/criteria")["criteria"])
SPEC = shipped("rig/twin")["spec"]


def twin(**changes):
    return open_twin({"spec": SPEC | changes})


def at(item_id, x_m, y_m, **state):
    return Placement(item=ITEMS[item_id], x_m=x_m, y_m=y_m, **state)


def scene(*placements):
    return Scene(table=TABLE, placements=placements)


@cache
def planned_trials(seed=0):
    design = Design(
        objects=tuple(ITEMS.values()), table=TABLE, criteria=CRITERIA, **shipped("spa_bench/tasks")
    )
    return plan_trials(design, seed).trials


def attempt(policy, setup, instruction="", seed=0, limit_s=60, rig=None, criteria=CRITERIA, record=None):
    """The success detector and the rollout."""
    rig = rig or twin()
    rig.reset(setup.scene)
    policy.reset(EpisodeContext(instruction, seed, PrivilegedState(rig, setup, criteria)))
    detector = TwinSuccessDetector(rig, setup, criteria)
    handle = LocalPolicy("policy", ArmPolicyConfig(cameras={}), policy, rig.spec)
    executor = ChunkExecutor(handle.ask, handle.config, rig.spec, rig.clock)
    rollout = roll_out(rig, executor, detector, TimeLimits(limit_s, criteria.settle_s), record)
    assert rollout.ended_by is None
    return detector, rollout
