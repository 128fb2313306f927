# A lab's own trials, from a CSV or xlsx file with a Prompt column. docs/guides/own-trials.md explains it.
defaults:
  - /spa_bench/table@_here_
  - /spa_bench/vocabulary@_here_  # for its failure modes; the tasks and conditions are the sheet's
  - _self_

_target_: proctor.eval_protocols.sheet.protocol.SheetProtocol
path: null
# Name any column whose header is not a usual one.
columns: {prompt: null, task: null, condition: null, scene: null, answer: null, repeats: null, episode: null, family: null, reference: null}
rows: []  # filled from the file
repeats: 1
criteria: [The instruction was carried out.]  # shown at every verdict, beneath the row's answer
time_limit_s: 60
scene_setup_s: 30
reset_s: 15
report:
  title: Trials from a sheet
  introduction: >-
    Each policy tried every row of one sheet. The conclusions hold for those prompts and scenes. A repeat makes
    them surer, but says nothing more about other prompts or scenes.
