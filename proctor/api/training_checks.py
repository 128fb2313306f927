"""What `proctor train` checks of its datasets before a run begins: damage, and Spa-Bench's audit."""

from collections.abc import Callable, Sequence
from pathlib import Path

from proctor.api.auditing import audit_opened
from proctor.collection.dataset import read_plan
from proctor.core.errors import ProctorError
from proctor.core.utils.nested import listed
from proctor.core.utils.words import counted
from proctor.datasets.decisions import Decisions
from proctor.datasets.tools.compatibility import marks_interventions
from proctor.datasets.tools.findings import DatasetFinding
from proctor.datasets.tools.metadata import HAS_INTERVENTION
from proctor.datasets.tools.selection import by_result
from proctor.datasets.tools.source import Dataset
from proctor.datasets.tools.verify import verify
from proctor.policies.training_record import TrainingRecord

_AUDITS = {
    "leak": "LEAKED, since its prompts hold a withheld cell or an evaluation paraphrase",
    "unproven": "unproven, since no leak was found but there are warnings",
    "unrelated": "nothing proved, since no prompt was read as a task with withheld cells",
    "clean": "clean, with no withheld cell or evaluation paraphrase in its prompts",
}
"""The worst verdict first."""
_NO_LEAK_FOUND = "unproven, since no study was named, though no leak was found"
_WITHOUT_SPA_BENCH = {"unrelated": "nothing proved, since no study was named", "unproven": _NO_LEAK_FOUND}
"""What is recorded of the audit of a dataset that is not known to be Spa-Bench's."""

type Say = Callable[[str], None]


def require_sound(dataset: Dataset, decisions: Decisions, say: Say, *, named: bool) -> None:
    """Refuse damage, and pass on the warnings, of the episodes that are not dropped."""

    def remaining(findings: Sequence[DatasetFinding]) -> list[str]:
        left = [(each, tuple(sorted(set(each.episodes) - decisions.dropped))) for each in findings]
        # A fault of a whole file is also reported for each of its episodes.
        of_the_dropped = {each.text for each, episodes in left if each.episodes and not episodes}
        return [
            str(DatasetFinding(each.text, episodes))
            for each, episodes in left
            if episodes or each.text not in of_the_dropped
        ]

    verification = verify(dataset, False, lambda progress: None)
    if errors := remaining(verification.errors):
        raise ProctorError(
            f"{dataset.root} is not fit to train on:\n{listed(errors)}\n"
            "Restore it, or drop those episodes in `proctor review`."
        )
    for warning in remaining(verification.warnings):
        say(f"Warning{f' about {dataset.name}' if named else ''}: {warning}")
    if failed := _failed_attempts(dataset) - decisions.dropped:
        say(
            f"Warning: {dataset.root} has {counted(len(failed), 'attempt')} that did not succeed, which will "
            "be imitated like demonstrations. Drop them in `proctor review` or, for a study, train on what "
            "`proctor dataset merge STUDY NEW --successes` writes."
        )


def _failed_attempts(dataset: Dataset) -> set[int]:
    """A study's, voids included, or those of its released copy. A takeover's mistakes are left out anyway."""
    if dataset.study:
        return set(dataset.indices) - by_result(dataset, successes=True, policies=())
    has_marks = marks_interventions(dataset.info)
    return {
        episode.index
        for episode in dataset.episodes()
        if episode.listed.get("success") is False
        and (not has_marks or episode.listed.get(HAS_INTERVENTION) is False)
    }


def audited(
    sources: Sequence[tuple[Dataset, Decisions]], study: str | Path | None, say: Say, *, allow_leaks: bool
) -> str:
    """Refuse prompts that leak what Spa-Bench withholds. Returns the finding to record.

    Of a lab's own task nothing is said, since it may well mention a cup or a bowl.
    """
    datasets = [dataset for dataset, _ in sources]
    is_spa_bench = study is not None or any(map(_follows_spa_bench, datasets))
    is_own_task = not is_spa_bench and all(dataset.protocol for dataset in datasets)
    audits = [audit_opened(dataset, decisions, study=study) for dataset, decisions in sources]
    for dataset, audit in zip(datasets, audits, strict=True):
        if audit.errors and not allow_leaks and not is_own_task:
            raise ProctorError(
                f"{dataset.root} would teach what Spa-Bench withholds:\n"
                f"{listed([str(error) for error in audit.errors])}\n"
                "Mask those prompts with `proctor dataset relabel`, or add allow_leaks=true, which reports "
                "show. If it is for another evaluation, name that study with --study."
            )
    worst = min(audits, key=lambda audit: list(_AUDITS).index(audit.verdict))
    finding = f"{_AUDITS[worst.verdict]}. Checked against {worst.design}"
    sound = "The datasets are sound." if sources[1:] else "The dataset is sound."
    if not is_spa_bench and (is_own_task or worst.verdict != "leak"):
        say(sound)
        if worst.verdict == "clean" and is_own_task:
            return _NO_LEAK_FOUND
        return _WITHOUT_SPA_BENCH.get(worst.verdict, finding)
    for audit in audits:
        for warning in () if audit.verdict == "unrelated" else (*audit.errors, *audit.warnings):
            say(f"Warning: {warning}")
    say(f"{sound} Audit: {finding}.")
    return finding


def with_parents_audit(finding: str, parent: TrainingRecord | None) -> str:
    """Weights keep what they were taught, so a run is no cleaner than the checkpoint that it starts from."""
    if parent and parent.audit.startswith("LEAKED"):
        return finding if finding.startswith("LEAKED") else "LEAKED, by the checkpoint that it started from"
    if finding.startswith("clean") and not (parent and parent.audit.startswith("clean")):
        return "unproven, since its own prompts are clean but those of its parent checkpoint may not be"
    return finding


def _follows_spa_bench(dataset: Dataset) -> bool:
    """A free instruction is recorded under the default protocol, but follows none."""
    plan = read_plan(dataset.root)
    return (dataset.protocol or {}).get("name") == "spa_bench" and not (plan and plan.free)
