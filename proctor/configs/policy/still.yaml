# Never moves. A scripted baseline for Spa-Bench on the twin.
_target_: proctor.eval_protocols.spa_bench.baselines.still
privileged: true
cameras: {}
