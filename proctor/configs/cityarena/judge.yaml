# Proctor's own wording. `protocol.judge_prompt` replaces any of these parts.
system: >-
  You mark answers to questions about a city. Decide whether the answer given is right. A different name for the
  same place, such as a translation, another spelling or a common short form, is right too.
answers: |-
  The right answer: {expected}
  The answer given: {answer}
verdict: 'Reply with "is_correct: True" or "is_correct: False".'
