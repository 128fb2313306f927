# A MuJoCo SO-101 at a table.
_target_: proctor.sim.tabletop.rig.open_twin
spec:
  robot_type: so_follower
  simulated: true
  fps: 30
  joints:
    - {name: shoulder_pan.pos, unit: degrees, low: -110, high: 110, home: 0, max_speed_per_s: 270}
    - {name: shoulder_lift.pos, unit: degrees, low: -100, high: 100, home: -95, max_speed_per_s: 270}
    - {name: elbow_flex.pos, unit: degrees, low: -96.8, high: 96.8, home: 60, max_speed_per_s: 270}
    - {name: wrist_flex.pos, unit: degrees, low: -95, high: 95, home: 70, max_speed_per_s: 270}
    - {name: wrist_roll.pos, unit: degrees, low: -157.2, high: 162.8, home: 0, max_speed_per_s: 270}
    - {name: gripper.pos, unit: percent, low: 0, high: 100, home: 5, max_speed_per_s: 250}
  cameras:
    wrist: {width: 640, height: 480}
    middle: {width: 640, height: 480}
