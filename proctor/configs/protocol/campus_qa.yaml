# Multiple-choice questions about a splat scene. docs/navigation/campus-questions.md explains each setting.
_target_: proctor.eval_protocols.campus.qa.protocol.CampusQuestions
scene: campus  # or campus:SEED, a folder that `proctor splat prepare` made, or a list of several
scene_fingerprint: ""
file: null     # your own questions, in place of generated ones: docs/navigation/own-cases.md
file_summary: null
device: cpu
optics: {width: 512, height: 384, fov_deg: 90, eye_height_m: 1.5, near_m: 0.2}
view_test: {ground_within_m: 6, most_missing: 0.1, close_m: 2, most_close: 0.2}

questions: 120  # for each capability, rounded up to keep the answers balanced
templates: [which_action, two_actions, next_view, marker_bearing, marker_distance, distance_walked, marker_gap,
            reach_marker, detour, where_am_i, which_way, view_from_map, frame_order, same_spot]

design:
  step_m: 1.5
  turn_deg: 30
  glance_deg: null
  approach_m: 6
  off_diagonal_deg: 10
  option_ratio: 1.6
  least_distance_m: 2.6
  least_gap_m: 1.3
  least_walk_m: 1.2
  goal_distances_m: [4, 8]
  goal_bearing_deg: 25
  goal_slack: 0.12
  goal_slack_deg: 10
  plan_turns_deg: [30, 45, 60, 90]
  detour_swerves_deg: [30, 45]
  detour_legs_m: [4, 5, 6]
  detour_margin_m: 0.5
  map_side_m: 50
  arrows_apart: 0.2
  directions_apart_deg: 90
  marker_range_m: [3, 9]
  markers_apart: 0.11
  markers_apart_m: 2
  viewpoint_turn_deg: 30
  anchor_m: 6
  landmark_height_m: 0.6
  landmark_contrast: 0.04
  landmark_reach_m: 30
  parallax_reach_m: 15
  least_landmarks: 0.04
  least_shared: 0.02
  least_difference: 0.04
  visible_change: 0.15
  slope_error: 0.15
  tries: 8000

report:
  title: Spatial questions
  attempts: journeys
  introduction: >-
    Each multiple-choice question shows views or a map of a Gaussian-splat scene, and is generated from the scene's
    geometry. A reply that names no one option is wrong.
  caveats:
    - These scores are not comparable with those of Lost on Campus.
  vocabulary:
    tasks:
      - {id: action_grounding, title: Action grounding}
      - {id: spatial_foresight, title: Spatial foresight}
      - {id: metric_awareness, title: Metric awareness}
      - {id: goal_directed_planning, title: Goal-directed planning}
      - {id: ego_allocentric_localization, title: Ego-allocentric localization}
      - {id: spatio_temporal_consistency, title: Spatio-temporal consistency}
    conditions: [{id: question, title: Questions}]
    failure_modes:
      - {id: wrong_option, title: Wrong option, meaning: The reply chose an option that is not the right one.}
      - {id: unparseable, title: Unparseable reply, meaning: The reply did not choose exactly one option.}
  metrics: [{id: success, title: Accuracy, kind: rate}]
  primary: {condition: question}
  headline: [question]
  sections:
    - kind: main_table  # The columns of the paper's table of questions.
      id: main_table
      title: Main table
      caption: Question results
      condition: question
      row_title: Model
      by_tag: scene
      columns: [{task: each}, {title: Average, task: task_mean}]
    - kind: tasks
      id: capabilities
      title: Accuracy by capability
      condition: question
    - kind: metrics
      id: templates
      title: Accuracy by template
      metrics: [success]
      conditions: [question]
      by_tag: template
    - kind: policies
      id: policy_against_policy
      title: Policy against policy
      text: Each pair of policies, on the questions that both were scored on.
      condition: question
    - kind: failures
      id: failure_modes
      title: Wrong and unparseable answers
      condition: question
