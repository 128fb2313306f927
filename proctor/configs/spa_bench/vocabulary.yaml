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

  failure_modes:
    - id: wrong_object
      title: Wrong object
    - id: wrong_instance
      title: Wrong instance
      aliases: [Same-category wrong instance]
    - id: no_action
      title: No action
    - id: spatial_outcome
      title: Incorrect spatial outcome
      aliases: ["Correct target, incorrect spatial outcome"]
    - id: grasp
      title: Grasp failure
    - id: drop
      title: Premature release or drop
      aliases: [Premature release or dropped object]
    - id: drift
      title: Control drift
      aliases: [Control drift or instability]
    - id: release
      title: Unable to release object
      aliases: [Release/retention failure]
    - id: timeout
      title: Timeout
      aliases: [Timeout or incomplete execution]
    - id: unnecessary
      title: Unnecessary intervention
    - id: other
      title: Other execution failure
    - id: unclear
      title: Unclear
      aliases: [Unannotated or unclear]

  # The audit sheets do not tell a wrong object from a wrong instance, so neither is claimed.
  broad_failure_modes:
    - id: wrong_target
      title: Wrong target (object or instance)
      aliases: [Wrong target]
