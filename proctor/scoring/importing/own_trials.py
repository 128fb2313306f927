"""Which trial a row of a lab's own sheet is about.

Numbers may restart for each policy, condition or factor, so a trial is its number together with all of those
but the policy. The second trial of a task with the number 7 has the id `task-007~2`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from proctor.core.errors import ProctorError
from proctor.core.utils.spreadsheets import spelling_key
from proctor.scoring.importing.messages import ImportMessages
from proctor.study.records import Trial
from proctor.study.snapshot import Slot

ALL_CONDITIONS = "all"
"""The subset that pools a lab's conditions, which is also the condition of a trial that states none."""

_SUFFIX = re.compile(r"~\d+$")


class TrialIndex:
    """Finds or adds the trial of each row."""

    def __init__(self, trials: Iterable[Trial], held: Iterable[Slot]) -> None:
        """`held` are the policies and trials that already have a result or a rollout."""
        self.added: list[Trial] = []
        self._held = set(held)
        self._trials: dict[str, Trial] = {}
        self._numbered: dict[str, list[Trial]] = defaultdict(list)
        self._facts: dict[str, dict[str, str]] = {}
        self._claimed: dict[Slot, dict[str, str]] = {}
        self._passed: list[tuple[str, str, Trial, Trial]] = []
        for trial in trials:
            self._remember(trial)

    def find(self, policy: str, row: Trial, where: str, messages: ImportMessages) -> str:
        """The id of the trial that `row` describes. The row's own id holds its task and number."""
        siblings, facts = self._numbered[_SUFFIX.sub("", row.id)], _facts(row)
        held = [trial for trial in siblings if (policy, trial.id) in self._held]
        equal = [trial for trial in siblings if self._facts[trial.id] == facts]
        agreeing = [trial for trial in equal if trial in held] or [
            trial
            for trial in held
            if not _differences(self._facts[trial.id], facts)
            and self._claimed.get((policy, trial.id), facts) == facts
        ]
        if agreeing[1:]:
            raise ProctorError(
                f"The row could be {' or '.join(trial.id for trial in agreeing[:3])} of {policy}. "
                "Keep the columns that tell them apart."
            )
        found = next(iter(agreeing or equal), None) or self._add(row)
        if not agreeing:
            self._passed += [(where, policy, trial, row) for trial in held]
        elif lacking := sorted(facts.keys() - self._facts[found.id].keys()):
            messages.note(
                where,
                f"The trial is stored without a {' or '.join(lacking)}, and stays so. "
                "To use the sheet's, import all the files into a new study.",
            )
        self._claimed[policy, found.id] = facts
        return found.id

    def hold_claimed(self) -> None:
        """Let later rows refer to the results that have been read, as a sheet of failure modes does."""
        self._held |= self._claimed.keys()

    def of_rollout(self, policy: str, numbered: str) -> str:
        """The trial of a dataset's episode: the one with that policy's result, or one with no factors."""
        siblings = self._numbered[numbered]
        held = [trial.id for trial in siblings if (policy, trial.id) in self._held]
        if held[1:]:
            raise ProctorError(
                f"{policy} has several results numbered {numbered}, so its episode could belong to any. "
                "Number the sheet's rows as the dataset does, and import both into a new study."
            )
        plain = (trial.id for trial in siblings if self._facts[trial.id].keys() <= {"prompt"})
        return held[0] if held else next(plain, None) or self._free_id(numbered)

    def refuse_edited_trials(self, messages: ImportMessages) -> None:
        """Refuse a row that may be an edit of a stored one, since adding it would count a rollout twice."""
        for where, policy, stored, row in self._passed:
            if (policy, stored.id) not in self._claimed:
                names = _differences(self._facts[stored.id], _facts(row)) or ["factor"]
                messages.problem(
                    where,
                    f"The study has this trial of {policy} with another {' and '.join(names)}. If the row is "
                    "another rollout, give it a number of its own, or name the earlier file too. "
                    "If it is a correction, import into a new study.",
                )

    @property
    def all_shared(self) -> bool:
        """Whether every policy has the same trials."""
        slots = self._held | self._claimed.keys()
        return len(slots) == len({policy for policy, _ in slots}) * len({trial for _, trial in slots})

    def unshared(self) -> list[str]:
        """What keeps policies from sharing trials that have the same task and number."""
        policies = defaultdict(set)
        for policy, trial in self._held | self._claimed.keys():
            policies[trial].add(policy)
        names: set[str] = set()
        for first, *others in filter(None, self._numbered.values()):
            for other in others:
                if policies[first.id].isdisjoint(policies[other.id]):
                    ours, theirs = self._facts[first.id], self._facts[other.id]
                    names |= {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
        return sorted(names)

    def _add(self, row: Trial) -> Trial:
        self.added.append(trial := row.model_copy(update={"id": self._free_id(row.id)}))
        self._remember(trial)
        return trial

    def _free_id(self, wanted: str) -> str:
        ids = (f"{_SUFFIX.sub('', wanted)}~{number}" if number > 1 else wanted for number in count(1))
        return next(name for name in ids if name not in self._trials)

    def _remember(self, trial: Trial) -> None:
        self._trials[trial.id], self._facts[trial.id] = trial, _facts(trial)
        self._numbered[_SUFFIX.sub("", trial.id)].append(trial)


def _facts(trial: Trial) -> dict[str, str]:
    """All that is stated about a trial, apart from its number."""
    stated = trial.tags | {
        "condition": "" if trial.condition == ALL_CONDITIONS else trial.condition,
        "prompt": spelling_key(trial.instruction),
        "family": trial.family,
        "repeat": str(trial.repeat or ""),
    }
    return {name: value for name, value in stated.items() if value}


def _differences(first: dict[str, str], second: dict[str, str]) -> list[str]:
    return [name for name, value in first.items() if second.get(name, value) != value]
