"""The rig that `proctor compare` last used, kept in the user's config folder as the flags that gave it."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_json, typed_path
from proctor.core.utils.versions import refuse_newer
from proctor.core.values import Frozen, parse
from proctor.engine.config import Component
from proctor.engine.lerobot_flags import LeRobotDevices, is_lerobot_flag
from proctor.engine.overrides import Overrides, override_list, plain_value, read_lab_config, resolve

FORMAT_VERSION = 1

type RigOverride = str | dict[str, Any]
"""One of LeRobot's flags, a `KEY=VALUE` under `rig`, or a mapping with one such key."""

_CURE = "Give the rig's flags again, or delete the file."
_SECRET = re.compile(r"(key|token|password|secret)\\?[\"']?\s*[:=]|://[^/\s]*@", re.IGNORECASE)
_RIG_KEYS_OF_FLAGS = {"--robot.cameras": ("rig.cameras", "rig.spec.cameras")}


class _RigFile(Frozen):
    format_version: int = FORMAT_VERSION
    overrides: tuple[RigOverride, ...]


def rig_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "proctor", "rig.json")


def rig_overrides(overrides: Overrides, config_file: Path | None) -> list[RigOverride]:
    """All that a lab's file and a command say about the rig, in that order."""
    lab = read_lab_config(config_file) if config_file else {}
    found: list[RigOverride] = [
        f"--{role}.{key}={json.dumps(plain_value(value, key))}"
        for role, block in LeRobotDevices.taken_from(lab).blocks.items()
        for key, value in block.items()
    ]
    for override in [lab, *override_list(overrides)]:
        if isinstance(override, Mapping):
            found += _one_key_each({key: value for key, value in override.items() if _is_rigs(str(key))})
        elif is_lerobot_flag(override) or _is_rigs(key_of(str(override))):
            found.append(override)
    return found


def key_of(override: RigOverride) -> str:
    return (override.partition("=")[0] if isinstance(override, str) else next(iter(override), "")).lstrip(
        "+~"
    )


def chooses_a_rig(overrides: Sequence[RigOverride]) -> bool:
    """Whether they describe a rig of their own, and not only a change such as another port."""
    return any(key_of(override) in ("rig", "--robot.type") for override in overrides)


def updated(earlier: Sequence[RigOverride], later: Sequence[RigOverride]) -> list[RigOverride]:
    """Both, less what the later ones replace. An earlier override would otherwise beat a later flag."""
    replaced = {key_of(override) for override in later if is_lerobot_flag(override)}
    for flag in list(replaced):
        in_the_rig = flag.replace("--robot.", "rig.arm.").replace("--teleop.", "rig.leader.")
        replaced |= {*_RIG_KEYS_OF_FLAGS.get(flag, (in_the_rig,))}
    # A mapping is merged into an earlier one, so only a plain value replaces all that came before.
    renewed = {key_of(override) for override in later if "{" not in str(_value_of(override))}
    kept = [
        override
        for override in earlier
        if override not in later
        and key_of(override) not in renewed
        and not any(f"{key_of(override)}.".startswith(f"{key}.") for key in replaced)
    ]
    return [*kept, *later]


def recall() -> list[RigOverride]:
    """Empty if no rig is remembered."""
    if not (path := rig_file()).exists():
        return []
    stored = read_json(path, _CURE)
    refuse_newer(stored.get("format_version"), FORMAT_VERSION, path)
    try:
        overrides = list(parse(_RigFile, stored, "it").overrides)
        if rig_overrides(overrides, None) != overrides:
            raise ProctorError("It must describe a rig, and nothing else.")
        resolve(overrides)
    except ProctorError as error:
        raise ProctorError(f"The rig that is remembered in {path} cannot be used. {error} {_CURE}") from None
    return overrides


def remember(overrides: Sequence[RigOverride], rig: Component) -> None:
    """Save the overrides that gave `rig`, but not its home, which belongs to one task.

    Raises `ProctorError` rather than save a secret, or something that would give another rig next time.
    """
    if _SECRET.search(json.dumps(overrides)):
        raise ProctorError("Its settings may hold a key or a password.")
    if resolve(overrides).rig != rig:
        raise ProctorError("Its settings need their --config file.")
    kept = [o for o in overrides if not re.fullmatch(r"rig\.spec\.joints\..+\.home", key_of(o))]
    text = _RigFile(overrides=tuple(map(_with_a_whole_path, kept))).model_dump_json(indent=2)
    durable.make_folder(rig_file().parent)
    durable.write_text(rig_file(), f"{text}\n")


def _value_of(override: RigOverride) -> object:
    return override.partition("=")[2] if isinstance(override, str) else next(iter(override.values()))


def _is_rigs(key: str) -> bool:
    return key.lstrip("+").partition(".")[0] == "rig"


def _one_key_each(values: Mapping[str, Any], prefix: str = "") -> Iterator[RigOverride]:
    """Keys go no deeper than `rig.arm.port`, since a joint's name has a dot of its own."""
    for name, value in values.items():
        key = prefix + str(name).lstrip("+")
        if isinstance(value, Mapping) and key.count(".") < 2:
            yield from _one_key_each(value, f"{key}.")
        else:
            yield {"rig" if key in ("rig", "rig.name") else f"+{key}": plain_value(value, key)}


def _with_a_whole_path(override: RigOverride) -> RigOverride:
    """The next study may start in another folder."""
    if is_lerobot_flag(override) and (key := key_of(override)).endswith(".calibration_dir"):
        [block] = LeRobotDevices.from_flags([str(override)]).blocks.values()
        if folder := block.get("calibration_dir"):
            return f"{key}={json.dumps(str(typed_path(str(folder)).absolute()), ensure_ascii=False)}"
    return override
