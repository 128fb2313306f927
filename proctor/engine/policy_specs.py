"""How a user gives a policy: as `[NAME=]SPEC`, as settings, or as an object."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from proctor.core import limits, registry
from proctor.core.arm import ArmPolicy
from proctor.core.chat import Model
from proctor.core.episode_agent import EpisodeAgent
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_bytes, read_yaml, typed_path
from proctor.core.utils.nested import merged
from proctor.engine import checkpoint_globs
from proctor.engine.overrides import plain_value
from proctor.policies import user_code
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.model_kinds import ModelSettings, model_kind, model_settings
from proctor.policies.remote.address import ServerAddress
from proctor.policies.user_code import PYTHON_AGENT, PYTHON_MODEL, PYTHON_POLICY, PolicyFile, PolicyObject

_SERVERS = ("openpi", "groot", "vla0", "zenoh")
_NAME = re.compile(r"\w[^:/]*")
_LEROBOT = "lerobot"
_CLASS_IN_A_FILE = re.compile(r"(?P<file>[^:]+\.py)(:(?P<name>\w*))?")
_COMMON_SETTINGS = {
    PYTHON_POLICY: frozenset(ArmPolicyConfig.model_fields),
    PYTHON_MODEL: frozenset({"prompt", "prompt_file", "history", "prices"}),
    PYTHON_AGENT: frozenset({"prompt", "prompt_file", "prices", *ModelSettings.model_fields}),
}
"""Those that Proctor handles, and so does not pass to a user's class."""


@dataclass(frozen=True)
class PolicyRequest:
    """A policy as the user gave it, parsed but not yet checked against a protocol."""

    name: str
    named_by_user: bool
    kind: str
    settings: dict[str, Any]
    defaulted: frozenset[str] = frozenset()
    """The settings that the user did not give."""
    code: PolicyObject | None = field(default=None, compare=False, repr=False)
    """Of a policy that was given as an object or a file."""
    whole_runs: bool = field(default=False, compare=False)
    """Whether a training run that its glob matches stands for all its checkpoints, and not only the last."""

    @property
    def is_served(self) -> bool:
        return is_served(self.kind)


type PolicySpec = str | Path | Mapping[str, Any] | ArmPolicy | Model | EpisodeAgent | PolicyRequest
"""One policy: a spec as for `--policy`, a policy YAML's path or its contents, or an object."""

type Policies = Sequence[PolicySpec] | Mapping[str, PolicySpec]
"""Policies by name, or a list in which a string may start with `NAME=`."""


def is_served(kind: str) -> bool:
    return kind in _SERVERS


def model_request(name: str, provider: str, settings: Mapping[str, Any]) -> PolicyRequest:
    """With no name, `HuggingFaceTB/SmolVLM` is called `SmolVLM` and `llava:7b` is `llava-7b`."""
    kind, whole = model_settings(provider, settings)
    fallback = str(whole.get("model") or "").rstrip("/").rpartition("/")[2].replace(":", "-")
    return PolicyRequest(name or fallback or kind, bool(name), kind, whole)


def policy_items(policies: Policies) -> list[tuple[str, PolicySpec]]:
    """Each policy with its key in the mapping. In a list, that is empty."""
    if isinstance(policies, Mapping):
        for name in policies:
            if not (isinstance(name, str) and _NAME.fullmatch(name)) or "=" in name:
                raise ProctorError(
                    f"{name!r} cannot name a policy. Start with a letter or a digit, and use no :, / or =."
                )
        return list(policies.items())
    if isinstance(policies, str):
        raise ProctorError("`policies` is a mapping or a list. Put the string in a list.")
    if not isinstance(policies, Iterable):
        raise ProctorError('`policies` is a mapping or a list. Name the policy, as in {"mine": policy}.')
    return [("", policy) for policy in policies]


def policy_requests(policies: Policies) -> list[PolicyRequest]:
    """A glob or a training run gives a request for each of its checkpoints."""
    given = (policy_request(name, policy) for name, policy in policy_items(policies))
    return [request for each in given for request in expanded(each)]


def expanded(request: PolicyRequest) -> list[PolicyRequest]:
    """A request for each checkpoint that the request's glob matches. Any other request as it is."""
    if request.kind != _LEROBOT or not checkpoint_globs.is_glob(request.settings["path"]):
        return [request]
    folders = checkpoint_globs.matching_checkpoints(request.settings["path"], whole_runs=request.whole_runs)
    if request.named_by_user:
        names = checkpoint_globs.names_under(request.name, folders)
    else:
        names = checkpoint_globs.distinct_names(folders)
    return [
        replace(request, name=name, settings=request.settings | {"path": str(folder.resolve())})
        for name, folder in zip(names, folders, strict=True)
    ]


