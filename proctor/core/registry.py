"""Registered names, and the code behind them.

A name is the stem of a YAML file in a group's folder (such as `protocol/` or `rig/`), in Proctor's own
configs or in a package listed under the `proctor.configs` entry point. Only that file's `_target_` says what
to import, so neither a study nor an override can name code.
"""

from collections.abc import Callable
from functools import cache
from importlib import resources
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from proctor.core.errors import unknown
from proctor.core.utils.files import read_yaml

Group = Literal["protocol", "rig", "policy", "recipe"]
BUILT_IN = "proctor.configs"
TARGET = "_target_"


@cache
def outside_packages() -> list[str]:
    return [entry.module for entry in entry_points(group=BUILT_IN)]


def registered(group: Group) -> dict[str, Path]:
    folders = [Path(str(resources.files(package))) / group for package in [*outside_packages(), BUILT_IN]]
    return {file.stem: file for folder in folders for file in folder.glob("*.yaml")}


def defaults(group: Group, name: str) -> dict[str, Any]:
    return {key: value for key, value in _entry(group, name).items() if key != TARGET}


def factory(group: Group, name: str) -> Callable[..., Any] | None:
    """None for an entry that can be planned for but not run."""
    target = _entry(group, name).get(TARGET)
    return resolve_name(target) if target else None


def _entry(group: Group, name: str) -> dict[str, Any]:
    files = registered(group)
    if name not in files:
        raise unknown(group, name, files)
    entry = read_yaml(files[name])
    return entry if isinstance(entry, dict) else {}
