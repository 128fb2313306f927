# One object, at a seeded random place, into the bowl. The first thing to train a policy on.
defaults:
  - /spa_bench/table@_here_
  - /spa_bench/criteria@_here_
  - /general/codebook@_here_
  - _self_

_target_: proctor.eval_protocols.pick_place.PickPlace
object: {id: tape_ball, name: blue tape ball, category: tape ball, size_m: [0.036, 0.036, 0.036],
         twin: {shape: tape_ball, colours: [blue]}}
region:
  reach_m: [0.16, 0.27]
  bearing_deg: [-25, 15]
  turn_deg: 0
trials: 100
demonstrations: 400
astray: {share: 0.6, miss_m: 0.05}
time_limit_s: 12
criteria: {settle_s: 0.3}
reset_s: 15

vocabulary:
  tasks: [{id: pick_place, title: Pick and place}]
  conditions: [{id: unseen, title: Unseen layouts}, {id: demonstration, title: Demonstrations}]
  shared_labels: []
  retired_labels: []
  pairings: {}
  counterfactual_condition: ""

report:
  title: Pick and place
  introduction: >-
    One object lies at a random place, and belongs in the bowl. The layouts of these trials are drawn from the
    same region as those of the demonstrations, and independently of them.
  primary: {condition: unseen}
  headline: [unseen]
  sections:
    - kind: policies
      id: policy_against_policy
      title: Policy against policy
      text: Each pair of policies, on the layouts that both were scored on.
      condition: unseen
    - kind: failures
      id: failure_modes
      title: How the policies failed
      text: Each failure has one mode, the earliest event that made success impossible.
      condition: unseen
