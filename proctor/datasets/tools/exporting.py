"""`proctor dataset export`."""

import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.words import size_in_bytes
from proctor.datasets import layout
from proctor.datasets.decisions import read_decisions
from proctor.datasets.tools import aloha, checks, copying
from proctor.datasets.tools.cameras import short_name
from proctor.datasets.tools.features import lerobot_keys
from proctor.datasets.tools.metadata import COUNTERS, SETUP
from proctor.datasets.tools.output import Written, new_folder
from proctor.datasets.tools.source import Dataset, numbers
from proctor.datasets.tools.writer import EpisodeSlice

type Pictures = Iterator[NDArray[np.uint8]]


def export(dataset: Dataset, out: Path, compress: bool, on_progress: OnProgress) -> Written:
    features, keys = dataset.info.features, _array_keys(dataset)
    if absent := [key for key in (layout.STATE, layout.ACTION) if key not in keys]:
        raise ProctorError(f"{dataset.root} has no {absent[0]}, which the ALOHA layout cannot do without.")
    cameras = [key for key in dataset.cameras if not features[key].is_depth]
    decisions, lengths = read_decisions(dataset), []
    chosen = set(dataset.indices) - decisions.dropped
    with new_folder(out, [dataset.root]) as root:
        if not compress:
            _require_room(dataset, cameras, root)
        for episode, rows in dataset.read(chosen=chosen):
            episode_slice = copying.corrected(copying.whole_slice(dataset, episode, rows), episode, decisions)
            with h5py.File(root / f"episode_{episode.index}.hdf5", "w") as file:
                _write_arrays(file, dataset, episode_slice)
                file.attrs["compress"] = compress
                pictures = {short_name(key): _pictures(dataset, episode_slice, key) for key in cameras}
                (_write_compressed if compress else _write_raw)(file, pictures, len(rows))
            lengths.append(len(rows))
            on_progress(Progress(len(lengths), len(chosen)))
    notes = decisions.notes(dataset.root)
    if chosen != set(range(len(chosen))):
        notes.append(
            "The files keep their episodes' numbers. The first ACT allows no gaps: `merge` closes them."
        )
    lost = [key for key in features if key not in (*keys.values(), *cameras, *COUNTERS)]
    if lost := lost + [checks.DEPTH + camera for camera in dataset.depth_cameras]:
        notes.append(f"The layout has no place for: {', '.join(lost)}.")
    if len(set(lengths)) > 1:
        notes.append("The episodes differ in length. ACT++ reads those; the first ACT needs them all equal.")
    return Written(out, len(lengths), sum(lengths), tuple(notes))


def _array_keys(dataset: Dataset) -> dict[str, str]:
    """The dataset's own key for each feature of `aloha.ARRAYS` that it has."""
    own = {usual: key for key, usual in lerobot_keys(dataset.info).items()}
    return {key: own.get(key, key) for key in aloha.ARRAYS if own.get(key, key) in dataset.info.features}


def _require_room(dataset: Dataset, cameras: list[str], root: Path) -> None:
    pixels = sum(int(np.prod(dataset.frame_size(key))) for key in cameras)
    needed, free = 3 * pixels * dataset.info.total_frames, shutil.disk_usage(root).free
    if needed > free:
        raise ProctorError(
            f"The raw pictures need {size_in_bytes(needed)}, and the disk has {size_in_bytes(free)} free. "
            "Use --compress, or another disk."
        )


def _write_arrays(file: h5py.File, dataset: Dataset, episode_slice: EpisodeSlice) -> None:
    """Write an episode's arrays and attributes.

    ALOHA has only `sim` and `compress`; `import` needs the other attributes to restore the dataset.
    """
    info = dataset.info
    file.attrs.update(format_version=layout.FORMAT_VERSION, sim=bool(dataset.simulated), fps=info.fps)
    file.attrs[aloha.SIM_UNKNOWN] = dataset.simulated is None
    texts = {
        "robot_type": info.robot_type,
        "instruction": episode_slice.instructions[0],
        SETUP: episode_slice.listed.get(SETUP),
    }
    file.attrs.update({name: text for name, text in texts.items() if text is not None})
    if len(set(episode_slice.instructions)) > 1:
        file[aloha.INSTRUCTIONS] = np.array(episode_slice.instructions, dtype=h5py.string_dtype())
    keys = _array_keys(dataset)
    for usual, key in keys.items():
        array = file.create_dataset(aloha.ARRAYS[usual], data=numbers(episode_slice.rows, key))
        array.attrs["feature"] = json.dumps(info.features[key].model_dump(include={"names", "units"}))
    if aloha.VELOCITY not in info.features:  # ACT opens it, though it learns nothing from it.
        state, name = numbers(episode_slice.rows, keys[layout.STATE]), aloha.ARRAYS[aloha.VELOCITY]
        file[name] = np.diff(state, axis=0, prepend=state[:1]) * info.fps
        file[name].attrs[aloha.DERIVED] = "qpos"


def _pictures(dataset: Dataset, episode_slice: EpisodeSlice, key: str) -> Pictures:
    if key not in episode_slice.videos:
        return (
            np.asarray(checks.picture(dataset, key, cell).convert("RGB")) for cell in episode_slice.rows[key]
        )
    video, first = episode_slice.videos[key]
    return (
        np.asarray(frame.to_ndarray(format="rgb24"), np.uint8)
        for frame in video.pictures(first, len(episode_slice.rows))
    )


def _write_raw(file: h5py.File, pictures: Mapping[str, Pictures], length: int) -> None:
    group = file.create_group(aloha.IMAGES)
    for camera, frames in pictures.items():
        for row, pixels in enumerate(frames):
            if not row:
                array = group.create_dataset(
                    camera, (length, *pixels.shape), np.uint8, chunks=(1, *pixels.shape)
                )
            array[row] = pixels


def _write_compressed(file: h5py.File, pictures: Mapping[str, Pictures], length: int) -> None:
    """Readers pair the rows of `compress_len` with the cameras in HDF5's order, which is alphabetical."""
    group, sizes = file.create_group(aloha.IMAGES), []
    for camera in sorted(pictures):
        jpegs = [aloha.to_jpeg(pixels) for pixels in pictures[camera]]
        sizes.append([len(jpeg) for jpeg in jpegs])
        array = group.create_dataset(camera, (length, max(sizes[-1])), np.uint8, chunks=(1, max(sizes[-1])))
        for row, jpeg in enumerate(jpegs):
            array[row, : len(jpeg)] = np.frombuffer(jpeg, np.uint8)
    file[aloha.LENGTHS] = np.array(sizes, dtype=np.float32).reshape(len(pictures), length)
