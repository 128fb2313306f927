# Solves each trial. A scripted baseline for Spa-Bench on the twin.
_target_: proctor.eval_protocols.spa_bench.baselines.oracle
privileged: true
cameras: {}
