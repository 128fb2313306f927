# A lab's own trials: one instruction, or a sheet of prompts. docs/guides/own-trials.md explains it.
defaults:
  - /spa_bench/table@_here_
  - /general/codebook@_here_
  - _self_

_target_: proctor.eval_protocols.sheet.protocol.SheetProtocol
instruction: null  # the one task, in place of a sheet
path: null  # a CSV or xlsx file with a Prompt column
# Name any column whose header is not a usual one.
columns: {prompt: null, task: null, condition: null, scene: null, answer: null, repeats: null, episode: null, family: null, reference: null,
          stages: null, positions: null}
rows: []  # filled from the file
repeats: 1
stages: []  # in order, as in [open, grasp, place, close], for tasks that have none in the sheet
positions: null  # objects and their regions, as in "sock: E6-J8; drawer: K4", for tasks that have none in the sheet
bowl: false  # whether table.bowl is on the table
as_typed: true  # whether prompts, scenes and answers keep their line breaks and spaces
criteria: [The instruction was carried out.]  # shown at every verdict, beneath the row's answer
time_limit_s: 60
scene_setup_s: 30
reset_s: 15
report: {title: null, introduction: null}  # null is a wording that suits the instruction or the sheet
