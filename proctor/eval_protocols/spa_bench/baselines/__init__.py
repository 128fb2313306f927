"""Three scripted policies. They read the simulator's state, so they say nothing about perception."""

from proctor.eval_protocols.spa_bench.baselines.policies import Insight, literal, oracle, still

__all__ = ["Insight", "literal", "oracle", "still"]
