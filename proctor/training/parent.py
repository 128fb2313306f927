"""The checkpoint that `--from` names: what a run inherits from it, and whether the data fits it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.utils.nested import listed, merged
from proctor.datasets.tools.metadata import Info
from proctor.policies.lerobot.checkpoint import IMAGE_PREFIX, Checkpoint
from proctor.policies.lerobot.normalisation import check_saved_statistics
from proctor.policies.training_data import training_ranges
from proctor.policies.training_record import COPY_AGAIN, Ancestor, TrainingData
from proctor.policies.units import unit_evidence
from proctor.training.recipe import Recipe, recipe_defaults
from proctor.training.run_folder import MODEL

_INHERITED = (
    *("policy", "peft", "use_policy_training_preset", "optimizer", "scheduler", "ema"),
    *("num_workers", "log_freq"),
)
"""Of LeRobot's settings. A checkpoint may be a stranger's, so none is inherited that uploads or runs code."""
_NOT_INHERITED = (
    *("trust_remote_code", "push_to_hub", "repo_id", "private", "tags", "license"),
    *("device", "pretrained_path", "pretrained_revision"),
)
"""Of the policy's settings."""
_OF_ONE_RUN = ("units", "allow_leaks", "new_layers", "processes", "corrections_only", "adapt")
_RESIZING = ("resize_imgs_with_padding", "image_resolution")


