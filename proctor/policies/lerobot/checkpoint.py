"""What a LeRobot checkpoint's files say, read without torch."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from proctor.core.arm import CameraSpec, RigSpec
from proctor.core.errors import ProctorError
from proctor.core.utils.files import sha256_of
from proctor.core.values import Frozen
from proctor.policies.lerobot.files import adapter_settings, adapters_base, download, read_saved, weight_files
from proctor.policies.training_record import RECORD, TrainingRecord, read_record

IMAGE_PREFIX = "observation.images."
STATE_KEY = "observation.state"
_CONFIG, _PREPROCESSOR = "config.json", "policy_preprocessor.json"
_FOLDERS_OF_A_TRAINING_RUN = (".", "pretrained_model", "checkpoints/last/pretrained_model")
_UNUSED = ("*training_state/*", "*.bin", "*.pkl", "*.pt")
_CHANNELS = (1, 3)
_SETTINGS_OF_POLICIES_THAT_RESIZE = ("resize_imgs_with_padding", "image_resolution")


def image_key(camera: str) -> str:
    return camera if camera.startswith("observation.") else IMAGE_PREFIX + camera


class _Feature(Frozen, extra="ignore"):
    type: str = ""
    shape: tuple[PositiveInt, ...]

    @model_validator(mode="after")
    def _has_its_dimensions(self) -> Self:
        wanted = 3 if self.type == "VISUAL" else 1
        if self.type in ("VISUAL", "ACTION") and len(self.shape) != wanted:
            raise ValueError(f"its shape needs {wanted} numbers")
        return self


class _Config(Frozen, extra="allow"):
    input_features: dict[str, _Feature] | None = None
    output_features: dict[str, _Feature] | None = None
    action_feature_names: tuple[str, ...] | None = None
    type: str = ""
    use_peft: bool = False
    rtc_config: dict[str, Any] | None = None
    rtc_training_max_delay: int = 0


class _StepConfig(Frozen, extra="ignore"):
    rename_map: dict[str, str] = {}


class _Step(Frozen, extra="ignore"):
    config: _StepConfig = _StepConfig()


class _Preprocessor(Frozen, extra="ignore"):
    steps: tuple[_Step, ...]


@dataclass(frozen=True)
class Checkpoint:
    """A LeRobot checkpoint's folder, with its config and its training record."""

    folder: Path
    config: _Config
    renames: dict[str, str]
    """Maps the training dataset's keys to the model's. The checkpoint's own preprocessor applies it."""
    training: TrainingRecord | None

    @classmethod
    def find(cls, path: str, revision: str | None) -> Self:
        root = Path(path) if Path(path).exists() else _download(path, revision)
        folder = weights_folder(root)
        if folder is None:
            raise ProctorError(f"{path} holds no {_CONFIG}. Name a checkpoint's `pretrained_model` folder.")
        if not (folder / _PREPROCESSOR).is_file():
            raise ProctorError(
                f"{path} has no {_PREPROCESSOR}, so its normalisation is unknown. Convert it with "
                "`python -m lerobot.processor.migrate_policy_normalization`."
            )
        steps = read_saved(_Preprocessor, folder / _PREPROCESSOR).steps
        renames = {old: new for step in steps for old, new in step.config.rename_map.items()}
        return cls(folder, read_saved(_Config, folder / _CONFIG), renames, read_record(folder))

    def base(self) -> Path | None:
        """The folder of the model that its PEFT adapter changes, if it is one."""
        return adapters_base(self.folder) if self.config.use_peft else None

    def fingerprint(self, base: Path | None = None) -> str:
        """A hash of the weights, the config, both processors, the training record and an adapter's `base`."""
        patterns = ("*.safetensors", _CONFIG, "policy_*.json", RECORD)
        files = sorted({path for pattern in patterns for path in self.folder.glob(pattern)})
        digests = list(map(sha256_of, files))
        if base:
            digests += [adapter_settings(self.folder).encode(), *map(sha256_of, weight_files(base))]
        return hashlib.sha256(b"".join(digests)).hexdigest()

    def image_sizes(self, rig: RigSpec) -> dict[str, tuple[int, int]]:
        """The height and width at which to give it each of the rig's cameras that it reads."""
        resizes_itself = any(getattr(self.config, name, None) for name in _SETTINGS_OF_POLICIES_THAT_RESIZE)
        sizes = {}
        for name, camera in rig.cameras.items():
            if shape := self._images.get(self.model_key(name)):
                sizes[name] = (camera.height, camera.width) if resizes_itself else _height_and_width(shape)
        return sizes

    def missing_cameras(self, rig: RigSpec) -> dict[str, CameraSpec]:
        """The cameras that it reads and the rig has no name for, by their names in its training dataset."""
        in_dataset = {new: old for old, new in self.renames.items()}
        # A model fine-tuned through a rename map was only ever shown the cameras in that map.
        trained_on = [key for key in self._images if key in in_dataset] or self._images
        missing = {}
        for key in trained_on:
            if key not in map(self.model_key, rig.cameras) and "empty_camera" not in key:
                height, width = _height_and_width(self._images[key])
                name = in_dataset.get(key, key).removeprefix(IMAGE_PREFIX)
                missing[name] = CameraSpec(width=width, height=height)
        return missing

    @property
    def runs_without_a_camera(self) -> bool:
        """Whether its kind of model, such as SmolVLA or pi0, still runs if one of its inputs is unfilled."""
        return hasattr(self.config, "empty_cameras")

    def check(self, rig: RigSpec, *, spare_cameras: bool) -> list[str]:
        self._check_joints(rig)
        sizes = self.image_sizes(rig)
        missing = list(self.missing_cameras(rig))
        if missing and not (spare_cameras and sizes):
            raise ProctorError(
                f"It reads cameras that it is not given: {', '.join(missing)}. It is given "
                f"{', '.join(rig.cameras) or 'none'}. Give the rig cameras of those names, or map "
                "them in a policy YAML, as in "
                f"`cameras: {{wrist: {missing[0]}}}`, "
                "or set `spare_cameras: true` if it was trained without them."
            )
        notes = [
            f"the {name} camera's {camera.width}x{camera.height} images are resized to {size[1]}x{size[0]}."
            for name, size in sizes.items()
            if size != ((camera := rig.cameras[name]).height, camera.width)
        ]
        if self.training and self.training.data.simulated and not rig.simulated:
            notes.append("it was trained in simulation, and this rig is real.")
        if self.training and 0 < self.training.update < self.training.updates:
            notes.append(
                f"it has had {self.training.update:,} of its run's {self.training.updates:,} updates."
            )
        return notes

    def _check_joints(self, rig: RigSpec) -> None:
        names = self.config.action_feature_names or rig.joint_names
        action = (self.config.output_features or {}).get("action")
        width = math.prod(action.shape) if action else len(names)
        if width != len(rig.joints) or names != rig.joint_names:
            driven = f"{width} joints" if names == rig.joint_names else ", ".join(names)
            raise ProctorError(
                f"It drives {driven}, but the rig has {len(rig.joints)}: {', '.join(rig.joint_names)}. "
                "Use the rig that it was trained on."
            )
        if others := [key for key in self._inputs if key != STATE_KEY and key not in self._images]:
            raise ProctorError(f"It reads {', '.join(others)}, but a rig gives only joints and cameras.")

    def model_key(self, camera: str) -> str:
        return self.renames.get(image_key(camera), image_key(camera))

    @property
    def _inputs(self) -> dict[str, _Feature]:
        return self.config.input_features or {}

    @property
    def _images(self) -> dict[str, tuple[int, ...]]:
        return {key: feature.shape for key, feature in self._inputs.items() if feature.type == "VISUAL"}


