"""`[NAME=]SPEC`: how a user names a policy."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.core import registry
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml, typed_path
from proctor.core.utils.nested import merged
from proctor.policies.model_kinds import model_kind, model_settings
from proctor.policies.remote.address import ServerAddress

_SERVERS = ("openpi", "groot", "vla0", "zenoh")
_NAME = re.compile(r"\w[^:/]*")
_FOLDERS_THAT_NAME_NOTHING = re.compile(r"pretrained_model|checkpoints|last")


@dataclass(frozen=True)
class PolicyRequest:
    name: str
    named_by_user: bool
    kind: str
    settings: dict[str, Any]
    defaulted: frozenset[str] = frozenset()
    """The settings that the user did not give."""

    @property
    def is_served(self) -> bool:
        return is_served(self.kind)


def is_served(kind: str) -> bool:
    return kind in _SERVERS


def model_request(name: str, provider: str, settings: Mapping[str, Any]) -> PolicyRequest:
    """With no name, `HuggingFaceTB/SmolVLM` is called `SmolVLM` and `llava:7b` is `llava-7b`."""
    kind, whole = model_settings(provider, settings)
    fallback = str(whole.get("model") or "").rstrip("/").rpartition("/")[2].replace(":", "-")
    return PolicyRequest(name or fallback or kind, bool(name), kind, whole)


def parse_policy(text: str) -> PolicyRequest:
    name, equals, spec = text.partition("=")
    if not equals or not _NAME.fullmatch(name):
        name, spec = "", text
    kind, colon, location = spec.partition(":")
    if not colon and Path(spec).suffix.lower() in (".yaml", ".yml"):
        kind, changes = _read_policy_file(Path(spec))
        own_name = "" if (written := changes.pop("name", None)) is None else str(written)
        name, fallback = name or own_name, Path(spec).stem
        if model_kind(kind):
            return replace(model_request(name or fallback, kind, changes), named_by_user=bool(name))
    elif model_kind(kind):
        return model_request(name, kind, {"model": location} if location else {})
    elif is_served(kind.lower()):
        kind = kind.lower()
        changes = _split_address(kind, location)
        fallback = changes.get("deployment", kind)
    elif location.startswith("//"):
        raise unknown("kind of server", kind, _SERVERS)
    elif location:
        changes, fallback = {"path": _located(location, Path.cwd())}, _name_from(location)
    else:
        changes, fallback = {}, kind
    settings = merged(registry.defaults("policy", kind), changes)
    if "cameras" in changes:  # The cameras named are the only ones, not additions to the defaults.
        settings["cameras"] = changes["cameras"]
    if settings.get("path", "") is None:
        raise ProctorError(
            f"The policy {text!r} does not say where it is. Write {kind}:PATH, or `path:` in its YAML."
        )
    return PolicyRequest(
        name or fallback, bool(name), kind, settings, frozenset(settings.keys() - changes.keys())
    )


def named_apart(requests: Sequence[PolicyRequest]) -> list[PolicyRequest]:
    """Unnamed servers of one kind are told apart by their addresses."""
    names = Counter(request.name for request in requests)
    return [
        replace(request, name=re.sub(r"[^\w.]+", "-", f"{request.name}-{request.settings['address']}"))
        if request.is_served and not request.named_by_user and names[request.name] > 1
        else request
        for request in requests
    ]


def _read_policy_file(path: Path) -> tuple[str, dict[str, Any]]:
    settings = read_yaml(path)
    if not isinstance(settings, dict) or "kind" not in settings:
        kinds = ", ".join(sorted(registry.registered("policy")))
        raise ProctorError(
            f"{path} does not say what kind of policy it is. Add `kind:` with one of: {kinds}."
        )
    for key in sorted(settings.keys() & {"privileged", "serves", "prompt_source"}):
        raise ProctorError(f"{path} sets `{key}`, which Proctor works out for itself. Remove it.")
    kind = str(settings.pop("kind"))
    kind = kind if kind in registry.registered("policy") else kind.lower()
    if is_served(kind) and isinstance(settings.get("address"), str):
        settings |= _split_address(kind, settings["address"].removeprefix(f"{kind}:"))
    if settings.get("path") is not None:
        settings["path"] = _located(str(settings["path"]), path.parent)
    if settings.get("prompt_file") is not None:
        settings["prompt_file"] = str(path.parent / typed_path(str(settings["prompt_file"])))
    return kind, settings


def _split_address(kind: str, location: str) -> dict[str, Any]:
    address, deployment = location.strip().strip("/"), ""
    if kind == "zenoh":
        address, _, deployment = address.partition("/")
    ServerAddress.parse(address)
    return {"address": address} | ({"deployment": deployment} if deployment else {})


def _located(location: str, relative_to: Path) -> str:
    """A local path is made absolute, so that the study resumes from any folder and `last` stays put."""
    path = relative_to / typed_path(location)
    return str(path.resolve()) if path.exists() else location


def _name_from(location: str) -> str:
    """`outputs/act/checkpoints/020000/pretrained_model` is `act-020000`."""
    parts = [
        part for part in Path(location).absolute().parts if not _FOLDERS_THAT_NAME_NOTHING.fullmatch(part)
    ]
    return "-".join(parts[-2:]) if parts[-1].isdigit() else parts[-1]
