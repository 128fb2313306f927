"""`proctor dataset import`, for rosbag2 and MCAP recordings."""

import re
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress
from proctor.core.utils.extras import require
from proctor.core.utils.files import read_yaml, typed_path
from proctor.datasets import layout
from proctor.datasets.tools import hdf5_importing
from proctor.datasets.tools.findings import DatasetFindings
from proctor.datasets.tools.importing import (
    SOURCE_FILE,
    Contents,
    SourceEpisode,
    camera_spec,
    numerical_order,
    visible_files,
    write_imported,
)
from proctor.datasets.tools.output import Written
from proctor.engine.overrides import Overrides, override_list, resolve
from proctor.robot.ros_topics.joint_conversion import JointConverter
from proctor.robot.ros_topics.settings import read_settings

_SUFFIXES = (".mcap", ".db3", ".zstd", ".bag")
_METADATA = "metadata.yaml"


def holds_rosbags(source: Path) -> bool:
    """Whether a file or folder is to be imported as ROS recordings, and not as HDF5."""
    source = typed_path(source)
    if source.is_file():
        return source.suffix.lower() in _SUFFIXES or source.name == _METADATA
    return bool(visible_files(source, _SUFFIXES)) and not visible_files(source, hdf5_importing.SUFFIXES)


def import_rosbags(
    source: str | Path,
    out: str | Path,
    overrides: Overrides = (),
    *,
    config: str | Path | None = None,
    fps: int | None = None,
    instruction: str | None = None,
    on_progress: OnProgress = lambda progress: None,
) -> Written:
    """Write a dataset from a rosbag2 or MCAP recording, or from a folder of them. Each becomes one episode.

    The topics, joints, units and rate are those of `rig=ros2`, as `config`, `overrides` and `fps` change
    them. `instruction` is for the bags that have none in their custom data. No ROS is needed.
    """
    require("bags", "rosbags")
    from proctor.robot.ros_topics.bags import BagEpisode

    root = typed_path(source)
    paths, rate = _bags(root), [] if fps is None else [f"rig.spec.fps={fps}"]
    rig = resolve(["rig=ros2", *override_list(overrides), *rate], Path(config) if config else None).rig
    if "ros" not in rig.settings:
        raise ProctorError(f"A bag is read with the topics of rig=ros2. Drop rig={rig.name}.")
    settings = read_settings(rig.settings)
    spec, converter = settings.spec, JointConverter(settings)
    units = [joint.unit for joint in spec.joints]
    joints = {"dtype": "float32", "shape": [len(units)], "names": spec.joint_names, "units": units}
    bags, contents, warnings = (
        [BagEpisode(path, settings, converter) for path in paths],
        [],
        DatasetFindings(),
    )
    for number, bag in enumerate(bags):
        try:
            cameras = {name: camera_spec(name, *bag.sizes[name]) for name in spec.cameras}
        except ValueError as error:
            raise ProctorError(f"Cannot import {bag.path}: {error}. Leave that camera out.") from None
        arrays = {layout.ACTION: joints, layout.STATE: joints}
        contents.append(Contents(spec.fps, spec.robot_type, bag.simulated, arrays, cameras))
        contents[-1].require_like(contents[0], bag.path, paths[0].name)
        for warning in bag.warnings:
            warnings.add(warning, number)
    texts = [_instruction(path, instruction) for path in paths]
    for number, text in enumerate(texts):
        if instruction not in (None, text):
            warnings.add("kept the bag's own instruction. `relabel` can change it.", number)
    episodes = (
        SourceEpisode(
            {layout.STATE: bag.state, layout.ACTION: bag.action},
            bag.pictures(),
            [text] * len(bag.state),
            {
                SOURCE_FILE: bag.path.relative_to(root).as_posix()
                if root in bag.path.parents
                else bag.path.name
            },
        )
        for bag, text in zip(bags, texts, strict=True)
    )
    return write_imported(contents[0], episodes, len(bags), Path(out), list(map(str, warnings)), on_progress)


def _bags(source: Path) -> list[Path]:
    """Each folder that rosbag2 wrote, and each file that is in none."""
    if source.is_file():
        files = [source.parent if source.name == _METADATA else source] if holds_rosbags(source) else []
    else:
        parts = visible_files(source, _SUFFIXES)
        files = [part.parent if (part.parent / _METADATA).is_file() else part for part in parts]
    if not files:
        raise ProctorError(
            f"{source} is not a ROS 2 bag, and holds no .mcap or .db3 files. Give a bag or a folder of them. "
            "HDF5 files take no overrides or --config."
        )
    for file in filter(Path.is_file, files):
        if file.suffix == ".bag":
            raise ProctorError(f"{file} is a ROS 1 bag. Convert it first, with `rosbags-convert`.")
        if file != source and re.fullmatch(rf"{re.escape(file.absolute().parent.name)}_1", file.stem):
            raise ProctorError(
                f"{file.parent} looks like one bag in several parts, and has no {_METADATA}. Run "
                "`ros2 bag reindex` on it or, if each file is an episode, rename the folder."
            )
    return sorted(set(files), key=numerical_order)


def _instruction(bag: Path, fallback: str | None) -> str:
    """What `ros2 bag record --custom-data instruction=TEXT` stored, or else the fallback."""
    stored = read_yaml(bag / _METADATA) if bag.is_dir() else None
    for key in ("rosbag2_bagfile_information", "custom_data", "instruction"):
        stored = stored.get(key) if isinstance(stored, dict) else None
    if (text := stored or fallback) is None:
        raise ProctorError(f"{bag} has no instruction. Give one with --instruction.")
    return str(text)