def _height_and_width(shape: tuple[int, ...]) -> tuple[int, int]:
    """LeRobot leaves the channels last if the dataset gave that axis a name that it does not know."""
    channels_last = shape[2] in _CHANNELS and shape[0] not in _CHANNELS
    return (shape[0], shape[1]) if channels_last else (shape[1], shape[2])


def weights_folder(root: Path) -> Path | None:
    """The folder with the weights: `root` itself, or a training run's last checkpoint.

    A run on the Hub has no `last`, so its highest step is used.
    """
    steps = [folder for folder in root.glob("checkpoints/*") if folder.name.isdecimal()]
    steps.sort(key=lambda folder: int(folder.name), reverse=True)
    folders = [*(root / sub for sub in _FOLDERS_OF_A_TRAINING_RUN), *(s / "pretrained_model" for s in steps)]
    return next((folder for folder in folders if (folder / _CONFIG).is_file()), None)


def _download(repo_id: str, revision: str | None) -> Path:
    """The repository's own model or, if it holds only a run's checkpoints, the newest of them."""
    root = download(repo_id, revision, without=["checkpoints/*", *_UNUSED])
    folder = weights_folder(root)
    if folder is None or folder.is_relative_to(root / "checkpoints"):
        root = download(repo_id, revision, only=[f"checkpoints/*/pretrained_model/{_CONFIG}"])
        if folder := weights_folder(root):
            wanted = [f"{folder.relative_to(root).as_posix()}/*"]
            download(repo_id, revision, only=wanted, without=list(_UNUSED))
    return root
