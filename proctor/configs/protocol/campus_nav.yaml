# Image-goal navigation in a splat scene, after Lost on Campus. Its authors have not published these choices, so
# each is Proctor's own. docs/navigation/campus.md explains them.
_target_: proctor.eval_protocols.campus.nav.protocol.CampusNav

scene: campus          # campus:SEED, a folder from `proctor splat prepare`, or a list of several
scene_fingerprint: ""  # filled in when the plan is frozen
file: null             # your own cases, in place of sampled ones: docs/navigation/own-cases.md
file_summary: null     # filled in when the plan is frozen
device: cpu            # or cuda. Like the scene's path, it may change from run to run
optics: {width: 320, height: 240, fov_deg: 90, eye_height_m: 1.5, near_m: 0.2}
view_test: {ground_within_m: 6, most_missing: 0.1, close_m: 2, most_close: 0.2}
side_views_deg: 90
slide: false           # true: a blocked step continues along the obstacle
tell_collisions: true
route_text: true       # calls older than a policy's `history` stay in the prompt, without their pictures

cases:
  count: 1500
  route_m: [8, 30]
  matched: 255  # further cases, each run in all four settings
  matched_route_m: [25, 60]
  matched_detour: 1.03         # where the scene allows, a route is this many times its straight line
  start_faces_within_deg: 180  # from the direction of the straight line to the goal
  goal_faces_within_deg: 60
  goal_view_test: {ground_within_m: 10, most_missing: 0.05, close_m: 6, most_close: 0.6}  # not a wall or a void
  least_goal_variety: 0.1      # the goal image must show more than lawn, hedge and sky
actions:
  names: [forward, backward, step_left, step_right, turn_left, turn_right, stop]
  amounts: chosen  # by the agent, or fixed at step_m and turn_deg
  step_m: 1        # the default, when an action has no amount
  turn_deg: 30
  longest_step_m: 3
  widest_turn_deg: 180
  per_call: 4
limits: {calls: 100, actions: 200}
judging: {distance: walking, heading_within_deg: 180}
language: {slack_m: 1.5, round_m: 1, round_deg: 10, landmarks_within_m: 12}
maps: {side_px: 512, margin_m: 12, agent: start}
refining: {similarity_model: facebook/dinov2-small, optimise_pose: true, radius_m: 6, turn_deg: 45}

