"""Training recipes, and their translation into LeRobot's config.

A recipe counts in epochs and optimiser updates. LeRobot counts in steps, each of which is one batch on one
device.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast, get_args

from hydra import compose, initialize_config_module
from omegaconf import OmegaConf
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from proctor.core import registry
from proctor.core.arm import Unit
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml
from proctor.core.utils.nested import merged
from proctor.core.values import Frozen, parse
from proctor.engine.overrides import Overrides, overridden, override_list

_LOGS_PER_RUN, _MOST_UPDATES_PER_LOG = 100, 100
_LONGEST_WARM_UP = 0.1
_RESERVED_KEYS = {
    "steps": "Set epochs.",
    "batch_size": "Set batch_size and device_batch_size.",
    "accelerator.gradient_accumulation.steps": "Set batch_size and device_batch_size.",
    "seed": "Set seed.",
    "save_freq": "Set checkpoints.",
    "save_checkpoint": "Set checkpoints.",
    "output_dir": "Use --out.",
    "resume": "Run the same command again to resume.",
    "dataset.root": "Name the dataset first.",
    # A checkpoint's record would no longer say what it was trained on.
    "dataset.episodes": "Choose episodes with `proctor review` or `proctor dataset merge`.",
    "dataset.exclude_episodes": "Choose episodes with `proctor review` or `proctor dataset merge`.",
}

_CHOICE, _DEFAULT = "recipe=", "act"


class Recipe(Frozen):
    """The settings of a training run."""

    name: str
    epochs: PositiveFloat
    batch_size: PositiveInt
    """The samples in one update, however many GPUs share them."""
    device_batch_size: PositiveInt
    """The most samples that one GPU takes at once. Gradients are accumulated to reach `batch_size`."""
    processes: PositiveInt
    warm_up_updates: NonNegativeInt
    checkpoints: PositiveInt
    save_untrained: bool
    allow_leaks: bool
    seed: NonNegativeInt
    units: Unit | tuple[Unit, ...] | None
    lerobot: dict[str, Any]
    new_layers: tuple[str, ...] = ()
    """Parts of the names of tensors that the pretrained weights may lack."""
    corrections_only: bool = True
    """Of an episode with takeovers, use only the frames in which the policy was being corrected."""
    adapt: bool = False
    """Take the cameras, joints and normalisation from the data, and not from the parent checkpoint."""

    @field_validator("units", mode="before")
    @classmethod
    def _known(cls, units: object) -> object:
        for name in units if isinstance(units, list | tuple) else [units]:
            if name is not None and name not in get_args(Unit):
                raise unknown("unit", name, get_args(Unit))
        return units

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.batch_size % self.processes:
            raise ProctorError(
                f"{self.processes} processes cannot share a batch_size of {self.batch_size} equally. "
                "Make it a multiple of their number."
            )
        for key, advice in _RESERVED_KEYS.items():
            if _is_set(self.lerobot, key.split(".")):
                raise ProctorError(f"lerobot.{key} is not for a recipe to set. {advice}")
        return self

    def design(self) -> dict[str, Any]:
        """The settings that cannot change once a run has begun."""
        design = self.model_dump(
            mode="json", exclude={"checkpoints", "save_untrained", "allow_leaks", "units", "new_layers"}
        )
        design["lerobot"].pop("num_workers", None)
        return design


@dataclass(frozen=True)
class Schedule:
    """The length of a run in updates, and how each update is split into LeRobot's steps."""

    updates: int
    steps_per_update: int
    samples_per_step: int

    @classmethod
    def of(cls, recipe: Recipe, frames: int) -> Self:
        share = recipe.batch_size // recipe.processes
        samples = max(size for size in range(1, recipe.device_batch_size + 1) if share % size == 0)
        updates = max(1, round(recipe.epochs * math.ceil(frames / recipe.batch_size)))
        return cls(updates, share // samples, samples)


def lerobot_config(recipe: Recipe, schedule: Schedule, dataset: Path) -> dict[str, Any]:
    """LeRobot's config for a recipe. Its schedules, logs and checkpoints count steps, not updates."""
    updates, per_update = schedule.updates, schedule.steps_per_update
    steps = updates * per_update
    warm_up_updates = min(recipe.warm_up_updates, math.ceil(updates * _LONGEST_WARM_UP))
    defaults = {
        "dataset": {"repo_id": "local/dataset"},
        "num_workers": 4,
        "log_freq": min(math.ceil(updates / _LOGS_PER_RUN), _MOST_UPDATES_PER_LOG) * per_update,
    }
    ours = {
        "dataset": {"root": str(dataset.resolve())},
        "seed": recipe.seed,
        "steps": steps,
        "batch_size": schedule.samples_per_step,
        "accelerator": {"gradient_accumulation": {"steps": per_update}},
        "save_freq": math.ceil(updates / recipe.checkpoints) * per_update,
    }
    filled = _filled(recipe.lerobot, {"${steps}": steps, "${warm_up_steps}": warm_up_updates * per_update})
    return merged(merged(defaults, filled), ours)


def _filled(value: Any, numbers: dict[str, int]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(inner, numbers) for key, inner in value.items()}
    return numbers.get(value, value) if isinstance(value, str) else value


def _is_set(settings: object, keys: list[str]) -> bool:
    return not keys or (
        isinstance(settings, dict) and keys[0] in settings and _is_set(settings[keys[0]], keys[1:])
    )


def resolve_recipe(
    overrides: Overrides = (), config_file: Path | None = None, begun: Mapping[str, Any] | None = None
) -> Recipe:
    """Build the recipe from the overrides, the config file and the defaults, in that order of priority.

    The defaults are `begun`, the settings of the run that is resumed or started from, unless another recipe
    is named.
    """
    lab = (read_yaml(config_file) or {}) if config_file else {}
    if not isinstance(lab, dict):
        raise ProctorError(f"{config_file} must hold settings by name, such as `recipe: smolvla`.")
    name = str(lab.pop("recipe", begun["name"] if begun else _DEFAULT))
    changes: list[str | Mapping[str, Any]] = []
    # LeRobot has hundreds of settings that no recipe lists, so any may be added. Its own parser checks them.
    for override in override_list(overrides):
        if not isinstance(override, str):
            values = {f"+{key}" if key.split(".")[0] == "lerobot" else key: v for key, v in override.items()}
            name = str(values.pop("recipe", name))
            changes.append(values)
        elif override.startswith(_CHOICE):
            name = override.removeprefix(_CHOICE)
        else:
            changes.append(f"++{override}" if override.startswith("lerobot.") else override)
    if begun:  # A run of an earlier release lacks the newer settings.
        begun = parse(Recipe, begun, "the checkpoint's recipe").model_dump(mode="json")
    settings = merged(begun if begun and begun["name"] == name else recipe_defaults(name), lab)
    return parse(Recipe, overridden(settings, changes) | {"name": name}, "the recipe")


def recipe_defaults(name: str) -> dict[str, Any]:
    registry.defaults("recipe", name)
    search_path = ",".join(f"pkg://{package}" for package in registry.outside_packages())
    with initialize_config_module(registry.BUILT_IN, version_base=None):
        composed = compose("training", [f"hydra.searchpath=[{search_path}]", f"recipe@_global_={name}"])
    return cast(dict[str, Any], OmegaConf.to_container(composed))
