# A real SO-101 and its cameras, in one process. `spec` is frozen with a study. The rest may change.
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
  # The arm's calibration narrows these limits. A null home is chosen on the page, before anything moves.
  joints:
    - {name: shoulder_pan.pos, unit: degrees, low: -180, high: 180, home: null, max_speed_per_s: 270}
    - {name: shoulder_lift.pos, unit: degrees, low: -180, high: 180, home: null, max_speed_per_s: 270}
    - {name: elbow_flex.pos, unit: degrees, low: -180, high: 180, home: null, max_speed_per_s: 270}
    - {name: wrist_flex.pos, unit: degrees, low: -180, high: 180, home: null, max_speed_per_s: 270}
    - {name: wrist_roll.pos, unit: degrees, low: -180, high: 180, home: null, max_speed_per_s: 270}
    - {name: gripper.pos, unit: percent, low: 0, high: 100, home: null, max_speed_per_s: 250}
