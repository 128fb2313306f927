"""Matching the text in a sheet's cells to the ids and names that a study stores."""

import re
import unicodedata
from collections.abc import Iterable

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.study.snapshot import Snapshot
from proctor.study.vocabulary import Term

_OUTCOMES: dict[str, bool | None] = {
    **dict.fromkeys(("success", "successful", "succeeded", "pass", "passed", "1", "true", "yes", "y"), True),
    **dict.fromkeys(("failure", "fail", "failed", "0", "false", "no", "n"), False),
    **dict.fromkeys("✓✔✅", True),
    **dict.fromkeys("✗✘❌", False),
    **dict.fromkeys(("", "notcollected", "notrun", "n/a", "na", "-"), None),
}
_GAP = re.compile(r"(?<=\D)[\s_-]+(?=.)|(?<=.)[\s_-]+(?=\D)")
_SIGN = re.compile(r"(?:^|(?<=/))-(?=\d)")
_GAP_IN_OUTCOME = re.compile(r"(?<=not)[\s_-]+")


def is_outcome(text: str) -> bool:
    return _outcome_key(text) in _OUTCOMES


def outcome(text: str) -> bool | None:
    """Whether a cell says success. None means that the result has not been collected."""
    if not is_outcome(text):
        raise ProctorError(f"{text!r} is not an outcome. Write Success, Failure or Not collected.")
    return _OUTCOMES[_outcome_key(text)]


def _outcome_key(text: str) -> str:
    # Stricter than spelling_key, which would pass "Success?" and "-1".
    return _GAP_IN_OUTCOME.sub("", text.casefold().removesuffix("."))


class UserNames:
    """A set of names chosen by users. Names that differ only in case, spacing or a full stop are one."""

    def __init__(self, stored: Iterable[str]) -> None:
        self._stored = dict.fromkeys(stored)
        self._by_key = {self._key(name): name for name in self._stored}

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._by_key

    def canonical(self, name: str) -> str:
        """The stored spelling of a name, or else the first spelling seen."""
        return name if name in self._stored else self._by_key.setdefault(self._key(name), name)

    @staticmethod
    def _key(name: str) -> str:
        # A gap between digits stays: run-1-11 is not run-11-1. So does a sign: A/-45 is not A/45.
        folded = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        return _GAP.sub("", _SIGN.sub("\N{MINUS SIGN}", folded))


class Terms:
    """Looks up the ids of one list of a vocabulary, by any accepted spelling."""

    def __init__(self, kind: str, terms: Iterable[Term]) -> None:
        self._kind = kind
        self._ids = {
            self._key(spelling): term.id
            for term in terms
            for spelling in (*term.aliases, term.title, term.id)
        }

    def find(self, text: str) -> str:
        """The id, or "" for an unknown spelling."""
        return self._ids.get(self._key(text), "")

    def add(self, name: str, spelling: str) -> None:
        self._ids |= dict.fromkeys(map(self._key, (name, spelling)), name)

    def require(self, text: str) -> str:
        if found := self.find(text):
            return found
        raise unknown(self._kind, text, set(self._ids.values()))

    @staticmethod
    def _key(text: str) -> str:
        return ("-" if _SIGN.match(text) else "") + spelling_key(text)


class Aliases:
    """The accepted spellings of a study's tasks, conditions and failure modes."""

    def __init__(self, study: Snapshot) -> None:
        vocabulary = study.manifest.report.vocabulary
        stored = [Term(id=task, title=task) for task in sorted({trial.task for trial in study.trials})]
        self.tasks = Terms("task", (*stored, *vocabulary.tasks))
        self.failure_modes = Terms("failure mode", vocabulary.reported_modes)
        self._conditions = Terms("condition", vocabulary.conditions)
        self._shared = {spelling_key(shared.label): shared for shared in vocabulary.shared_labels}
        self._retired = set(map(spelling_key, vocabulary.retired_labels))

    def conditions(self, label: str, subtype: str) -> frozenset[str]:
        """The conditions that a row can mean.

        There are several if its label is shared and its subtype does not decide.
        """
        key = spelling_key(label)
        if key in self._retired:
            raise ProctorError(
                f"The condition {label!r} belongs to an earlier design and matches none of today's. "
                "Write the condition that you want it counted as, or delete its rows."
            )
        if key not in self._shared:
            return frozenset({self._conditions.require(label)})
        options, padded = self._shared[key].subtype_words, f"_{normalise(subtype)}_"
        pointed_to = frozenset(
            condition
            for condition, words in options.items()
            if any(f"_{normalise(word)}_" in padded for word in words)
        )
        return pointed_to or frozenset(options)
