# What Spa-Bench's report shows. It is frozen with each study; docs/reference/report.md explains the keys.
report:
  title: Spa-Bench
  introduction: >-
    Did the policy understand the instruction, or merely move well? Direct prompts need no spatial reasoning,
    so they test manipulation alone. In-distribution (ID) prompts use a spatial concept as training did.
    Out-of-distribution (OOD) prompts use it in a combination that training withheld.

  primary: {condition: ood, comparisons: [direct_vs_ood]}
  headline: [direct, id, ood]

  subsets:
    - {id: ood_matched, title: "OOD, matched scenes", condition: ood, paired_from: direct}
    - {id: ood_paraphrase_original, title: "OOD, before rewording", condition: ood, paired_from: ood_paraphrase}
    - {id: direct_paraphrase_original, title: "Direct, before rewording", condition: direct, paired_from: direct_paraphrase}

  task_groups:
    - id: five_without_object_state
      title: All but Object State
      tasks: [counting, ordinal_position, referential_description, relational_placement, relative_size]
      conditions: [id, cross_task]
    - id: four_non_relational
      title: All but Relational Placement
      tasks: [counting, object_state, ordinal_position, referential_description]
      conditions: [no_intervention]

  comparisons:
    - {id: direct_vs_ood, title: Direct minus OOD, first: direct, second: ood}
    - {id: ood_paraphrase_vs_original, title: Reworded minus original OOD, first: ood_paraphrase, second: ood}
    - {id: direct_paraphrase_vs_original, title: Reworded minus original direct, first: direct_paraphrase, second: direct}
    - {id: corrective_vs_satisfied, title: Corrective minus already satisfied, first: corrective, second: no_intervention}

  sections:
    - kind: rates
      id: success_by_task
      title: Success by task
      conditions: [direct, id, ood]
      by_task: true
    - kind: paired
      id: matched_gap
      title: Understanding or manipulation?
      text: >-
        Each direct trial repeats an OOD scene with a prompt that needs no spatial reasoning. A positive gap
        means that the policy could make the movement more often than it could work out which one was asked for.
      comparisons: [direct_vs_ood]
      by_task: true
    - kind: policies
      id: policy_against_policy
      title: Policy against policy
      text: Each pair of policies, on the OOD trials that both were scored on.
      condition: ood
    - kind: paired
      id: paraphrases
      title: Rewording
      text: The same scene and the same request, in words that training never used.
      comparisons: [ood_paraphrase_vs_original, direct_paraphrase_vs_original]
    - kind: rates
      id: unfamiliar_objects
      title: Objects from elsewhere
      text: >-
        Cross-task trials bring in an object that training showed only in another task, and novel-object
        trials one that it never showed. Their scenes are not matched to the ID trials beside them.
      conditions: [id, cross_task, novel_object]
      about: [cross_task, novel_object]
      by_task: true
      total: five_without_object_state
    - kind: rates
      id: no_intervention
      title: Knowing when to stay still
      text: >-
        The goal already holds, or nothing fits the description, so the right answer is not to move. A policy
        that never moves passes all of these: read them beside the corrective trials.
      conditions: [no_intervention]
      by_task: true
      total: four_non_relational
    - kind: paired
      id: corrective
      title: Knowing when to correct
      text: The same prompt and objects twice. In one scene the relation already holds, and in the other it does not.
      comparisons: [corrective_vs_satisfied]
    - kind: consistency
      id: counterfactual_family_consistency
      title: Counterfactual consistency
      text: >-
        A counterfactual family is one scene with several prompts and different right answers. It is consistent
        when every member succeeds, which no fixed habit can achieve.
      tag: counterfactual
    - kind: failures
      id: failure_modes
      title: How the policies failed
      text: Each failure has one mode, the earliest event that made success impossible.
      condition: ood
    - kind: matrices
      id: concept_matrix
      title: Concept matrices
      text: >-
        Success on ID and OOD trials for each combination of concept and argument. The plan says which cells
        are withheld; Proctor has not checked that against any policy's training data.
      conditions: [id, ood]
