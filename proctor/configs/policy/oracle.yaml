# Solves each trial from the simulator's own state. A scripted baseline for the twin, the campus and the town.
_target_: proctor.eval_protocols.spa_bench.baselines.oracle
privileged: true
cameras: {}
