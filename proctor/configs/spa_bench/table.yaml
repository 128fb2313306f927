# The table in front of an SO-101. The origin is under the pan axis; x points forward, y to the robot's left.
table:
  bowl: {x_m: 0.03, y_m: -0.22, radius_m: 0.1, floor_radius_m: 0.085, height_m: 0.03}
  reach_m: [0.13, 0.31]
  max_bearing_deg: 85
  gap_m: 0.015
  finger_room_m: 0.03
  max_grip_m: 0.06
