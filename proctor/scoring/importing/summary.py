"""What an import did."""

from dataclasses import dataclass

from proctor.core.utils.words import counted


@dataclass(frozen=True)
class ImportSummary:
    """The counts of what an import added and skipped.

    A row with one column per policy counts once for each policy.
    """

    trials: int
    results: int
    corrections: int
    labels: int
    not_collected: int
    already_present: int
    notes: tuple[str, ...]
    rollouts: int = 0
    """The episodes imported from a dataset."""

    def describe(self) -> str:
        """The summary as plain text. It quotes users' words, so print it without markup."""
        added = [
            counted(count, noun)
            for count, noun in (
                (self.trials, "trial"),
                (self.results, "result"),
                (self.corrections, "correction"),
                (self.labels, "failure label"),
                (self.rollouts, "rollout"),
            )
            if count
        ]
        skipped = [
            f"{count:,} {reason}"
            for count, reason in (
                (self.already_present, "already present"),
                (self.not_collected, "not collected"),
            )
            if count
        ]
        headline = f"Added {', '.join(added) or 'nothing'}."
        if skipped:
            headline += f" Skipped {' and '.join(skipped)}."
        return "\n".join([headline, *(f"  {note}" for note in self.notes)])
