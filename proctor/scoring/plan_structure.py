"""The structure of a plan: which trials make up a condition, a pair or a family."""

from collections import defaultdict
from collections.abc import Sequence

from proctor.study.records import Trial
from proctor.study.report_spec import Comparison, ReportSpec


class PlanStructure:
    """An index of a plan's trials by condition, pair and family."""

    def __init__(self, trials: Sequence[Trial], spec: ReportSpec) -> None:
        self.trials = {trial.id: trial for trial in trials}
        self.families = _families(self.trials)
        """Each trial's family, as a number."""
        self._members: dict[str, dict[str, Trial]] = defaultdict(dict)
        for trial in trials:
            self._members[trial.condition][trial.id] = trial
        for subset in spec.subsets:
            links = self.links(subset.paired_from, subset.condition)
            originals = {original.id: original for _, original in links}
            self._members[subset.id] |= self.trials if subset.is_everything else originals

    def select(self, condition: str) -> list[Trial]:
        """The trials of a condition or a subset."""
        return list(self._members[condition].values())

    def links(self, first: str, second: str) -> list[tuple[Trial, Trial]]:
        """Each trial of `first` that is paired with one of `second`, and that partner."""
        partners = self._members[second]
        return [(t, partners[t.paired_with]) for t in self.select(first) if t.paired_with in partners]

    def pairs(self, comparison: Comparison) -> list[tuple[Trial, Trial]]:
        return self.links(comparison.first, comparison.second)


def _families(trials: dict[str, Trial]) -> dict[str, int]:
    """Number each trial's family.

    Trials are in one family if they share a family id, or if a chain of `paired_with` links them.
    """
    neighbours: dict[str, list[str]] = defaultdict(list)
    first_of_family: dict[str, str] = {}
    for trial in trials.values():
        first = first_of_family.setdefault(trial.family, trial.id) if trial.family else trial.id
        for other in {first, trial.paired_with} & trials.keys():
            neighbours[trial.id].append(other)
            neighbours[other].append(trial.id)
    families: dict[str, int] = {}
    for number, start in enumerate(trials):
        waiting = [start]
        while waiting:
            if (name := waiting.pop()) not in families:
                families[name] = number
                waiting += neighbours[name]
    return families
