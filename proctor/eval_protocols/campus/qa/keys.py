"""The keys with which a person answers a question."""

from collections.abc import Mapping

from proctor.agents.human import ReplyForm, ReplyKey


def question_form(options: Mapping[str, str]) -> ReplyForm:
    """`options` holds each option's words, by its letter."""
    return ReplyForm(
        tuple(ReplyKey(letter.lower(), words, confirmed=True) for letter, words in options.items()),
        lambda choice: f"Answer: {choice.key.upper()}",
        is_question=True,
    )
