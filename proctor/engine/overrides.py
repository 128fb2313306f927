"""From Hydra's groups, a lab's own YAML and overrides to one resolved config."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache
from itertools import accumulate
from os import PathLike, fspath
from pathlib import Path
from typing import Any, cast

import numpy as np
from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from pydantic import BaseModel

from proctor.core import limits, registry
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml, typed_path
from proctor.core.utils.nested import merged
from proctor.core.values import parse
from proctor.engine.config import NO_STOPPING, Runtime, StudyConfig
from proctor.engine.lerobot_flags import LeRobotDevices, has_no_cameras, is_lerobot_flag

type Overrides = Sequence[str | Mapping[str, Any]] | Mapping[str, Any]
"""Changes to the settings: Hydra's `KEY=VALUE` strings, or a mapping with dotted or nested keys.

A study's may include LeRobot's flags, as `--robot.KEY=VALUE` and `--teleop.KEY=VALUE`.
"""

_GROUPS: tuple[registry.Group, ...] = ("protocol", "rig")
_BARE_VALUE = re.compile(r"[\w /:+.$%*@?|,\\-]*|\$\{.*", re.ASCII)


def resolve(
    overrides: Overrides = (), config_file: Path | None = None, frozen: Mapping[str, Any] | None = None
) -> StudyConfig:
    """A study's settings.

    Overrides come first, then LeRobot's flags, the file, and the frozen config or else the defaults.
    """
    given = override_list(overrides)
    flags = LeRobotDevices.from_flags(str(override) for override in given if is_lerobot_flag(override))
    lab = read_lab_config(config_file) if config_file else {}
    in_file = LeRobotDevices.taken_from(lab)
    parsed = [*_joints_by_name(lab), *_parsed([o for o in given if not is_lerobot_flag(o)])]
    choices = {group: str(lab[group]["name"]) for group in _GROUPS if "name" in lab.get(group, {})}
    choices |= {group: name for group in _GROUPS for o in parsed if (name := _choice(o, group)) is not None}
    deciding = flags if "use_degrees" in flags.robot or not in_file.blocks else in_file
    if "rig" not in choices and (rig := deciding.rig_name(frozen["rig"] if frozen else {})):
        choices["rig"] = rig
    for group, name in choices.items():
        registry.defaults(group, name)
    base = _defaults(choices) if frozen is None else _frozen_with(frozen, choices)
    flags.refuse_a_rig_without_devices(base["rig"])
    # A lab's file may be used with rig=twin, which has no devices.
    devices = [in_file, flags] if "arm" in base["rig"] else []
    if frozen is None and has_no_cameras(devices, lab):
        base["rig"]["spec"]["cameras"], base["rig"]["cameras"] = {}, {}
    settings = merged(merged(base, lab), {group: {"name": name} for group, name in choices.items()})
    for source in (source for source in devices if source.blocks):
        parse(RigSpec, settings["rig"]["spec"], "rig.spec")
        settings["rig"] = source.applied(
            settings["rig"], keep_fps="fps" in lab.get("rig", {}).get("spec", {})
        )
    for override in parsed:
        if isinstance(override, dict):
            values = {k: v for k, v in override.items() if k not in _GROUPS or isinstance(v, dict)}
            settings = _with_values(settings, values, resuming=frozen is not None)
            continue
        keys = override.key_or_group.split(".")
        # The command that made a study must resume it, though what it removed is gone already.
        already_removed = frozen is not None and override.is_delete() and not _has(settings, keys)
        if override.key_or_group not in _GROUPS and not already_removed:
            settings = _applied(settings, keys, override)
    if any(source.blocks for source in devices):
        settings["rig"] = flags.finished(in_file.without(flags).finished(settings.get("rig", {})))
    return parse(StudyConfig, settings, "the config")


def describes_a_lerobot_device(overrides: Overrides, config_file: Path | None) -> bool:
    """Whether there are any of LeRobot's flags, or its blocks in the file. They choose a real rig."""
    in_file = LeRobotDevices.taken_from(read_lab_config(config_file) if config_file else {})
    return bool(in_file.blocks) or any(map(is_lerobot_flag, override_list(overrides)))


def names_a_protocol(overrides: Overrides, config_file: Path | None) -> bool:
    """Whether the user chose a protocol or gave any of its settings."""
    return any(key.partition(".")[0] == "protocol" for key in given_keys(overrides, config_file))


def given_keys(overrides: Overrides, config_file: Path | None) -> set[str]:
    """The dotted keys that the user gave a value, apart from LeRobot's flags."""

    def dotted(values: Mapping[str, Any], prefix: str) -> Iterator[str]:
        for name, value in values.items():
            key = prefix + str(name).lstrip("+")
            yield from dotted(value, f"{key}.") if value and isinstance(value, dict) else [key]

    parsed = _parsed([o for o in override_list(overrides) if not is_lerobot_flag(o)])
    mappings = [o if isinstance(o, dict) else {o.key_or_group: o.value()} for o in parsed]
    lab = read_lab_config(config_file) if config_file else {}
    return {key for values in (lab, *mappings) for key in dotted(values, "")}