def policy_request(name: str, policy: PolicySpec) -> PolicyRequest:
    if isinstance(policy, PolicyRequest):
        return replace(policy, name=name, named_by_user=True) if name else policy
    if isinstance(policy, str | Path):
        return _from_spec(name, str(policy)) if name else parse_policy(str(policy))
    if isinstance(policy, Mapping):
        source = f"The policy {name}" if name else "A policy's mapping"
        return _from_settings(name, plain_value(policy, name), source, Path.cwd(), "")
    if isinstance(policy, type):
        raise ProctorError(f"{policy.__name__} is a class. Give an object, as in {policy.__name__}().")
    # An object counts as named, since two of one class may differ in ways that Proctor cannot see.
    return _from_code(name or type(policy).__name__, "", PolicyObject(policy), {})


def with_their_code(requests: Iterable[PolicyRequest]) -> AbstractContextManager[None]:
    """Within the block, the policies that were given as objects or files can be admitted and run."""
    return user_code.using_objects(
        {request.settings[user_code.GIVEN_AS]: request.code for request in requests if request.code}
    )


def parse_policy(text: str) -> PolicyRequest:
    name, equals, spec = text.partition("=")
    return _from_spec(name, spec) if equals and _NAME.fullmatch(name) else _from_spec("", text)


def stated_settings(code: object, kind: str) -> dict[str, Any]:
    """What an object or a class says of itself: `units`, `fps` and a mapping called `policy_settings`."""
    attributes = ("units", "fps") if kind == PYTHON_POLICY else ()
    stated = {key: getattr(code, key, None) for key in attributes}
    # On a class, a property has no value yet.
    stated = {key: value for key, value in stated.items() if not isinstance(value, property | None)}
    further = getattr(code, "policy_settings", {})
    if not isinstance(further, Mapping):
        raise ProctorError("A policy's `policy_settings` must be a mapping, such as {'overlap_s': 0.2}.")
    for key in further.keys() - _COMMON_SETTINGS[kind]:
        raise unknown("setting in policy_settings:", key, _COMMON_SETTINGS[kind])
    settings: dict[str, Any] = plain_value({**stated, **further}, "policy_settings")
    return settings


def _from_spec(name: str, spec: str) -> PolicyRequest:
    kind, colon, location = spec.partition(":")
    if _CLASS_IN_A_FILE.fullmatch(spec):
        return _from_file(name, "", spec, Path.cwd(), {})
    if not colon and (path := Path(spec)).suffix.lower() in (".yaml", ".yml"):
        return _from_settings(name, read_yaml(path), str(path), path.parent, path.stem)
    if model_kind(kind):
        return model_request(name, kind, {"model": location} if location else {})
    if _is_a_bare_checkpoint(spec):
        pattern = checkpoint_globs.glob_of_run(typed_path(spec))
        changes = {"path": pattern or _located(_LEROBOT, spec, Path.cwd())}
        request = _with_defaults(name, checkpoint_globs.checkpoint_name(spec), _LEROBOT, changes, spec)
        return replace(request, whole_runs=True)
    if is_served(kind.lower()):
        kind = kind.lower()
        changes = _split_address(kind, location)
        fallback = changes.get("deployment", kind)
    elif location.startswith("//"):
        raise unknown("kind of server", kind, _SERVERS)
    elif location:
        changes, fallback = (
            {"path": _located(kind, location, Path.cwd())},
            checkpoint_globs.checkpoint_name(location),
        )
    else:
        changes, fallback = {}, kind
    return _with_defaults(name, fallback, kind, changes, f"{name}={spec}" if name else spec)


def _is_a_bare_checkpoint(spec: str) -> bool:
    """Whether a spec is a folder, a glob or a Hub id. The name of a kind of policy is never taken for one."""
    kind, colon, _ = spec.partition(":")
    if not kind or kind in registry.names("policy") or is_served(kind.lower()):
        return False
    return "/" in kind or typed_path(spec).is_dir() or (not colon and checkpoint_globs.is_glob(spec))


def _from_settings(name: str, written: object, source: str, folder: Path, fallback: str) -> PolicyRequest:
    """From the contents of a policy YAML, whose paths are relative to `folder`."""
    kind, changes = _kind_and_changes(written, source, folder)
    own_name = "" if (given := changes.pop("name", None)) is None else str(given)
    name = name or own_name
    if _CLASS_IN_A_FILE.fullmatch(kind):
        return _from_file(name, fallback, kind, folder, changes)
    if model_kind(kind):
        return replace(model_request(name or fallback, kind, changes), named_by_user=bool(name))
    return _with_defaults(name, fallback or kind, kind, changes, source if fallback else name or kind)