@dataclass(frozen=True)
class ParentCheckpoint:
    """The trained weights that a run starts from."""

    name: str
    checkpoint: Checkpoint

    @classmethod
    def find(cls, given: str | Path) -> Self:
        """A checkpoint's folder, a run's folder or, if it is a string, a Hub id."""
        path = str(given).removeprefix("lerobot:")
        is_folder = Path(path).exists()
        if not is_folder and (isinstance(given, Path) or path.count("/") != 1 or Path(path).parent.exists()):
            raise ProctorError(f"There is no checkpoint {path}. Give --from a training run's folder.")
        checkpoint = Checkpoint.find(path, None)
        return cls(_local_name(checkpoint.folder) if is_folder else path, checkpoint)

    @cached_property
    def ancestors(self) -> tuple[Ancestor, ...]:
        record = self.checkpoint.training
        own = Ancestor(
            name=self.name,
            fingerprint=self.checkpoint.fingerprint(self.checkpoint.base()),
            trained_on=record.data.name if record else "",
            update=record.update if record else None,
        )
        return own, *(record.lineage.ancestors if record and record.lineage else ())

    @property
    def scenes(self) -> tuple[str, ...]:
        record = self.checkpoint.training
        return record.lineage.scenes if record and record.lineage else ()

    def recipe(self) -> dict[str, Any]:
        """The settings that a run defaults to: the checkpoint's own, or else those of its kind of policy."""
        kind, record = self.checkpoint.config.type, self.checkpoint.training
        defaults = recipe_defaults(kind if kind in registry.registered("recipe") else "act")
        if record:
            settings = defaults | {key: v for key, v in record.recipe.items() if key not in _OF_ONE_RUN}
            lerobot = {key: v for key, v in settings["lerobot"].items() if key in _INHERITED}
        else:
            # Its own config holds the rest. Only the length of its schedule must be this run's.
            schedule = {k: v for k, v in defaults["lerobot"]["policy"].items() if str(v).startswith("${")}
            settings, lerobot = defaults | {"name": kind}, {"policy": schedule | {"type": kind}}
        policy = _inherited(lerobot.get("policy", {})) | {"push_to_hub": False}
        lerobot |= {"policy": policy, "trackio": defaults["lerobot"]["trackio"]}
        return settings | {"lerobot": lerobot, "save_untrained": False}

    def starting_config(self, config: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
        """LeRobot's training config, changed to build this checkpoint's model and load its weights."""
        policy = _inherited(read_json(self.checkpoint.folder / "config.json", COPY_AGAIN))
        if recipe.adapt and not config.get("rename_map"):
            policy["input_features"] = {}  # LeRobot then takes them from the dataset.
        weights = {"pretrained_path": str(self.checkpoint.folder.resolve()), "pretrained_revision": None}
        policy = merged(policy, config["policy"]) | weights
        return config | {"policy": policy, "rename_map": self._renames(recipe)}

    def require_same_kind(self, recipe: Recipe) -> None:
        kind, wanted = self.checkpoint.config.type, recipe.lerobot.get("policy", {}).get("type")
        if wanted != kind:
            raise ProctorError(
                f"{self.name} is a policy of type {kind}, and recipe {recipe.name} trains {wanted}. "
                "Leave `recipe` out."
            )

    def check(self, info: Info, data: TrainingData, recipe: Recipe) -> list[str]:
        """Refuse data that its weights would misread, unless the recipe adapts it. Returns notes."""
        misfits = [*self._camera_misfits(info, recipe), *self._joint_misfits(info, data)]
        if recipe.adapt:
            return [f"Adapting {self.name}: it is normalised anew by the data.", *misfits]
        advice = "If it is a base model, or is to learn another rig, add adapt=true."
        if misfits:
            raise ProctorError(f"The data does not fit {self.name}:\n{listed(misfits)}\n{advice}")
        try:
            check_saved_statistics(self.checkpoint.folder)
            self._refuse_other_units(data)
        except ProctorError as error:
            raise ProctorError(f"{error}\n{advice}") from None
        notes = [f"Starting from {self.name}, and keeping its normalisation."]
        if unread := [key for key, own in self._cameras(info, recipe).items() if own not in self._inputs]:
            notes.append(f"It does not read {', '.join(unread)}. With adapt=true it would.")
        return notes

    def _refuse_other_units(self, data: TrainingData) -> None:
        """Its child would keep statistics in one unit and declare another, so no arm could run it."""
        evidence = unit_evidence(training_ranges(self.checkpoint.folder, len(data.units)), data.units)
        if evidence.unit and not self.checkpoint.training and evidence.unit not in data.units:
            raise ProctorError(
                f"The joints of {self.name} are in {evidence.unit}, and the data's are in "
                f"{', '.join(dict.fromkeys(data.units))}. {evidence.reason}"
            )

    @property
    def _inputs(self) -> dict[str, Any]:
        return self.checkpoint.config.input_features or {}

    def _renames(self, recipe: Recipe) -> dict[str, str]:
        return recipe.lerobot.get("rename_map") or ({} if recipe.adapt else self.checkpoint.renames)

    def _cameras(self, info: Info, recipe: Recipe) -> dict[str, str]:
        """The model's key for each of the data's cameras."""
        renames = self._renames(recipe)
        return {key: renames.get(key, key) for key, feature in info.features.items() if feature.is_camera}

    def _camera_misfits(self, info: Info, recipe: Recipe) -> Iterator[str]:
        given = {own: info.features[key] for key, own in self._cameras(info, recipe).items()}
        read = [
            key for key, each in self._inputs.items() if each.type == "VISUAL" and "empty_camera" not in key
        ]
        resizes = any(getattr(self.checkpoint.config, name, None) for name in _RESIZING)
        # A model that was fine-tuned through a rename map was only ever shown the cameras in that map.
        for key in [key for key in read if key in self.checkpoint.renames.values()] or read:
            name = key.removeprefix(IMAGE_PREFIX)
            if key not in given:
                names = ", ".join(other.removeprefix(IMAGE_PREFIX) for other in given) or "none"
                yield f"It reads the camera {name}, and the data has {names}. lerobot.rename_map renames one."
                continue
            (width, height), shape = given[key].size, self._inputs[key].shape
            if not resizes and (height, width) not in (shape[1:], shape[:2]):
                yield f"Its camera {name} is {shape[2]}x{shape[1]}, and the data has {width}x{height}."

    def _joint_misfits(self, info: Info, data: TrainingData) -> Iterator[str]:
        config, record = self.checkpoint.config, self.checkpoint.training
        for key, feature in (self._inputs | (config.output_features or {})).items():
            if feature.type == "VISUAL":
                continue
            if key not in info.features:
                yield f"It reads {key}, which the data lacks."
            elif (found := math.prod(info.features[key].shape)) != math.prod(feature.shape):
                yield f"Its {key} has {math.prod(feature.shape)} values, and the data's has {found}."
        joints = (record.data.joints if record else None) or config.action_feature_names
        if joints and data.joints and joints != data.joints:
            yield f"Its joints are {', '.join(joints)}, and the data's are {', '.join(data.joints)}."
        if record and record.data.units != data.units:
            theirs, ours = (", ".join(dict.fromkeys(each.units)) for each in (record.data, data))
            yield f"Its joints are in {theirs}, and the data's are in {ours}."
        if record and record.data.fps != data.fps:
            yield f"It acts at {record.data.fps:g} Hz, and the data is at {data.fps:g} Hz."


def _inherited(policy: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in policy.items() if key not in _NOT_INHERITED}


def _local_name(weights: Path) -> str:
    """The name of its run or folder. A record is shared, so it holds no path."""
    folder = weights.resolve()
    folder = folder.parent if folder.name == MODEL else folder
    return folder.parents[1].name if folder.parent.name == "checkpoints" else folder.name
