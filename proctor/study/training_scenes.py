"""Which of a study's trials a policy has seen in training."""

from collections.abc import Iterable

from proctor.study.records import PolicyEntry, Trial
from proctor.study.scene_keys import scene_key

TRAINING_SCENES = "Training scenes"
"""The entry of a policy's provenance that holds the keys of its training scenes, with spaces between."""


def trained_on(policy: PolicyEntry, trials: Iterable[Trial]) -> list[Trial]:
    keys = set(policy.provenance.get(TRAINING_SCENES, "").split())
    return [trial for trial in trials if scene_key(trial) in keys] if keys else []
