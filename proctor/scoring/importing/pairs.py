"""Which trial each one is compared with, from references that sheets do not use consistently."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from proctor.core.errors import ProctorError
from proctor.scoring.importing.claims import TrialClaim
from proctor.scoring.importing.findings import Findings
from proctor.study.records import Trial


def settle_condition(claim: TrialClaim, claims: Mapping[str, TrialClaim], pairings: Mapping[str, str]) -> str:
    """A shared label that the subtype left open is settled by the reference, if only one reading fits it."""
    if not claim.conditions:
        raise ProctorError("The row names no condition. Give one in a Condition column.")
    options = sorted(claim.conditions)
    if len(options) > 1 and (cited := claims.get(claim.reference)):
        fitting = [option for option in options if cited.conditions & _citable(option, pairings)]
        options = fitting or options
    if len(options) > 1:
        raise ProctorError(
            f"The row's condition could be {' or '.join(options)}, and its subtype does not say which. "
            "Write one of them as the condition."
        )
    return options[0]


def _citable(condition: str, pairings: Mapping[str, str]) -> set[str]:
    """A row cites its partner, or the root of its family, which is its partner's partner."""
    partner = pairings.get(condition, "")
    return {partner, pairings.get(partner, "")} - {""}


class Pairer:
    def __init__(self, trials: Mapping[str, Trial], pairings: Mapping[str, str], findings: Findings) -> None:
        """A trial that is already stored comes with its `paired_with`."""
        self._trials, self._pairings, self._findings = trials, pairings, findings
        self._partners: dict[str, str] = {}
        self._paired_to: dict[tuple[str, str], str] = {}
        self._in_family: dict[tuple[str, str], list[str]] = defaultdict(list)
        for trial in trials.values():
            if trial.family:
                self._in_family[trial.family, trial.condition].append(trial.id)
            if trial.paired_with:
                self._join(trial, trial.paired_with)

    def partners(self, claims: Iterable[TrialClaim]) -> dict[str, str]:
        """References from unpaired conditions, such as those to training episodes, are passed over."""
        paired = [claim for claim in claims if self._trials[claim.id].condition in self._pairings]
        for claim in sorted(paired, key=self._turn):
            trial = self._trials[claim.id]
            with self._findings.at(claim.where):
                if claim.reference:
                    self._join(trial, self._cited(trial, claim.reference))
                elif trial.id not in self._partners:
                    self._pair_by_family(trial, claim.where)
        return self._partners

    def _turn(self, claim: TrialClaim) -> tuple[int, bool]:
        """Partners go before those that reach them through a root, and references before families."""
        return len(_citable(self._trials[claim.id].condition, self._pairings)), not claim.reference

    def _cited(self, trial: Trial, reference: str) -> str:
        wanted, cited = self._pairings[trial.condition], self._trials.get(reference)
        cure = f"Refer to the {wanted} trial that it is compared with."
        if cited is None or cited.task != trial.task:
            raise ProctorError(f"The row refers to {reference!r}, which is no trial of {trial.task}. {cure}")
        if cited.condition != wanted:
            through_root = self._paired_to.get((cited.id, wanted))
            if through_root is None:
                raise ProctorError(
                    f"This {trial.condition} row refers to {cited.id}, which is {cited.condition}. {cure}"
                )
            cited = self._trials[through_root]
        at_home = self._in_family.get((trial.family, wanted))
        if at_home and cited.family not in ("", trial.family):
            raise ProctorError(
                f"The row refers to {cited.id}, of the family {cited.family}, though its own family "
                f"has {' and '.join(at_home[:4])}. Correct the reference or the family."
            )
        return cited.id

    def _pair_by_family(self, trial: Trial, where: str) -> None:
        wanted = self._pairings[trial.condition]
        candidates = self._in_family.get((trial.family, wanted), [])
        if len(candidates) == 1 and len(self._in_family[trial.family, trial.condition]) == 1:
            self._join(trial, candidates[0])
        else:
            self._findings.note(
                where, f"No reference pairs this {trial.condition} trial, so paired comparisons leave it out."
            )

    def _join(self, trial: Trial, partner: str) -> None:
        if (before := self._partners.setdefault(trial.id, partner)) != partner:
            raise ProctorError(
                f"Trial {trial.id} is paired with {partner} here, but with {before} elsewhere. "
                "Correct the reference."
            )
        if (rival := self._paired_to.setdefault((partner, trial.condition), trial.id)) != trial.id:
            raise ProctorError(
                f"The {trial.condition} trials {rival} and {trial.id} are both paired with {partner}, "
                "which would count it twice. Correct one reference."
            )