vocabulary:
  tasks: [{id: navigation, title: Navigation}]
  conditions:
    - {id: image_goal, title: Image goal}
    - {id: image, title: "Matched: image alone"}
    - {id: language, title: "Matched: language route"}
    - {id: birds_eye, title: "Matched: bird's-eye view"}
    - {id: route_map, title: "Matched: route map"}
  pairings: {language: image, birds_eye: image, route_map: image}
  failure_modes:  # an attempt gets the first that applies
    - {id: wrong_heading, title: Faced the wrong way, meaning: Stopped within 2.5 m but outside judging.heading_within_deg.}
    - {id: unparseable, title: Unparseable replies, meaning: Never stopped. Most of its replies could not be used.}
    - {id: missed_stop, title: Missed the stop, meaning: Came within 2.5 m but did not stop there.}
    - {id: near_miss, title: Near miss, meaning: Stopped between 2.5 and 5 m from the goal.}
    - {id: stuck, title: Stuck, meaning: Six or more of its last ten steps were blocked.}
    - {id: wrong_way, title: Went the wrong way, meaning: Ended further from the goal than it began.}
    - {id: stopped_early, title: Stopped early, meaning: Stopped 5 m or more from the goal.}
    - {id: ran_out, title: Ran out, meaning: Used up its calls or its actions.}
    # Only a rater gives these, in `proctor label`. A label takes the place of the mode above.
    - {id: lookalike, title: Mistook the place, meaning: Went to another place that looks like the goal image.}
    - {id: no_search, title: Did not search, meaning: Never looked or walked towards what the goal image shows.}
    - {id: overlooked, title: Overlooked the goal, meaning: Had the goal's landmarks in view and went elsewhere.}
    - {id: misread_aid, title: Misread the route, meaning: Did not follow the directions or the map that it was given.}
    - {id: misjudged_distance, title: Misjudged distance, meaning: Faced the right things from too near or too far.}
    - {id: circling, title: Went in circles, meaning: Kept turning on the spot or coming back to the same places.}
    - {id: unfair_case, title: Unfair case, meaning: The pictures do not show enough to find the goal.}
    - {id: other, title: Other, meaning: Failed in a way that no other mode describes. Say how in the note.}
  labelling:
    version: campus 1
    precedence: [Choose the first mistake that it never put right., "Prefer a cause, such as Mistook the place, to an ending, such as Ran out."]

report:
  title: Campus navigation
  attempts: journeys
  introduction: >-
    The agent sees front, left and right views of a Gaussian-splat scene, and a goal image. It must walk to where
    that image was taken, and stop there by itself. The matched cases are longer, and each is run in four settings:
    with the goal image alone, and with directions in words, a map that marks the goal, or a map of the route.
  caveats:
    - Not comparable with the scores in the Lost on Campus paper.
  metrics:
    - {id: success, title: SR@2.5, kind: rate, meaning: Stopped by itself within 2.5 m of the goal.}
    - {id: sr_5, title: SR@5, kind: rate, meaning: Stopped by itself within 5 m of the goal.}
    - {id: osr_2_5, title: OSR@2.5, kind: rate, meaning: Came within 2.5 m of the goal at any point.}
    - {id: osr_5, title: OSR@5, kind: rate, meaning: Came within 5 m of the goal at any point.}
    - {id: spl_2_5, title: SPL@2.5, kind: bounded, unit: "%", meaning: "SR@2.5, times the shortest length over the length walked if that is longer."}
    - {id: spl_5, title: SPL@5, kind: bounded, unit: "%", meaning: "SR@5, weighted in the same way."}
    - {id: dtg_m, title: DTG, kind: unbounded, signed: false, unit: m, better: lower, meaning: The distance to the goal at the end.}
    - {id: sim, title: Sim., kind: bounded, limits: [-1, 1], meaning: How like the goal image the last front view is.}
    - {id: progress, title: Prog., kind: unbounded, meaning: "1 minus DTG over the distance at the start. It can be negative."}
    - {id: trajectory_m, title: Traj., kind: unbounded, signed: false, unit: m, better: neither, meaning: The length walked.}
    - {id: calls, title: Calls, kind: unbounded, signed: false, better: neither, meaning: "Decisions, with those that could not be parsed."}
    - {id: actions, title: Actions, kind: unbounded, signed: false, better: neither, meaning: "Actions carried out, with the stop."}
    - {id: collisions, title: Collisions, kind: unbounded, signed: false, better: lower, meaning: Steps that an obstacle cut short.}
    - {id: success_refined, title: SR@2.5 after, kind: rate}
    - {id: sr_5_refined, title: SR@5 after, kind: rate}
    - {id: dtg_refined_m, title: DTG after, kind: unbounded, signed: false, unit: m, better: lower}
    - {id: sim_refined, title: Sim. after, kind: bounded, limits: [-1, 1]}
  comparisons:
    - {id: language_vs_image, title: Language route minus image alone, first: language, second: image}
    - {id: birds_eye_vs_image, title: Bird's-eye view minus image alone, first: birds_eye, second: image}
    - {id: route_map_vs_image, title: Route map minus image alone, first: route_map, second: image}
  primary: {condition: image_goal, metric: success}
  headline: [image_goal]
  headline_metrics: [success, sr_5, spl_2_5, dtg_m]
  sections:
    - kind: main_table  # The metrics of the paper's navigation table.
      id: main_table
      title: Main table
      caption: Navigation results
      condition: image_goal
      row_title: Model
      by_tag: scene
      columns:
        - {group: Within 2.5 m, metric: success}
        - {group: Within 2.5 m, metric: osr_2_5}
        - {group: Within 2.5 m, metric: spl_2_5}
        - {group: Within 5 m, metric: sr_5}
        - {group: Within 5 m, metric: osr_5}
        - {group: Within 5 m, metric: spl_5}
        - {metric: dtg_m}
        - {metric: sim}
        - {metric: progress}
        - {metric: trajectory_m}
        - {metric: calls}
        - {metric: actions}
    - kind: metrics
      id: navigation
      title: Reaching the goal
      metrics: [success, osr_2_5, spl_2_5, sr_5, osr_5, spl_5]
      conditions: [image_goal]
    - kind: metrics
      id: effort
      title: Distance and effort
      metrics: [dtg_m, sim, progress, trajectory_m, calls, actions, collisions]
      conditions: [image_goal]
    - kind: policies
      id: policy_against_policy
      title: Policy against policy
      text: Each pair of policies, on the cases that both were scored on.
      condition: image_goal
      metrics: [success, sr_5, spl_2_5]
    - kind: metrics
      id: settings
      title: The four settings
      metrics: [sr_5, osr_5, spl_5, success, spl_2_5, dtg_m]
      conditions: [image, language, birds_eye, route_map]
    - kind: paired
      id: settings_paired
      title: What each aid changes
      text: Each case with the aid, minus the same case with the goal image alone.
      comparisons: [language_vs_image, birds_eye_vs_image, route_map_vs_image]
      metrics: [sr_5, spl_5, success, spl_2_5]
    - kind: changes
      id: pose_optimisation
      title: Pose optimisation
      text: >-
        After the agent's own stop, its pose is moved until its view matches the goal image. The goal's pose is
        never read. Every other figure in this report is from before that.
      conditions: [image_goal]
      changes:
        - {id: refined_success, title: SR@2.5 after minus before, first: success_refined, second: success}
        - {id: refined_sr_5, title: SR@5 after minus before, first: sr_5_refined, second: sr_5}
        - {id: refined_dtg, title: DTG after minus before, first: dtg_refined_m, second: dtg_m}
        - {id: refined_sim, title: Sim. after minus before, first: sim_refined, second: sim}
    - kind: failures
      id: failure_modes
      title: How the policies failed
      text: Each failure at 2.5 m has one mode, which is told from the route and the replies.
      condition: image_goal
    - {kind: routes, id: routes, title: Routes, condition: image_goal}
