# A real SO-101 and its cameras, in one process. Only `spec` is design: the rest may change between runs.
defaults:
  - twin
  - /live/safety@_here_
  - /live/arm@_here_
  - /live/cameras@_here_
  - _self_

_target_: proctor.robot.direct.open_rig
spec:
  simulated: false
  live: true
