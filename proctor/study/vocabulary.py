"""A protocol's ids, with the names that reports print and the spellings that imports accept."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, model_validator

from proctor.core.values import Frozen
from proctor.study.codebook import MODE_KEYS, Codebook, CodebookMode, CodebookRules
from proctor.study.labels import UNSETTLED


class Term(Frozen):
    """A task, condition or failure mode: its id, its printed title and the other spellings to accept."""

    id: str
    title: str
    aliases: tuple[str, ...] = ()


class FailureMode(Term):
    """A failure mode, with its meaning and its keyboard key."""

    model_config = ConfigDict(from_attributes=True)  # Also accepts a plain `Term`.

    key: Annotated[str, BeforeValidator(lambda key: str(key).lower())] = ""
    """One of `MODE_KEYS`. The default is the next free key."""
    meaning: str = ""


class SharedLabel(Frozen):
    """One label that sheets use for several conditions."""

    label: str
    subtype_words: dict[str, tuple[str, ...]]
    """Each condition that it can mean, with the words in a row's subtype that point to it."""


class Vocabulary(Frozen):
    """A protocol's tasks, conditions and failure modes. Each list is in the order that reports use."""

    tasks: tuple[Term, ...]
    conditions: tuple[Term, ...]
    failure_modes: tuple[FailureMode, ...]
    labelling: CodebookRules = CodebookRules()
    broad_failure_modes: tuple[Term, ...] = ()
    """Labels from elsewhere that span several failure modes. They are stored and reported as they are."""
    shared_labels: tuple[SharedLabel, ...] = ()
    retired_labels: tuple[str, ...] = ()
    """Conditions of earlier designs that match no current condition."""
    pairings: dict[str, str] = {}
    """Each condition whose trials are paired, and the condition of the trial that they are paired with."""
    counterfactual_condition: str = ""
    """Trials of this condition that share a scene form a counterfactual family."""

    @property
    def reported_modes(self) -> tuple[Term, ...]:
        """Every value that a failure's mode can have."""
        return (*self.failure_modes, *self.broad_failure_modes, Term(id=UNSETTLED, title="Raters disagree"))

    @property
    def codebook(self) -> Codebook:
        taken = {mode.key for mode in self.failure_modes}
        free = (key for key in MODE_KEYS if key not in taken)
        modes = tuple(
            CodebookMode(id=mode.id, title=mode.title, key=mode.key or next(free, ""), meaning=mode.meaning)
            for mode in self.failure_modes
        )
        # A lab that replaces the modes keeps the protocol's rules, some of which then name no mode.
        ids = {mode.id for mode in modes}
        fixed_modes = {
            condition: mode for condition, mode in self.labelling.mode_of_condition.items() if mode in ids
        }
        return Codebook(**self.labelling.model_dump() | {"mode_of_condition": fixed_modes}, modes=modes)

    @model_validator(mode="after")
    def _keys_are_usable(self) -> Self:
        keys = [mode.key for mode in self.failure_modes if mode.key]
        for key in keys:
            if key not in MODE_KEYS:
                raise ValueError(f"a failure mode's key is one of {' '.join(MODE_KEYS)}, not {key!r}")
            if keys.count(key) > 1:
                raise ValueError(f"two failure modes have the key {key!r}")
        return self


def titles(terms: Sequence[Term], used: Iterable[str]) -> dict[str, str]:
    """The title of each id used, in the vocabulary's order. Ids that the vocabulary lacks come last."""
    present = dict.fromkeys(used)
    known = {term.id: term.title for term in terms if term.id in present}
    return known | {name: name or "Unnamed" for name in present if name not in known}
