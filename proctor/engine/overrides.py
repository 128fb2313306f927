"""From Hydra's groups, a lab's own YAML and overrides to one resolved config."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from proctor.core import limits, registry
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml
from proctor.core.utils.nested import merged
from proctor.core.values import parse
from proctor.engine.config import Runtime, StudyConfig

_GROUPS: tuple[registry.Group, ...] = ("protocol", "rig")
_BARE_VALUE = re.compile(r"[\w /:+.$%*@?|,\\-]*|\$\{.*", re.ASCII)


def resolve(
    overrides: Sequence[str] = (), config_file: Path | None = None, frozen: Mapping[str, Any] | None = None
) -> StudyConfig:
    """Overrides outrank the file, which outranks the frozen config or, for a new study, the defaults."""
    parsed = [_parse_override(override) for override in overrides]
    lab = _read_lab_config(config_file) if config_file else {}
    choices = {group: str(lab[group]["name"]) for group in _GROUPS if "name" in lab.get(group, {})}
    choices |= {group: str(o.value()) for group in _GROUPS for o in parsed if o.key_or_group == group}
    for group, name in choices.items():
        registry.defaults(group, name)
    if frozen is None:
        base = _defaults(choices)
    else:
        switched = {group: name for group, name in choices.items() if name != frozen[group]["name"]}
        base = {**frozen, **{group: _defaults(switched)[group] for group in switched}}
        # A setting that is newer than the study can be overridden too.
        base["runtime"] = Runtime(**frozen["runtime"]).model_dump()
    settings = merged(merged(base, lab), {group: {"name": name} for group, name in choices.items()})
    for override in parsed:
        keys = override.key_or_group.split(".")
        # The command that made a study must resume it, though what it removed is gone already.
        already_removed = frozen is not None and override.is_delete() and not _has(settings, keys)
        if override.key_or_group not in _GROUPS and not already_removed:
            settings = _applied(settings, keys, override)
    return parse(StudyConfig, settings, "the config")


def overridden(settings: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """For settings that have no groups to choose among."""
    result = dict(settings)
    for override in map(_parse_override, overrides):
        result = _applied(result, override.key_or_group.split("."), override)
    return result


def _defaults(choices: Mapping[registry.Group, str]) -> dict[str, Any]:
    return deepcopy(_composed(tuple(choices.items())))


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


def _read_lab_config(path: Path) -> dict[str, Any]:
    lab = read_yaml(path) or {}
    if not isinstance(lab, dict):
        raise ProctorError(f"{path} must hold settings by name, such as `seed: 1`.")
    # `rig: so101` chooses a rig, as it does on the command line.
    return {
        key: {"name": str(value)} if key in _GROUPS and not isinstance(value, dict) else value
        for key, value in lab.items()
    }


def _parse_override(text: str) -> Override:
    key, _, value = text.partition("=")
    # Hydra's grammar has no place for a name like `Prüfung (1).csv`, which can only be meant as text.
    is_plain_text = value[:1] not in "[{'\"" and not _BARE_VALUE.fullmatch(value)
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
        raise ProctorError(f"The override {text!r} has several values. Write a list as KEY=[a,b].")
    return override


def _has(settings: Any, keys: Sequence[str]) -> bool:
    if not keys or not isinstance(settings, dict):
        return True
    return keys[0] in settings and _has(settings[keys[0]], keys[1:])


def _applied(settings: Any, keys: Sequence[str], override: Override) -> Any:
    """A copy with the override made. Done on plain values, so that `${...}` in anyone's text stays text."""
    if not keys:
        value = override.value()
        return merged(settings, value) if isinstance(settings, dict) and isinstance(value, dict) else value
    if isinstance(settings, list):
        return list(
            _applied({str(index): item for index, item in enumerate(settings)}, keys, override).values()
        )
    key, *rest = keys
    known = settings if isinstance(settings, dict) else {}
    if key not in known and not (override.is_add() or override.is_force_add()):
        raise unknown(f"setting, in {override.input_line!r}:", key, known)
    if override.is_delete() and not rest:
        return {name: value for name, value in known.items() if name != key}
    return {**known, key: _applied(known.get(key), rest, override)}
