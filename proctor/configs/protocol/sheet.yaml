# A lab's own trials, from a CSV or xlsx file with a Prompt column. docs/guides/own-trials.md explains it.
defaults:
  - /spa_bench/table@_here_
  - _self_

_target_: proctor.eval_protocols.sheet.protocol.SheetProtocol
path: null
# Name any column whose header is not a usual one.
columns: {prompt: null, task: null, condition: null, scene: null, answer: null, repeats: null, episode: null, family: null, reference: null, stages: null}
rows: []  # filled from the file
repeats: 1
stages: []  # in order, as in [open, grasp, place, close], for tasks that have none in the sheet
criteria: [The instruction was carried out.]  # shown at every verdict, beneath the row's answer
time_limit_s: 60
scene_setup_s: 30
reset_s: 15
vocabulary:  # the tasks and conditions are the sheet's
  labelling:
    version: general 1  # raise it whenever a meaning or a rule changes
    precedence:
      - Choose the first event after which success was out of reach.
      - A slip that the arm recovered from decides nothing.
    mode_of_condition: {}
  failure_modes:
    - {id: no_action, title: No action, key: "1", meaning: Made no move towards the task.}
    - {id: wrong_object, title: Wrong object, key: "2", meaning: Went for something other than what was asked for.}
    - {id: missed, title: Missed, key: "3", meaning: Went for the right thing and did not reach it.}
    - {id: collision, title: Collision, key: "4", meaning: "Hit something, knocked it over or got caught on it."}
    - {id: grasp, title: Grasp failure, key: "5", meaning: Reached the right thing and could not take hold of it.}
    - {id: drop, title: Dropped, key: "6", meaning: Had hold of it and let go too soon.}
    - {id: misplaced, title: Wrong position, key: "7", meaning: "Moved the right thing to the wrong place, or not far enough."}
    - {id: release, title: Did not let go, key: "8", meaning: Brought it to its place and kept hold of it.}
    - {id: drift, title: Erratic motion, key: "9", meaning: "Wandered, shook or repeated itself."}
    - {id: timeout, title: Timeout, key: "0", meaning: Was on course when time ran out.}
    - {id: other, title: Other, key: "x", meaning: Failed in a way that no other mode describes. Say how in the note.}
    - {id: unclear, title: Unclear, key: "y", meaning: The recording does not show why it failed.}
  broad_failure_modes: []
report:
  title: Trials from a sheet
  introduction: >-
    Each policy tried every row of one sheet. The conclusions hold for those prompts and scenes. A repeat makes
    them surer, but says nothing more about other prompts or scenes.
