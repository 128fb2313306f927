# 360CityArena, in its Unity project or in the embedded town. docs/navigation/cityarena.md explains every setting.
defaults:
  - /cityarena/report@_here_
  - _self_

_target_: proctor.eval_protocols.cityarena.protocol.CityArena
world: town       # or unity
tasks: null       # for unity: a folder of CSVs, a copy of the Hub dataset, `hub`, or `town`
assets: null      # the folder of reference images; null is `assets` beside the tasks
hub:
  repo: hal-utokyo/360CityArena
  config: default
  split: test
  revision: 7437162201e79781a6553c5e201b310520d09463
ids: []           # if ids and families are both empty, every task runs
families: []
rules: official   # or corrected
limits:
  steps: 50
  stagnation: 20
  away_from_goal: 5
  location_epsilon_m: 0.05
  unusable_replies: 10   # in a row
repeat_history: false    # true sends the history two or three times, as upstream does
judge: null       # PROVIDER:MODEL, or a policy's YAML file
judge_prompt: null
town: {tasks_per_family: 25, width: 640, height: 360}
unity:            # docs/navigation/unity.md lists more settings; add each with a leading +
  host: 127.0.0.1
  port: 8765
  manage: false
  activity_timeout_s: 120
  idle_timeout_s: 240
read: null        # filled in from the tasks' files when the plan is frozen
