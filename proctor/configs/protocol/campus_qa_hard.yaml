# The questions of campus_qa, with smaller movements and closer options. See docs/navigation/campus-questions.md.
defaults:
  - campus_qa
  - _self_

_target_: proctor.eval_protocols.campus.qa.protocol.CampusQuestions
design:
  step_m: 0.75
  turn_deg: 6  # a sidestep then moves the picture about as far as a turn does
  glance_deg: 30
  viewpoint_turn_deg: 60
  off_diagonal_deg: 30
  option_ratio: 1.25
  slope_error: 0.08
  least_distance_m: 4.5
  least_gap_m: 3
  least_walk_m: 2
  goal_distances_m: [6, 8]
  goal_bearing_deg: 11
  goal_slack: 0.04
  goal_slack_deg: 3
  detour_margin_m: 0.25
  directions_apart_deg: 30
  markers_apart: 0.06
  markers_apart_m: 1

report:
  title: Hard spatial questions
