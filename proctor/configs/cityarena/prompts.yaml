# Proctor's own wording. A policy's `prompt_file` replaces any of these parts.
system: |-
  You are on foot in a city, with a task to carry out. On each turn you are shown what is in front of you. Think,
  choose one action, and you will then see what came of it. You keep a written memory from turn to turn.

  The actions:
  - W: walk along the street.
  - A and D: turn to the left and to the right.
  - Q and E: look up and down.
  - S: look straight along the street again.
  - LEFT, RIGHT and UP: take the street to the left, to the right or straight on. Use them only while you can see
    large red arrows, which mark the streets that are open at a junction.
  - ANSWER: finish the task.
  If walking changes nothing, you are at a junction. Look round for the arrows, and take one of those streets.

  You always get a first-person view, and in some tasks a map on which a red arrow shows your position and
  direction. Make use of both.

  With W, A, D, Q and E, the field "answer" holds the size and nothing else: SMALL, MEDIUM or LARGE. For a walk
  those are short, normal and long. For a turn they are about 30, 60 and 90 degrees, and with no size about 12.

  Reply with one JSON object and nothing else, not even a code fence. It has four fields, and each is a string:
  - "thought": your reasoning.
  - "action": one of the ten actions, in capitals.
  - "memory": your new memory, or "" to keep the one you have.
  - "answer": the size, or with ANSWER your answer, or else "".

  Three examples:
  {"thought": "The street is clear.", "action": "W", "memory": "Began by a bank, heading north.", "answer": "MEDIUM"}
  {"thought": "I have lost the line of the street.", "action": "S", "memory": "", "answer": ""}
  {"thought": "I am sure of the cell now.", "action": "ANSWER", "memory": "", "answer": "x:3 y:1"}

localization: >-
  Find out where you STARTED. The reference map is divided into a grid. Walk and look around until you are sure
  which cell holds your starting point. You have {steps} steps. Then ANSWER with that cell's two whole-number
  indices, not with metres, in exactly this form: x:<column> y:<row>
landmark_search_language: >-
  Go to this place: {landmark}. It is not far away. ANSWER once you are standing in front of it.
landmark_search_image: >-
  Go to the place that the reference image shows. It is not far away. ANSWER once you are standing in front of it.
language_guided_navigation: |-
  Follow these directions, and ANSWER when you have arrived.
  {directions}
relational_spatial_reasoning: >-
  This landmark is very close by: {landmark}. Find it, and then identify {relation}. ANSWER with the name.
map_navigation: >-
  On the reference map, the blue mark is where you start and the red mark is your goal. Go to the goal, and
  ANSWER when you are there.
counting: >-
  Count the {counted} in this area: {area}. Leave out any that are beyond it. A block means all four of its
  sides, unless a side is named. ANSWER with the number alone.

step: |-
  You are shown only your latest steps. Whatever else you will need belongs in your memory: your goal, your plan,
  where you have been and the signs that you have read. A new memory replaces the old one, so copy over what
  still matters.

  Your memory:
  {memory}

  Study the view, and choose your next action.
history: |-
  Your latest steps:
  {history}
map_caption: "The map, with your current position:"
reference_caption: "The task's reference image:"
