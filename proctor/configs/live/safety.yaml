# Positions and speeds are in each joint's own unit.
safety:
  max_joint_age_s: 0.2
  max_frame_age_s: 0.5
  ready_timeout_s: 10    # how long to wait, before an attempt, for lost devices and fresh frames
  slow_speed_per_s: 40   # homing, parking and joining a leader arm
  pose_tolerance: 6
  # Folded, where the arm can rest without torque. Joints left out go home, but a gripper stays as it is.
  park: {shoulder_lift.pos: -100, elbow_flex.pos: 92, wrist_flex.pos: 70}
