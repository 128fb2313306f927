"""Where an HDF5 file keeps each part of an episode, in ALOHA's layout and in robomimic's.

LIBERO, RoboCasa, MimicGen, Isaac Lab and LeIsaac all write robomimic's. A fault raises `ValueError`.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.utils.versions import refuse_newer
from proctor.datasets import layout
from proctor.datasets.tools import aloha
from proctor.datasets.tools.importing import numerical_order
from proctor.datasets.tools.metadata import SETUP

_INSTRUCTIONS = (aloha.INSTRUCTIONS, "instruction", "language_instruction", "language_raw", "prompt")
"""The arrays and attributes that hold an instruction. RDT uses `instruction`, and TinyVLA `language_raw`."""
_STATES = (
    ("ee_states", "gripper_states"),  # LIBERO, as LeRobot and openpi use it.
    tuple(f"robot{arm}_{part}" for arm in (0, 1) for part in ("eef_pos", "eef_quat", "gripper_qpos")),
    ("joint_pos",),  # Isaac Lab.
    ("joint_states", "gripper_states"),
    ("robot0_joint_pos", "robot0_gripper_qpos"),
)
"""The observations that are joined into the state. The first group whose first member is present is used."""
_OUTCOMES = {"next.reward": "rewards", "next.done": "dones"}


@dataclass(frozen=True)
class Hdf5Episode:
    """The arrays and settings of one episode in an open HDF5 file."""

    name: str
    """Empty if the file holds one episode."""
    arrays: dict[str, Sequence[h5py.Dataset]]
    """For each feature, the arrays that are joined into it."""
    cameras: dict[str, h5py.Dataset]
    unused: set[str]
    instructions: list[str]
    """One for the episode, one for each row, or none."""
    rate: float | None = None
    robot_type: str | None = None
    simulated: bool | None = None
    setup: str | None = None
    upside_down: bool = False
    left_out: str = ""
    """Why it is not imported."""


def find_episodes(file: h5py.File) -> Iterator[Hdf5Episode]:
    if "data" in _groups(file) and "action" not in file:
        data = file["data"]
        if not (demos := sorted(_groups(data), key=numerical_order)):
            raise ValueError("its group /data has no demonstrations")
        return (_robomimic(data, name) for name in demos)
    if "action" not in file and "observations" not in file:
        raise ProctorError(
            f"{file.filename} holds {', '.join(sorted(file)[:8]) or 'nothing'}, which is not a layout that "
            "Proctor reads. It reads ALOHA's, with /action and /observations/qpos, and robomimic's, with "
            "/data/demo_0/actions. Convert it to one of those."
        )
    return iter([_aloha(file)])


def require_small(array: h5py.Dataset, values: int) -> None:
    """Refuse an array that needs too much memory. HDF5 unpacks a whole chunk to read any of it."""
    most = max(values, math.prod(array.chunks or ()))
    limits.ARRAY_BYTES.check(most * array.dtype.itemsize, described(array))


def described(array: h5py.Dataset) -> str:
    return f"{array.name} in {array.file.filename}"


def _aloha(file: h5py.File) -> Hdf5Episode:
    present = _arrays(file)
    for key in (layout.STATE, layout.ACTION):
        if aloha.ARRAYS[key] not in present:
            raise ValueError(f"it has no /{aloha.ARRAYS[key]}")
    refuse_newer(file.attrs.get("format_version"), layout.FORMAT_VERSION, file.filename)
    cameras = {
        name.removeprefix(f"{aloha.IMAGES}/"): array
        for name, array in present.items()
        if name.startswith(f"{aloha.IMAGES}/") and "depth" not in name
    }
    known = {*aloha.ARRAYS.values(), aloha.LENGTHS, *_INSTRUCTIONS, *(f"{aloha.IMAGES}/{c}" for c in cameras)}
    says_sim = "sim" in file.attrs and not file.attrs.get(aloha.SIM_UNKNOWN)
    return Hdf5Episode(
        name="",
        arrays={
            key: [present[name]]
            for key, name in aloha.ARRAYS.items()
            if name in present
            and (key in (layout.STATE, layout.ACTION) or aloha.DERIVED not in present[name].attrs)
        },
        cameras=cameras,
        unused=present.keys() - known,
        instructions=_instructions(file, present, len(present["action"])) or _beside(Path(file.filename)),
        rate=float(file.attrs["fps"]) if "fps" in file.attrs else None,
        robot_type=_text(file.attrs.get("robot_type")),
        simulated=bool(file.attrs["sim"]) if says_sim else None,
        setup=_text(file.attrs.get(SETUP)),
    )


def _beside(path: Path) -> list[str]:
    """The first wording in a JSON file beside an episode, where RDT and RoboTwin keep instructions."""
    places = {
        path.with_name("expanded_instruction_gpt-4-turbo.json"): "instruction",
        path.with_name("instructions.json"): "instructions",
        path.absolute().parent.parent / "instructions" / f"{path.stem.replace('_', '')}.json": "seen",
    }
    for place, key in places.items():
        wordings = read_json(place).get(key) if place.is_file() else None
        first = wordings[0] if wordings and isinstance(wordings, list) else wordings
        if isinstance(first, str):
            return [first]
    return []


def _robomimic(data: h5py.Group, name: str) -> Hdf5Episode:
    demo = data[name]
    present = _arrays(demo)
    if "actions" not in present or not len(present["actions"]):
        return Hdf5Episode(name, {}, {}, set(), [], left_out="have no actions")
    if not demo.attrs.get("success", True):
        return Hdf5Episode(name, {}, {}, set(), [], left_out="are marked as failures")
    observed = {key.removeprefix("obs/"): array for key, array in present.items() if key.startswith("obs/")}
    vectors = {key: array for key, array in observed.items() if array.ndim in (1, 2)}
    if not vectors:
        raise ProctorError(
            f"{name} of {data.file.filename} is in robomimic's layout, and has no measured state under obs. "
            "Add the observations first, with robomimic's dataset_states_to_obs.py."
        )
    group = next((group for group in _STATES if group[0] in vectors), tuple(vectors))
    state = [key for key in group if key in vectors]
    pictures = {key: array for key, array in observed.items() if array.ndim == 4 and array.dtype == np.uint8}
    pictures = {key: array for key, array in pictures.items() if not re.search("depth|segment", key)}
    short = {key: re.sub(r"_(rgb|image)$", "", key).replace("/", ".") for key in pictures}
    arrays: dict[str, Sequence[h5py.Dataset]] = {
        layout.STATE: [vectors[key] for key in state],
        layout.ACTION: [present["actions"]],
        # Not `observation.*`, which LeRobot would feed to a policy: these include the objects' true poses.
        **{f"obs.{key.replace('/', '.')}": [array] for key, array in vectors.items() if key not in state},
        **{key: [present[stored]] for key, stored in _OUTCOMES.items() if stored in present},
    }
    used = {"actions", *_OUTCOMES.values(), *_INSTRUCTIONS, *(f"obs/{key}" for key in vectors | pictures)}
    settings = _json(data, "env_args")
    robosuite, isaac = (_mapping(settings.get(key)) for key in ("env_kwargs", "sim_args"))
    period_s = isaac.get("dt", 0) * isaac.get("decimation", 0)
    robots = robosuite.get("robots")
    return Hdf5Episode(
        name=name,
        arrays=arrays,
        cameras={short[k] if len(set(short.values())) == len(short) else k: a for k, a in pictures.items()},
        unused={key if key.startswith("obs/") else key.partition("/")[0] for key in present.keys() - used},
        instructions=_instructions(demo, present, len(present["actions"])) or _task(data, demo),
        rate=robosuite.get("control_freq") or (1 / period_s if period_s else None),
        robot_type="+".join(robots) if isinstance(robots, list) else _text(robots),
        simulated=True if isaac or settings.get("type") == 1 else None,  # 1 is robosuite.
        upside_down=_text(data.attrs.get("macros_image_convention")) == "opengl",
    )


def _task(data: h5py.Group, demo: h5py.Group) -> list[str]:
    """The instruction in RoboCasa's `ep_meta`, or in LIBERO's `problem_info`, where it may be in quotes."""
    text = _json(demo, "ep_meta").get("lang") or _json(data, "problem_info").get("language_instruction")
    return ["".join(text).strip('"')] if text else _instructions(data, {}, 0)


def _instructions(group: h5py.Group, present: dict[str, h5py.Dataset], length: int) -> list[str]:
    for array in (present[name] for name in _INSTRUCTIONS if name in present):
        if h5py.check_string_dtype(array.dtype) and array.size in (1, length):
            require_small(array, array.size)
            if any(texts := [_text(text) or "" for text in np.ravel(array[()])]):
                return texts
    stated = (np.ravel(group.attrs[name]) for name in _INSTRUCTIONS if name in group.attrs)
    return next(([_text(texts[0]) or ""] for texts in stated if len(texts) == 1), [])


def _groups(parent: h5py.Group) -> list[str]:
    """The names of a group's own groups. Links to other files are not followed."""
    own = (name for name in parent if isinstance(parent.get(name, getlink=True), h5py.HardLink))
    return [name for name in own if isinstance(parent[name], h5py.Group)]


def _arrays(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """All the arrays under a group. Those stored in other files are passed over."""
    names: list[str] = []
    group.visit(names.append)
    found = {name: group[name] for name in names}
    return {
        name: array for name, array in found.items() if isinstance(array, h5py.Dataset) and not array.external
    }


def _json(group: h5py.Group, attribute: str) -> dict[str, Any]:
    return _mapping(json.loads(_text(group.attrs.get(attribute)) or "{}"))


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(attribute: object) -> str | None:
    return (
        attribute.decode() if isinstance(attribute, bytes) else None if attribute is None else str(attribute)
    )
