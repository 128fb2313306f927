# Manipulates as well as oracle, but reads only the objects' names. A scripted baseline for Spa-Bench on the twin.
_target_: proctor.eval_protocols.spa_bench.baselines.literal
privileged: true
cameras: {}
