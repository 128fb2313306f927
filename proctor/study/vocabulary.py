"""A protocol's ids, with the names that reports print and the spellings that imports accept."""

from proctor.core.values import Frozen


class Term(Frozen):
    id: str
    title: str
    aliases: tuple[str, ...] = ()


class SharedLabel(Frozen):
    """One label that sheets use for several conditions."""

    label: str
    subtype_words: dict[str, tuple[str, ...]]
    """Each condition that it can mean, with the words in a row's subtype that point to it."""


class Vocabulary(Frozen):
    """Each list is in the order that reports use."""

    tasks: tuple[Term, ...]
    conditions: tuple[Term, ...]
    failure_modes: tuple[Term, ...]
    broad_failure_modes: tuple[Term, ...] = ()
    """Labels from elsewhere that span several failure modes. They are stored and reported as they are."""
    shared_labels: tuple[SharedLabel, ...] = ()
    retired_labels: tuple[str, ...] = ()
    """Conditions of earlier designs, which match none of today's."""
    pairings: dict[str, str] = {}
    """Each condition whose trials are paired, and the condition of the trial that they are paired with."""
    counterfactual_condition: str = ""
    """Trials of this condition that share a scene form a counterfactual family."""
