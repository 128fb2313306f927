"""Checks that training data leaves out what Spa-Bench's evaluation withholds."""

from proctor.eval_protocols.spa_bench.audit.verdict import Audit, TrainingPrompt, audit

__all__ = ["Audit", "TrainingPrompt", "audit"]
