# Spa-Bench: Tien-Smith, Pidden and Potamias, arXiv 2610.12696.
defaults:
  - /spa_bench/objects@_here_
  - /spa_bench/table@_here_
  - /spa_bench/tasks@_here_
  - /spa_bench/criteria@_here_
  - /spa_bench/vocabulary@_here_
  - /spa_bench/report@_here_
  - _self_

_target_: proctor.eval_protocols.spa_bench.protocol.SpaBench
time_limit_s: 60
pilot_conditions: [id]
# For the estimate of robot hours: building a new scene, and putting back what the last attempt moved.
scene_setup_s: 60
reset_s: 15
