"""The description of a dataset that is saved with each checkpoint."""

from pathlib import Path

from proctor.core.arm import Unit, is_gripper
from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.datasets import layout
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.metadata import Feature
from proctor.datasets.tools.source import Dataset
from proctor.policies.lerobot.checkpoint import IMAGE_PREFIX
from proctor.policies.training_data import start_pose
from proctor.policies.training_record import TrainingData

type Declared = Unit | tuple[Unit, ...] | None


def describe(dataset: Dataset, declared: Declared) -> TrainingData:
    root, info = dataset.root, dataset.info
    action = info.features.get(layout.ACTION)
    if action is None or not info.total_frames:
        raise ProctorError(f"{root} has no actions to learn. Use a dataset of demonstrations.")
    described = {
        "name": root.resolve().name,
        "fingerprint": fingerprint(root),
        "episodes": info.total_episodes,
        "frames": info.total_frames,
        "fps": info.fps,
        "joints": None if action.labels[0] == "0" else action.labels,
        "units": _units(root, action, declared),
        "cameras": {key.removeprefix(IMAGE_PREFIX): info.features[key].size for key in dataset.cameras},
        "simulated": dataset.simulated,
        "start_pose": start_pose(root),
    }
    return parse(TrainingData, described, str(root / layout.INFO))


def _units(root: Path, action: Feature, declared: Declared) -> tuple[str, ...]:
    if isinstance(declared, str):
        declared = tuple("percent" if is_gripper(name) else declared for name in action.labels)
    units = declared or action.units
    if not units:
        raise ProctorError(
            f"{root} does not record its joints' units, and a policy in the wrong ones would lunge. Add "
            "units=degrees if LeRobot recorded it with use_degrees=true, and units=normalised if not."
        )
    if action.units and units != action.units:
        raise ProctorError(f"{root} was recorded in {', '.join(action.units)}. Leave `units` out.")
    if len(units) != len(action.labels):
        raise ProctorError(
            f"{root} has {len(action.labels)} joints, and `units` lists {len(units)}. Give one for each."
        )
    return units
