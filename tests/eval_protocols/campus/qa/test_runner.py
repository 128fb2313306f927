import pytest

from proctor.eval_protocols.campus.qa.runner import UnparseableChoiceError, read_choice

OPTIONS = {"A": "1.5 m", "B": "2.4 m", "C": "Turn left 30 degrees", "D": "Picture D"}


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("B", "B"),
        (" b.\n", "B"),
        ("(A)", "A"),
        ("**C**", "C"),
        ("Option D", "D"),
        ("Picture A", "A"),
        ("B. 2.4 m", "B"),
        ("2.4m", "B"),
        ("B. 2.4 meters", "B"),
        ("The answer is A. No.</think>\nB", "B"),
        ("<|begin_of_box|>B<|end_of_box|>", "B"),
        ("Answer: B\nThe next best answer would be C.", "B"),
        ("Answer: D.\n\nThe second best option is C.", "D"),
        ("turn left 30 degrees.", "C"),
        ("Answer: A", "A"),
        ("ANSWER:c", "C"),
        ("**Answer:** B", "B"),
        ("Answer:\n\nD", "D"),
        ("### Final answer\nD", "D"),
        ("Answer: 1.5 m", "A"),
        ("Answer: A (1.5 m)", "A"),
        ("Answer: B. A tree is about that far away.", "B"),
        ("The answer is A because the tree moved.", "A"),
        ("The answer is **C**, since A is too short.", "C"),
        ("The correct option is (D).", "D"),
        ("I choose B.", "B"),
        ('{"answer": "B"}', "B"),
        ('```json\n{"reason": "A is too near", "answer": "C", "confidence": 0.9}\n```', "C"),
        ("{'answer': 'a'}", "A"),
        ("<answer>D</answer>", "D"),
        ("The final answer is $\\boxed{\\text{C}}$", "C"),
        ("<think>Answer: A</think>B", "B"),
        ("A tree hides the path, so it is far.\nB", "B"),
        ("C\nThe view swings to the left.", "C"),
        ("A. 1.5 m\nB. 2.4 m\nAnswer: B", "B"),
        ("Answer: A\nOn second thoughts it is further.\nAnswer: B", "B"),
        ("Answer: B\nThis answer is based on the tree's size.", "B"),
    ],
)
def test_an_answer_is_read_in_any_usual_form(reply, letter):
    assert read_choice(reply, OPTIONS) == letter


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "A tree stands by a path.",
        "I cannot tell from these pictures.",
        "A or B",
        "B?",
        "Answer: B?",
        "Answer: A or B",
        "Answer: A, B",
        "Answer: A/C",
        "Answer: B (or maybe C)",
        "Answer: AB",
        "Answer: E",
        "Answer: N/A",
        "Answer: A. 2.4 m",
        "Answer: A (2.4 metres), since it is far",
        "Answer: 2 m",
        "Answer: 15 m",
        "Answer: A tree",
        "The answer is a turn.",
        "The answer is not B.",
        "Answer: B is wrong",
        "Answer: A\nNo, wait.\nAnswer: unknown",
        "Answer: A\nAnswer: B or C",
        "A. 1.5 m\nB. 2.4 m",
        "Let me try\nB\nwhich seems too far, so",
        "<think>Perhaps the answer is B",
        "If the answer is B, the tree would be larger, so",
        "I do not think the answer is C.",
        '{"answer": ["A", "B"]}',
        '{"answer": null}',
        "2",
    ],
)
def test_a_reply_that_leaves_doubt_is_never_guessed_at(reply):
    with pytest.raises(UnparseableChoiceError):
        read_choice(reply, OPTIONS)


def test_the_last_line_of_a_reply_that_was_cut_off_is_no_answer():
    assert read_choice("Answer: B\nSince", OPTIONS, cut_off=True) == "B"
    with pytest.raises(UnparseableChoiceError):
        read_choice("The options are:\nA. 1.5 m", OPTIONS, cut_off=True)
