"""A protocol's ids, with the names that reports print and the spellings that imports accept."""

from proctor.core.values import Frozen


class Term(Frozen):
    id: str
    title: str
    aliases: tuple[str, ...] = ()


class Vocabulary(Frozen):
    """Each list is in the order that reports use."""

    tasks: tuple[Term, ...]
    conditions: tuple[Term, ...]
    failure_modes: tuple[Term, ...]
