"""Which of a dataset's episodes to take: by number, or by what a study recorded of them."""

from collections.abc import Iterable, Sequence

from proctor.core.errors import ProctorError, unknown
from proctor.datasets.tools.findings import numbered
from proctor.datasets.tools.source import Dataset

type Episodes = str | Iterable[int]
"""Numbers, or text such as `0-9,12`."""


def of_dataset(dataset: Dataset, text: str, where: str) -> set[int]:
    """The dataset's episodes that `0-2, 7` names. A range may span numbers that the dataset skips."""
    indices = dataset.indices
    if not (found := numbered(text, indices[-1] + 1 if indices else 0, where).intersection(indices)):
        raise ProctorError(f"{where}: {dataset.root} has no episode {text}. Choose one that it lists.")
    return found


def by_number(dataset: Dataset, episodes: Episodes | None, drop: Episodes | None) -> set[int]:
    def read(which: Episodes, option: str) -> set[int]:
        text = which if isinstance(which, str) else ",".join(map(str, which))
        return of_dataset(dataset, text, option) if text else set()

    chosen = set(dataset.indices) if episodes is None else read(episodes, "--episodes")
    return chosen - read(drop or "", "--drop")


def by_result(dataset: Dataset, successes: bool, policies: Sequence[str]) -> set[int]:
    """The episodes of a study's scored attempts. Voids and attempts that await a verdict are left out."""
    assert dataset.study
    snapshot = dataset.study.snapshot()
    if policies and snapshot.blind:
        raise ProctorError(
            f"{dataset.study.root} is blind, and choosing by policy would show whose episodes are whose. "
            "Complete the study first, or unblind it with `proctor report --unblind`."
        )
    return {
        attempt.recording.episode_index
        for attempt in snapshot.scored.values()
        if attempt.recording and attempt.recording.episode_index is not None and attempt.verdict
        if (attempt.verdict.success or not successes) and (attempt.policy in policies or not policies)
    }


def require_policies(datasets: Sequence[Dataset], policies: Sequence[str]) -> None:
    known = {policy.name for each in datasets if each.study for policy in each.study.snapshot().policies}
    for name in policies:
        if name not in known:
            raise unknown("policy", name, known)
