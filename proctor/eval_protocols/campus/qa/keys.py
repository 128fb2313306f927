"""The keys with which a person answers a question."""

from collections.abc import Mapping

from proctor.agents.human import ReplyForm, ReplyKey


def question_form(options: Mapping[str, str], text: str) -> ReplyForm:
    """`options` holds each option's words, by its letter. `text` is the question."""
    return ReplyForm(
        tuple(ReplyKey(letter.lower(), words, confirmed=True) for letter, words in options.items()),
        lambda choice: f"Answer: {choice.key.upper()}",
        task=text,
        is_question=True,
    )
