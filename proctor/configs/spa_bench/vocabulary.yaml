# Spa-Bench's ids, the titles that reports print and the other spellings that imports accept.
# An id or a title is a spelling too. Letter case, spacing and punctuation do not matter.
vocabulary:
  tasks:
    - id: object_state
      title: Object State
      aliases: [State Recognition, Physical State, Physical States, Physical State(s), State]
    - id: relational_placement
      title: Relational Placement
      aliases: [Relational]
    - id: referential_description
      title: Referential Description
      aliases: [Referential Disambiguation, Referential]
    - id: ordinal_position
      title: Ordinal Position
      aliases: [Ordinal Reference Ordering, Ordering/Sequencing, Ordering, Ordinal]
    - id: counting
      title: Counting
    - id: relative_size
      title: Relative Size
      aliases: [Size Recognition, Relative Sizes, Size]

  conditions:
    - id: id
      title: ID
      aliases: [In-distribution concept baseline, In-distribution, ID spatial, Familiar]
    - id: ood
      title: OOD
      aliases: [Concept/compositional transfer, Out-of-distribution, OOD spatial]
    - id: direct
      title: Direct
      aliases: [Matched manipulation control, Direct control]
    - id: ood_paraphrase
      title: OOD paraphrase
      aliases: [Paraphrase of OOD]
    - id: direct_paraphrase
      title: Direct paraphrase
      aliases: [Paraphrase of direct]
    - id: cross_task
      title: Cross-task
      aliases:
        - Cross-task object
        - Cross-task airplane reasoning
        - Cross-task airplane counterfactual
        - Cross-task block reasoning
        - Cross-task object reasoning
        - Cross-task ordinal transfer — red block target
        - Cross-task ordinal counterfactual — red block distractor
        - Cross-task-object directional reasoning
    - id: novel_object
      title: Novel object
      aliases: [Novel-object state reasoning]
    - id: no_intervention
      title: No intervention
      aliases:
        - Goal already satisfied / no movement
        - Invalid ordinal / no-movement diagnostic
        - No valid target / no movement
        - No valid candidate category / no movement
    - id: corrective
      title: Corrective
      aliases: [Violated-relation correction control]

  shared_labels:
    - label: Language robustness
      subtype_words:
        ood_paraphrase: [compositional, transfer, OOD, held-out, withheld]
        direct_paraphrase: [direct, control]

  retired_labels:
    - Exact-scene opposite-direction contrast
    - Juggling-ball-as-reference relational transfer

  pairings:
    direct: ood
    ood_paraphrase: ood
    direct_paraphrase: direct
    corrective: no_intervention

  counterfactual_condition: ood

  # With the modes below, this is the codebook. Raise its version whenever a meaning or a rule changes.
  labelling:
    version: spa-bench 1
    precedence:
      - A failed no-intervention trial is always an unnecessary intervention. Flag what the arm did.
      - Otherwise choose the first event after which success was out of reach, and flag whatever else you saw.
      - A fumble of the right object, followed by taking another, is a grasp failure.
      - A fumble of a wrong object is a wrong object or a wrong instance.
      - A slip that the arm recovered from decides nothing.
    mode_of_condition: {no_intervention: unnecessary}

  failure_modes:
    - id: wrong_object
      title: Wrong object
      key: "1"
      meaning: Took, or tried for, a different kind of object from the one asked for.
    - id: wrong_instance
      title: Wrong instance
      key: "2"
      meaning: Chose the right kind of object, but not the one that was meant.
      aliases: [Same-category wrong instance]
    - id: no_action
      title: No action
      key: "3"
      meaning: Made no move towards the task.
    - id: spatial_outcome
      title: Incorrect spatial outcome
      key: "4"
      meaning: Handled the right object, but left the wrong position or count.
      aliases: ["Correct target, incorrect spatial outcome"]
    - id: grasp
      title: Grasp failure
      key: "5"
      meaning: Got to the right object and could not pick it up.
    - id: drop
      title: Premature release or drop
      key: "6"
      meaning: Had the right object and let it go too soon.
      aliases: [Premature release or dropped object]
    - id: drift
      title: Control drift
      key: "7"
      meaning: Wandered or shook so much that the attempt was spoilt.
      aliases: [Control drift or instability]
    - id: release
      title: Unable to release object
      key: "8"
      meaning: Brought the object to its place and never let go.
      aliases: [Release/retention failure]
    - id: timeout
      title: Timeout
      key: "9"
      meaning: Was on course when time ran out, or finished and did not go home.
      aliases: [Timeout or incomplete execution]
    - id: unnecessary
      title: Unnecessary intervention
      key: "0"
      meaning: Acted when the right answer was to stay still.
    - id: other
      title: Other execution failure
      key: "x"
      meaning: Failed in a way that no other mode describes. Say how in the note.
    - id: unclear
      title: Unclear
      key: "y"
      meaning: The recording does not show why it failed.
      aliases: [Unannotated or unclear]

  # The audit sheets do not tell a wrong object from a wrong instance, so neither mode is assigned.
  broad_failure_modes:
    - id: wrong_target
      title: Wrong target (object or instance)
      aliases: [Wrong target]
