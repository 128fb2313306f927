"""`[NAME=]SPEC`: how a user names a policy."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.files import read_yaml
from proctor.core.nested import merged

_NAME = re.compile(r"\w[^:/]*")
_FOLDERS_THAT_NAME_NOTHING = re.compile(r"pretrained_model|checkpoints|last")


@dataclass(frozen=True)
class PolicyRequest:
    name: str
    named_by_user: bool
    kind: str
    settings: dict[str, Any]


def parse_policy(text: str) -> PolicyRequest:
    name, equals, spec = text.partition("=")
    if not equals or not _NAME.fullmatch(name):
        name, spec = "", text
    kind, colon, location = spec.partition(":")
    if not colon and Path(spec).suffix.lower() in (".yaml", ".yml"):
        kind, changes = _read_policy_file(Path(spec))
        own_name = str(changes.pop("name", ""))
        name, fallback = name or own_name, Path(spec).stem
    elif location:
        changes, fallback = {"path": _located(location, Path.cwd())}, _name_from(location)
    else:
        changes, fallback = {}, kind
    settings = merged(registry.defaults("policy", kind), changes)
    if settings.get("path", "") is None:
        raise ProctorError(
            f"The policy {text!r} does not say where it is. Write {kind}:PATH, or `path:` in its YAML."
        )
    return PolicyRequest(name or fallback, bool(name), kind, settings)


def _read_policy_file(path: Path) -> tuple[str, dict[str, Any]]:
    settings = read_yaml(path)
    if not isinstance(settings, dict) or "kind" not in settings:
        kinds = ", ".join(sorted(registry.registered("policy")))
        raise ProctorError(
            f"{path} does not say what kind of policy it is. Add `kind:` with one of: {kinds}."
        )
    if "privileged" in settings:
        raise ProctorError(f"{path} sets `privileged`, which follows from a policy's kind. Remove it.")
    if settings.get("path") is not None:
        settings["path"] = _located(str(settings["path"]), path.parent)
    return str(settings.pop("kind")), settings


def _located(location: str, relative_to: Path) -> str:
    """A local path is made absolute, so that the study resumes from any folder and `last` stays put."""
    path = relative_to / Path(location).expanduser()
    return str(path.resolve()) if path.exists() else location


def _name_from(location: str) -> str:
    """`outputs/act/checkpoints/020000/pretrained_model` is `act-020000`."""
    parts = [
        part for part in Path(location).absolute().parts if not _FOLDERS_THAT_NAME_NOTHING.fullmatch(part)
    ]
    return "-".join(parts[-2:]) if parts[-1].isdigit() else parts[-1]
