# The SO-101 in LeRobot's earlier units, -100 to 100 over each joint's calibrated range.
defaults:
  - so101
  - _self_

_target_: proctor.robot.direct.open_rig
spec:
  joints:
    - {name: shoulder_pan.pos, unit: normalised, low: -100, high: 100, home: null, max_speed_per_s: 245}
    - {name: shoulder_lift.pos, unit: normalised, low: -100, high: 100, home: null, max_speed_per_s: 270}
    - {name: elbow_flex.pos, unit: normalised, low: -100, high: 100, home: null, max_speed_per_s: 279}
    - {name: wrist_flex.pos, unit: normalised, low: -100, high: 100, home: null, max_speed_per_s: 284}
    - {name: wrist_roll.pos, unit: normalised, low: -100, high: 100, home: null, max_speed_per_s: 150}
    - {name: gripper.pos, unit: percent, low: 0, high: 100, home: null, max_speed_per_s: 250}
safety:
  park: {shoulder_lift.pos: -100, elbow_flex.pos: 95, wrist_flex.pos: 73.7}
