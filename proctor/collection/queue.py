"""What to demonstrate next, and how much has been."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from proctor.arm.protocol import ArmRules
from proctor.collection.dataset import Collection
from proctor.core.tabletop import Scene
from proctor.study.records import Trial


def free_trial(instruction: str, episode_index: int) -> Trial:
    return Trial(id=f"episode-{episode_index:04d}", task="free", condition="free", instruction=instruction)


def scenes_for(
    instruction: str, trials: Sequence[Trial], scene: Callable[[Trial], Scene | None]
) -> list[Scene]:
    """The twin cannot build a scene from words, so it borrows those with most of the objects named."""
    words = instruction.casefold()

    def fit(candidate: Scene) -> tuple[int, int, bool]:
        items = [placed.item for placed in candidate.placements if not placed.in_bowl]
        names, categories = {item.name for item in items}, {item.category for item in items}
        return (
            sum(name.casefold() in words for name in names),
            sum(category.casefold() in words for category in categories),
            len(items) == len(candidate.placements),
        )

    scenes = list(filter(None, map(scene, trials)))
    best = max(map(fit, scenes), default=None)
    return [candidate for candidate in scenes if fit(candidate) == best]


class DemoQueue:
    """The demonstrations still to give. `instruction` and `scenes` are for a collection with no plan."""

    def __init__(
        self, collection: Collection, rules: ArmRules, instruction: str, scenes: Sequence[Scene]
    ) -> None:
        self._collection, self._rules = collection, rules
        self._instruction, self._scenes = instruction, scenes
        self.free = collection.plan.free
        last = [take.trial for take in collection.kept[-1:]]
        self.task = next((trial.task for trial in collection.plan.trials if trial.id in last), "")
        """The task that goes first, for as long as any of it has not been put off."""

    def next(self) -> Trial | None:
        collection = self._collection
        if self.free:
            return free_trial(self._instruction, len(collection.saved))
        remaining, put_off = collection.remaining(), collection.count("discarded")
        chosen = [trial for trial in remaining if trial.task == self.task and trial.id not in put_off]
        return next(iter(chosen or remaining), None)

    def withdraw_last(self) -> None:
        """Withdraw the newest episode that counts. Its task goes first, so that its trial comes again."""
        index, take = self._collection.episodes.popitem()
        self._collection.withdraw([index])
        self.task = next((trial.task for trial in self._collection.plan.trials if trial.id == take.trial), "")

    def scene(self, trial: Trial) -> Scene | None:
        if not self.free:
            return self._rules.scene(trial)
        shown = len(self._collection.saved) + self._collection.count("discarded").total()
        return self._scenes[shown % len(self._scenes)] if self._scenes else None

    def coverage(self) -> list[dict[str, Any]]:
        """For each task, and each cell of its matrix: how many are kept, and how many are planned."""
        plan, kept = self._collection.plan, self._collection.kept
        if self.free:
            counts = Counter(take.instruction for take in kept)
            return [{"title": instruction, "kept": count} for instruction, count in counts.items()]
        ids = {take.trial for take in kept}
        cells = {matrix.task: matrix.cells for matrix in plan.matrices}
        tasks: dict[str, list[Trial]] = {}
        for trial in plan.trials:
            tasks.setdefault(trial.task, []).append(trial)

        def tally(trials: Sequence[Trial]) -> dict[str, int]:
            return {"kept": sum(trial.id in ids for trial in trials), "planned": len(trials)}

        return [
            {
                "task": task,
                "title": task.replace("_", " ").capitalize(),
                **tally(trials),
                "cells": [
                    cell.model_dump() | tally([t for t in trials if t.tags.get("cell") == cell.id])
                    for cell in cells.get(task, ())
                ],
            }
            for task, trials in tasks.items()
        ]