def overridden(settings: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """For settings that have no groups to choose among."""
    result = dict(settings)
    for override in _parsed(overrides):
        if isinstance(override, dict):
            result = _with_values(result, override, resuming=False)
        else:
            result = _applied(result, override.key_or_group.split("."), override)
    return result


def override_list(overrides: Overrides) -> list[str | Mapping[str, Any]]:
    """The overrides in order, so that a caller can put its own first."""
    if isinstance(overrides, str):
        raise ProctorError("`overrides` is a mapping or a list of strings. Put the string in a list.")
    return [overrides] if isinstance(overrides, Mapping) else list(overrides)


def plain_value(value: object, key: str, levels: int = 0) -> Any:
    """A Python value as a study would store it. Text stays text. `key` names it in a message."""
    limits.OVERRIDE_LEVELS.check(levels, f"The setting {key[:40]}")
    match value:
        case np.floating():
            return float(str(value))  # A float32's 0.1 would otherwise be 0.10000000149.
        case np.generic():
            return plain_value(value.item(), key, levels + 1)
        case None | bool():
            return value
        case str():
            return str.__str__(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case PathLike():
            return fspath(value)
        case BaseModel():
            return value.model_dump(mode="json")
        case Mapping():
            return {str(name): plain_value(item, str(name), levels + 1) for name, item in value.items()}
        case np.ndarray() if not value.ndim:
            return plain_value(value[()], key, levels + 1)
        case Sequence() | np.ndarray() if not isinstance(value, bytes):
            return [plain_value(item, key, levels + 1) for item in value]
    raise ProctorError(
        f"The setting {key!r} is a {type(value).__name__}, which a study cannot store. "
        "Give text, a number, a path, None, or a list or mapping of those."
    )


def _parsed(overrides: Overrides) -> list[Override | dict[str, Any]]:
    parsed: list[Override | dict[str, Any]] = []
    for override in override_list(overrides):
        if not isinstance(override, str | Mapping):
            raise ProctorError(f"The override {override!r} is neither a KEY=VALUE string nor a mapping.")
        parsed.append(_parse_override(override) if isinstance(override, str) else plain_value(override, ""))
    return parsed


def _choice(override: Override | dict[str, Any], group: registry.Group) -> str | None:
    """The protocol or the rig that an override chooses."""
    if not isinstance(override, dict):
        return str(override.value()) if override.key_or_group == group else None
    if group in override and not isinstance(override[group], dict):
        return str(override[group])
    name = override.get(f"{group}.name", override.get(group, {}).get("name"))
    return None if name is None else str(name)


def _frozen_with(frozen: Mapping[str, Any], choices: Mapping[registry.Group, str]) -> dict[str, Any]:
    """A frozen config, with the defaults of any protocol or rig that is chosen in place of its own."""
    switched = {group: name for group, name in choices.items() if name != frozen[group]["name"]}
    base = dict(frozen)
    base.update({group: _defaults(switched)[group] for group in switched})
    # A setting that is newer than the study can be overridden too.
    return {"stopping": dict(NO_STOPPING)} | base | {"runtime": Runtime(**frozen["runtime"]).model_dump()}


def _defaults(choices: Mapping[registry.Group, str]) -> dict[str, Any]:
    added = {group: name for group, name in choices.items() if registry.added(group, name)}
    installed = tuple((group, name) for group, name in choices.items() if group not in added)
    own: dict[str, Any] = {
        group: {"name": name, **registry.defaults(group, name)} for group, name in added.items()
    }
    return {**deepcopy(_composed(installed)), **own}


@cache  # Hydra takes half a second.
def _composed(choices: tuple[tuple[registry.Group, str], ...]) -> dict[str, Any]:
    search_path = ",".join(f"pkg://{package}" for package in registry.outside_packages())
    with initialize_config_module(registry.BUILT_IN, version_base=None):
        composed = compose(
            "study",
            [f"hydra.searchpath=[{search_path}]", *(f"{group}={name}" for group, name in choices)],
            return_hydra_config=True,
        )
    settings = cast(dict[str, Any], OmegaConf.to_container(composed))
    chosen = settings.pop("hydra")["runtime"]["choices"]
    for group in _GROUPS:
        settings[group].pop(registry.TARGET, None)
        settings[group] = {"name": chosen[group], **settings[group]}
    return settings


def read_lab_config(path: Path) -> dict[str, Any]:
    lab = read_yaml(path) or {}
    if not isinstance(lab, dict):
        raise ProctorError(f"{path} must hold settings by name, such as `seed: 1`.")
    # `rig: so101` chooses a rig, as it does on the command line.
    return {
        key: {"name": str(value)} if key in _GROUPS and not isinstance(value, dict) else value
        for key, value in lab.items()
    }


def _joints_by_name(lab: dict[str, Any]) -> list[dict[str, Any]]:
    """Remove a `rig.spec.joints` that names some joints instead of listing all, and make it an override."""
    spec = lab.get("rig", {}).get("spec")
    if isinstance(spec, dict) and isinstance(spec.get("joints"), dict):
        return [{"rig.spec.joints": spec.pop("joints")}]
    return []


def _parse_override(text: str) -> Override:
    key, equals, value = text.partition("=")
    if not equals and "/" in text and typed_path(text).is_dir():
        raise ProctorError(
            f"{text} is a folder, not a KEY=VALUE override. Give each policy its own --policy, and put a "
            "pattern in quotes, as in --policy 'run/checkpoints/*'."
        )
    # Hydra's grammar has no place for a name like `Prüfung (1).csv` or for `Lift it, then stop`.
    is_plain_text = value[:1] not in "[{'\"" and (", " in value or not _BARE_VALUE.fullmatch(value))
    levels = accumulate((letter in "[{(") - (letter in "]})") for letter in value)
    limits.OVERRIDE_LEVELS.check(max(levels, default=0) + key.count("."), f"The override of {key[:40]}")
    quoted = f"{key}={QuotedString(value, Quote.double).with_quotes()}"
    try:
        override = OverridesParser.create().parse_override(quoted if is_plain_text else text)
    except HydraException:
        raise ProctorError(
            f"Cannot read the override {text!r}. Write KEY=VALUE, with a list as [a,b] and "
            "a value that has unusual characters in quotes, as in \"KEY='VALUE'\"."
        ) from None
    if override.is_sweep_override():
        raise ProctorError(
            f"The override {text!r} has several values. Write a list as KEY=[a,b], and text as \"KEY='a,b'\"."
        )
    return override


def _is_joint_list(value: object) -> bool:
    items = value if isinstance(value, list) else []
    return bool(items) and all(isinstance(item, dict) and {"name", "unit"} <= item.keys() for item in items)


def _indexed(items: list[Any], key: str) -> str:
    """A dotted key into a list, with a joint's index in place of its name. `.pos` may be left out."""
    if not _is_joint_list(items) or key.partition(".")[0].isdecimal():
        return key
    names = [str(joint["name"]).removesuffix(".pos") for joint in items]
    for index, name in enumerate(names):
        if found := re.fullmatch(rf"{re.escape(name)}(?:\.pos)?(\..+)?", key):
            return f"{index}{found[1] or ''}"
    raise unknown("joint", key.partition(".")[0], names)


def _has(settings: Any, keys: Sequence[str]) -> bool:
    if keys and _is_joint_list(settings) and not keys[0].isdecimal():
        return any(str(joint["name"]).removesuffix(".pos") == keys[0] for joint in settings)
    if not keys or not isinstance(settings, dict):
        return True
    return keys[0] in settings and _has(settings[keys[0]], keys[1:])


def _applied(settings: Any, keys: Sequence[str], override: Override) -> Any:
    """A copy with the override made. Done on plain values, so that `${...}` in anyone's text stays text."""
    if not keys:
        value = override.value()
        return merged(settings, value) if isinstance(settings, dict) and isinstance(value, dict) else value
    if isinstance(settings, list):
        by_index = {str(index): item for index, item in enumerate(settings)}
        return list(_applied(by_index, _indexed(settings, ".".join(keys)).split("."), override).values())
    key, *rest = keys
    known = settings if isinstance(settings, dict) else {}
    if key not in known and not (override.is_add() or override.is_force_add()):
        raise unknown(f"setting, in {override.input_line!r}:", key, known)
    if override.is_delete() and not rest:
        return {name: value for name, value in known.items() if name != key}
    return {**known, key: _applied(known.get(key), rest, override)}


def _with_values(settings: Any, values: Mapping[str, Any], *, resuming: bool, path: str = "") -> Any:
    """A copy with a mapping's values in it. A key must exist already, unless it starts with `+`."""

    def changed(inner: Any, key: str, value: Any, at: str, *, adds: bool) -> Any:
        if isinstance(inner, list):
            by_index = {str(index): item for index, item in enumerate(inner)}
            return list(changed(by_index, _indexed(inner, key), value, at, adds=adds).values())
        known = inner if isinstance(inner, dict) else {}
        first, _, rest = key.partition(".")
        # A joint's name has a dot of its own, as in `gripper.pos`.
        if key in known or (path and adds and first not in known):
            first, rest = key, ""
        if first not in known and not adds:
            if resuming and value is None and not rest:
                return inner  # The command that made the study removed it.
            mistake = unknown(f"setting in {at.rstrip('.')}:" if at else "setting", first, known)
            raise ProctorError(f"{mistake} To add a setting, start its key with +.")
        old = known.get(first)
        if rest:
            value = changed(old, rest, value, f"{at}{first}.", adds=adds)
        elif isinstance(value, dict) and (
            _is_joint_list(old) or (isinstance(old, dict) and old and not adds)
        ):
            value = _with_values(old, value, resuming=resuming, path=f"{at}{first}.")
        elif isinstance(value, dict):
            value = merged(old if isinstance(old, dict) else {}, _without_plus_signs(value))
        return {**known, first: value}

    for key, value in values.items():
        settings = changed(settings, key.lstrip("+"), value, path, adds=key.startswith("+"))
    return settings


def _without_plus_signs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key.lstrip("+"): _without_plus_signs(item) for key, item in value.items()}