def _with_defaults(name: str, fallback: str, kind: str, changes: dict[str, Any], text: str) -> PolicyRequest:
    settings = _over(registry.defaults("policy", kind), changes)
    if settings.get("path", "") is None:
        raise ProctorError(
            f"The policy {text!r} does not say where it is. Write {kind}:PATH, or `path:` in its YAML."
        )
    return PolicyRequest(
        name or fallback, bool(name), kind, settings, frozenset(settings.keys() - changes.keys())
    )


def _over(defaults: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The cameras named are the only ones, not additions to the defaults."""
    return merged(defaults, changes) | {key: changes[key] for key in changes.keys() & {"cameras"}}


def _from_file(name: str, fallback: str, spec: str, folder: Path, changes: dict[str, Any]) -> PolicyRequest:
    location, _, class_name = spec.partition(":")
    if not class_name:
        raise ProctorError(f"{location} needs the name of its class. Write {location}:Class.")
    path = (folder / typed_path(location)).resolve()
    file = PolicyFile(path, read_bytes(path, limits.PYTHON_FILE_BYTES), class_name)
    loaded = file.load_class()
    common = _COMMON_SETTINGS[user_code.kind_of(loaded)]
    code = PolicyObject.from_file(file, {k: v for k, v in changes.items() if k not in common}, loaded)
    return _from_code(name, fallback or class_name, code, changes | {user_code.FILE_HASH: file.sha256})


def _from_code(name: str, fallback: str, code: PolicyObject, changes: dict[str, Any]) -> PolicyRequest:
    kind = user_code.kind_of(code.instance)
    identity = {user_code.GIVEN_AS: name or fallback, user_code.CLASS: type(code.instance).__name__}
    settings = _over(stated_settings(code.instance, kind), changes) | identity
    if kind != PYTHON_POLICY:
        _, settings = model_settings(kind, settings)
    return PolicyRequest(name or fallback, bool(name), kind, settings, code=code)


def named_apart(requests: Sequence[PolicyRequest]) -> list[PolicyRequest]:
    """Unnamed servers of one kind are told apart by their addresses, and checkpoints by their folders."""
    names = Counter(request.name for request in requests)
    alike = {
        Path(request.settings["path"]): None
        for request in requests
        if _is_named_after_its_folder(request) and names[request.name] > 1
    }
    longer = dict(zip(alike, checkpoint_globs.distinct_names(list(alike)), strict=True))
    requests = [
        replace(request, name=longer[Path(request.settings["path"])])
        if _is_named_after_its_folder(request) and names[request.name] > 1
        else request
        for request in requests
    ]
    return [
        replace(request, name=re.sub(r"[^\w.]+", "-", f"{request.name}-{request.settings['address']}"))
        if request.is_served and not request.named_by_user and names[request.name] > 1
        else request
        for request in requests
    ]


def _is_named_after_its_folder(request: PolicyRequest) -> bool:
    return (
        request.kind == _LEROBOT
        and not request.named_by_user
        and Path(request.settings["path"]).is_absolute()
    )


def _kind_and_changes(settings: object, source: str, folder: Path) -> tuple[str, dict[str, Any]]:
    if not isinstance(settings, dict) or "kind" not in settings:
        kinds = ", ".join(registry.names("policy"))
        raise ProctorError(
            f"{source} does not say what kind of policy it is. Add `kind:` with one of: {kinds}."
        )
    for key in sorted(settings.keys() & {"privileged", "serves", "prompt_source"}):
        raise ProctorError(f"{source} sets `{key}`, which Proctor works out for itself. Remove it.")
    kind = str(settings.pop("kind"))
    kind = kind if kind in registry.names("policy") or _CLASS_IN_A_FILE.fullmatch(kind) else kind.lower()
    if is_served(kind) and isinstance(settings.get("address"), str):
        settings |= _split_address(kind, settings["address"].removeprefix(f"{kind}:"))
    if settings.get("path") is not None:
        settings["path"] = _located(kind, str(settings["path"]), folder)
    if settings.get("prompt_file") is not None:
        settings["prompt_file"] = str(folder / typed_path(str(settings["prompt_file"])))
    return kind, settings


def _split_address(kind: str, location: str) -> dict[str, Any]:
    address, deployment = location.strip().strip("/"), ""
    if kind == "zenoh":
        address, _, deployment = address.partition("/")
    ServerAddress.parse(address)
    return {"address": address} | ({"deployment": deployment} if deployment else {})


def _located(kind: str, location: str, relative_to: Path) -> str:
    """A local path is made absolute, so that the study resumes from any folder and `last` stays put."""
    path = relative_to / typed_path(location)
    if path.exists():
        return str(path.resolve())
    if kind == _LEROBOT and checkpoint_globs.is_glob(location):
        return str(Path(glob.escape(str(relative_to.absolute()))) / typed_path(location))
    return location
