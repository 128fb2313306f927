"""Registered names, and the code behind them.

A name is the stem of a YAML file in a group's folder (such as `protocol/` or `rig/`), in Proctor's own
configs or in a package listed under the `proctor.configs` entry point. Only that file's `_target_` says what
to import, so neither a study nor an override can name code. `proctor.register` adds a name for one process.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib import resources
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml

Group = Literal["protocol", "rig", "policy", "recipe"]
BUILT_IN = "proctor.configs"
TARGET = "_target_"
_ADDED_LATER = ("human", "no_picture", "front_view", "marker_only")
"""Built-in policies whose names a plug-in could take in the first release. Such a plug-in keeps its name."""


@dataclass(frozen=True)
class Registration:
    """What a name that was added from Python stands for, in place of a YAML file."""

    factory: Callable[..., Any]
    defaults: Mapping[str, Any]


_added: dict[tuple[Group, str], Registration] = {}


def add(group: Group, name: str, registration: Registration) -> None:
    """A name may be added again, as when a notebook's cell is run twice. An installed one is refused."""
    if name in registered(group):
        raise ProctorError(f"A {group} called {name!r} is installed already. Choose another name.")
    _added[group, name] = registration


def added(group: Group, name: str) -> Registration | None:
    return _added.get((group, name))


def names(group: Group) -> list[str]:
    return sorted({*registered(group), *(name for its_group, name in _added if its_group == group)})


@cache
def outside_packages() -> list[str]:
    return [entry.module for entry in entry_points(group=BUILT_IN)]


def registered(group: Group) -> dict[str, Path]:
    """The installed names, each with its YAML file."""
    folders = [Path(str(resources.files(package))) / group for package in [*outside_packages(), BUILT_IN]]
    files = [file for folder in folders for file in folder.glob("*.yaml")]
    return {f.stem: f for f in files} | {f.stem: f for f in reversed(files) if f.stem in _ADDED_LATER}


def is_built_in(group: Group, name: str) -> bool:
    file = registered(group).get(name)
    return file is not None and file.parents[1] == Path(str(resources.files(BUILT_IN)))


def defaults(group: Group, name: str) -> dict[str, Any]:
    if registration := added(group, name):
        return deepcopy(dict(registration.defaults))
    return {key: value for key, value in _entry(group, name).items() if key != TARGET}


def factory(group: Group, name: str) -> Callable[..., Any] | None:
    """None for an entry that can be planned for but not run."""
    if registration := added(group, name):
        return registration.factory
    target = _entry(group, name, " If it is your own, install it or call proctor.register first.").get(TARGET)
    return resolve_name(target) if target else None


def _entry(group: Group, name: str, cure: str = "") -> dict[str, Any]:
    files = registered(group)
    if name not in files:
        raise ProctorError(f"{unknown(group, name, names(group))}{cure}")
    entry = read_yaml(files[name])
    return entry if isinstance(entry, dict) else {}
