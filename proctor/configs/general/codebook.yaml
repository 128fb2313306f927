# Failure modes that suit any task. The alias is the id by which the twin reports that mode.
vocabulary:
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
    - {id: misplaced, title: Wrong position, key: "7", meaning: "Moved the right thing to the wrong place, or not far enough.",
       aliases: [spatial_outcome]}
    - {id: release, title: Did not let go, key: "8", meaning: Brought it to its place and kept hold of it.}
    - {id: drift, title: Erratic motion, key: "9", meaning: "Wandered, shook or repeated itself."}
    - {id: timeout, title: Timeout, key: "0", meaning: Was on course when time ran out.}
    - {id: other, title: Other, key: "x", meaning: Failed in a way that no other mode describes. Say how in the note.}
    - {id: unclear, title: Unclear, key: "y", meaning: The recording does not show why it failed.}
  broad_failure_modes: []
