# `world` stands for the study's one condition. Its world, caveats and map are added when it is planned.
report:
  title: 360CityArena
  attempts: journeys
  introduction: >-
    An agent walks through a city to find a place, follow directions or a map, count things, name a neighbouring
    shop or work out where it began. Counting earns partial credit, and every other task is right or wrong.
  vocabulary:
    failure_modes:
      - {id: wrong_answer, title: Wrong answer or place, meaning: "The agent answered, and was not right."}
      - {id: step_limit, title: Out of steps, meaning: Its last step was not an answer.}
      - {id: stagnation, title: Stuck, meaning: It repeated one action on one spot until it was stopped.}
      - {id: away_from_goal, title: Walked away from the goal, meaning: Each of several steps in a row led further from the goal.}
      - {id: unusable_replies, title: No usable reply, meaning: Too many replies in a row were not the JSON asked for.}
      - {id: validation_error, title: Answer not checked, meaning: "The answer was not a JSON string, or upstream's judge failed."}
      - {id: unjudged, title: Not judged, meaning: "The judge failed, and the answer awaits rescoring."}
      # Only a rater gives these, in `proctor label`. A label takes the place of the mode above.
      - {id: wrong_turn, title: Wrong turn, meaning: Took a street that led away from the goal or the directions.}
      - {id: misread_map, title: Misread the map, meaning: Placed itself or the goal wrongly on a map.}
      - {id: misrecognised, title: Mistook the place, meaning: Took another shop or landmark for the one asked for.}
      - {id: overlooked, title: Overlooked it, meaning: Had what it needed in view and did not use it.}
      - {id: no_search, title: Did not search, meaning: Answered before it had seen what the task is about.}
      - {id: misused_keys, title: Misused the actions, meaning: Walked on at a junction or chose a street away from one.}
      - {id: circling, title: Went in circles, meaning: Kept turning on the spot or coming back to the same places.}
      - {id: unfair_case, title: Unfair task, meaning: The pictures do not show enough to solve it.}
      - {id: other, title: Other, meaning: Failed in a way that no other mode describes. Say how in the note.}
    labelling:
      version: city 1
      precedence: [Choose the first mistake that it never put right., "Prefer a cause, such as Wrong turn, to an ending, such as Out of steps."]
  metrics:
    - id: official_score
      title: Official score
      meaning: The mean evaluation_score over the scheduled tasks, where one with no result counts 0.
      kind: bounded
      unit: "%"
      of: evaluation_score
      unfinished_as_zero: true
    - id: scored_success
      title: Official success
      meaning: The share of the scheduled tasks that ended in a right answer. A count must be exact.
      kind: rate
      of: success
      unfinished_as_zero: true
    - id: corrected_score
      title: Corrected score
      meaning: >-
        The same episodes, scored on the first answer that the agent meant, however it was written. Tasks lost
        to a fault or to the judge are left out, and a repeated task counts once.
      kind: bounded
      unit: "%"
    - {id: corrected_success, title: Corrected success, kind: rate}
    - {id: evaluation_score, title: Score of finished tasks, kind: bounded, unit: "%"}
    - {id: steps, title: Steps, kind: unbounded, signed: false, better: neither}
    - {id: distance_to_goal_m, title: Distance to the goal, kind: unbounded, signed: false, unit: m, better: lower}
  primary: {condition: world, metric: official_score}
  headline: [world]
  headline_metrics: [official_score, scored_success, corrected_score]
  sections:
    - kind: main_table  # The columns of the paper's Table 2.
      id: main_table
      title: Main table
      caption: Overall results
      condition: world
      row_title: Agent
      columns:
        - {group: Environment Understanding, title: Loc., task: localization, metric: official_score}
        - {group: Environment Understanding, title: Landmark (Lang.), task: landmark_search_language, metric: official_score}
        - {group: Environment Understanding, title: Landmark (Img.), task: landmark_search_image, metric: official_score}
        - {group: Path Reasoning, title: Map Nav., task: map_navigation, metric: official_score}
        - {group: Path Reasoning, title: VLN, task: language_guided_navigation, metric: official_score}
        - {group: Spatial Reasoning, title: Obj. Count, task: counting, metric: official_score}
        - {group: Spatial Reasoning, title: Rel. Reason., task: relational_spatial_reasoning, metric: official_score}
        - {title: Average, task: task_mean, metric: official_score}
    - kind: tasks
      id: families
      title: Score by kind of task
      text: Counting is scored by its mean relative accuracy, and the others by success.
      condition: world
      metric: official_score
    - kind: metrics
      id: scores
      title: Scores in detail
      metrics: [official_score, scored_success, corrected_score, steps, distance_to_goal_m]
      conditions: [world]
      by_task: true
      by_tag: difficulty
    - kind: policies
      id: model_against_model
      title: Model against model
      text: Each pair of agents, task for task.
      condition: world
      metrics: [official_score, corrected_score]
    - kind: changes
      id: correction
      title: What the correction changes
      text: >-
        On the tasks that have both scores. It cannot tell what an agent would have done after a move that was
        rejected, or had it not been stopped on a detour. To find out, run with protocol.rules=corrected.
      conditions: [world]
      changes:
        - {id: corrected_minus_official, title: Corrected minus official, first: corrected_score, second: evaluation_score}
    - kind: flags
      id: flags
      title: Faults of the benchmark
      text: The tasks on which a known fault may have changed the score.
      flags:
        - id: goal_outside_world
          title: Goal outside the world
          meaning: The task cannot be won. The corrected score uses the goal converted from an older unit, which is an inference.
        - id: repeated_task
          title: Repeat of another task
          meaning: It counts twice officially, and once in the corrected score.
        - id: answer_not_text
          title: Answer not a string
          meaning: A JSON number or null scores 0 officially. The corrected score reads it.
        - id: answer_misread
          title: Answer in another form
          meaning: A comma in a cell or a word beside a count scores 0 officially. The corrected score reads it.
        - id: reply_rejected
          title: Readable reply rejected
          meaning: A token in lower case, an untagged fence or prose round the JSON. A rejected answer is corrected, but a rejected move cannot be.
        - id: answer_overridden
          title: Answer overridden
          meaning: AWAY_FROM_GOAL fired as the agent answered. The corrected score takes the answer.
        - id: stopped_on_detour
          title: Stopped while walking away
          meaning: AWAY_FROM_GOAL ended the task, perhaps on a necessary detour. This cannot be corrected.
        - id: away_count_reset
          title: Spared by standing still
          meaning: AWAY_FROM_GOAL would have fired, had a step on the spot not reset its count. Both scores stand.
        - id: judge_needed_more
          title: Judge needed more
          meaning: Its verdict took a retry or over 64 tokens, where upstream might have scored 0. Both scores use the verdict.
        - id: judge_blind_upstream
          title: Anthropic judge
          meaning: Upstream never shows such a judge the answers, so its verdicts there are guesses. Proctor shows them.
        - id: unjudged
          title: Not judged
          meaning: The judge failed. Until it is rescored the answer counts 0 officially, and is left out of the corrected score.
        - id: timed_out
          title: World timed out
          meaning: The attempt is void and is run again. Out of retries, the task counts 0 officially, and is left out of the corrected score.
        - id: missing_reference
          title: Reference image missing
          meaning: The model was not shown the image that the task is about. This cannot be corrected.
    - kind: failures
      id: endings
      title: How the tasks were failed
      condition: world
    - kind: routes
      id: routes
      title: Routes
      condition: world
