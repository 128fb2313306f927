"""Spa-Bench's plan: matched trials, each with a scene, an instruction and one answer."""

from proctor.eval_protocols.spa_bench.planning.design import Design
from proctor.eval_protocols.spa_bench.planning.household.proposal import resolve_inventory
from proctor.eval_protocols.spa_bench.planning.plan import SpaPlan, plan_trials

__all__ = ["Design", "SpaPlan", "plan_trials", "resolve_inventory"]
