"""Checks that training data leaves out what Spa-Bench's evaluation withholds."""

from proctor.eval_protocols.spa_bench.audit.verdict import Audit, Shown, audit

__all__ = ["Audit", "Shown", "audit"]
