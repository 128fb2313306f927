"""Policies and models that are in no package: an object from Python, or a class in a file.

A study stores what identifies one, and never where it is. The code itself comes with each command, and is
held in memory for as long as that command runs. So a study cannot make Proctor run anything.
"""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any

import cloudpickle

from proctor.core import registry
from proctor.core.errors import ProctorError, unknown
from proctor.study.records import PolicyEntry

PYTHON_POLICY, PYTHON_MODEL, PYTHON_AGENT = "python-policy", "python-model", "python-agent"
PYTHON_KINDS = (PYTHON_POLICY, PYTHON_MODEL, PYTHON_AGENT)
"""The kinds that a study stores for an arm policy, a model and an agent that were given as code."""

GIVEN_AS, CLASS, FILE_HASH = "given_as", "class", "file_sha256"
"""The settings that Proctor adds to such a policy. The first is its key among the objects in use."""


@dataclass(frozen=True)
class PolicyFile:
    """A class in a Python file. It holds the file's text, so a later edit cannot reach a running study."""

    path: Path
    source: bytes
    class_name: str

    @property
    def sha256(self) -> str:
        """The same whichever line endings a checkout has."""
        return hashlib.sha256(self.source.replace(b"\r\n", b"\n")).hexdigest()

    def load_class(self) -> type:
        """Run the file. As in a script, it can import the modules beside it."""
        module = ModuleType(f"proctor_policy_file_{self.sha256[:12]}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        with self.explaining_errors():
            exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
        if self.class_name not in classes:
            own = [name for name, value in classes.items() if value.__module__ == module.__name__]
            raise unknown(f"class in {self.path}:", self.class_name, own)
        return classes[self.class_name]

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except ProctorError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}," for frame in frames if frame.filename == str(self.path)]
            raise ProctorError(
                f"{self.path}{lines[-1] if lines else ''} raised {type(error).__name__}: {error}"
            ) from error


@dataclass(frozen=True)
class PolicyObject:
    """An arm policy, a model or an agent that the user gave as code."""

    instance: Any
    made_from: tuple[PolicyFile, Mapping[str, Any]] | None = None
    """The file and the class's own settings. Another process makes its own instance from these."""

    @classmethod
    def from_file(
        cls, file: PolicyFile, settings: Mapping[str, Any], loaded: type | None = None
    ) -> "PolicyObject":
        with file.explaining_errors():
            return cls(construct(loaded or file.load_class(), settings), (file, settings))

    def __reduce__(self) -> tuple[Callable[..., "PolicyObject"], tuple[Any, ...]]:
        return (
            (PolicyObject.from_file, self.made_from) if self.made_from else (PolicyObject, (self.instance,))
        )


def kind_of(code: object) -> str:
    """Whether an object, or a class, is an arm policy, a model or an agent."""
    if all(callable(getattr(code, method, None)) for method in ("reset", "act")):
        return PYTHON_POLICY
    if callable(getattr(code, "ask", None)):
        return PYTHON_MODEL
    if all(callable(getattr(code, method, None)) for method in ("start", "decide")):
        return PYTHON_AGENT
    name = (code if isinstance(code, type) else type(code)).__name__
    raise ProctorError(
        f"{name} is not a policy. An arm policy has the methods reset(context) and act(observation), "
        "a model has ask(prompt), and an agent has start(task) and decide(observation)."
    )


def construct(factory: Callable[..., Any], settings: Mapping[str, Any]) -> Any:
    """Call a user's class with its own settings: as keywords, or together if it takes `settings`."""
    signature = inspect.signature(factory)
    if list(signature.parameters)[:1] == ["settings"]:
        return factory(dict(settings))
    try:
        signature.bind(**settings)
    except TypeError as error:
        name = getattr(factory, "__name__", "Its factory")
        raise ProctorError(f"The settings do not fit {name}{signature}: {error}.") from None
    return factory(**settings)


def stated_fingerprint(settings: Mapping[str, Any]) -> str:
    """What the object's optional `fingerprint()` returns."""
    method = getattr(object_of(settings), "fingerprint", None)
    if not isinstance(fingerprint := method() if callable(method) else method or "", str):
        raise ProctorError(f"Its fingerprint() must return text, and not {type(fingerprint).__name__}.")
    return fingerprint


def notes_on_identity(entry: PolicyEntry) -> list[str]:
    if entry.kind not in PYTHON_KINDS or entry.fingerprint or FILE_HASH in entry.config:
        return []
    return [
        f"Policy {entry.name} is known only by its class, {entry.config[CLASS]}, so a change to it between "
        "runs would go unnoticed. Give it a fingerprint() method to have that checked."
    ]


_objects: ContextVar[Mapping[str, PolicyObject]] = ContextVar("objects", default=MappingProxyType({}))


@contextmanager
def using_objects(objects: Mapping[str, PolicyObject]) -> Iterator[None]:
    """Within the block, a policy's settings lead to its object."""
    token = _objects.set(objects)
    try:
        yield
    finally:
        _objects.reset(token)


def _given(settings: Mapping[str, Any]) -> PolicyObject | None:
    return _objects.get().get(str(settings.get(GIVEN_AS, "")))


def code_of(settings: Mapping[str, Any]) -> PolicyObject:
    if (given := _given(settings)) is None:
        raise ProctorError("Its code was not given. Give the object, or --policy NAME=FILE.py:Class.")
    return given


def object_of(settings: Mapping[str, Any]) -> Any:
    return code_of(settings).instance


def lacks_its_code(policy: PolicyEntry) -> bool:
    return policy.kind in PYTHON_KINDS and _given(policy.config) is None


def how_to_give(policy: PolicyEntry) -> str:
    class_name = policy.config.get(CLASS)
    if FILE_HASH in policy.config:
        return f"--policy {policy.name}=FILE.py:{class_name}, or its YAML"
    return f"from Python, as in policies={{{policy.name!r}: {class_name}(...)}}"


def pack(policies: Iterable[PolicyEntry], names: Iterable[tuple[registry.Group, str]] = ()) -> bytes:
    """The code that another process lacks: the policies' objects, and what was registered from Python.

    `names` are the protocol, rig and judge that it needs too. The bytes are never stored.
    """
    objects, wanted = {}, list(names)
    for policy in policies:
        if policy.kind not in PYTHON_KINDS:
            wanted.append(("policy", policy.kind))
        elif not lacks_its_code(policy):
            key = policy.config[GIVEN_AS]
            objects[key] = _pickled(_objects.get()[key], f"The policy {policy.name}")
    added = {
        (group, name): _pickled(entry, f"The {group} {name}")
        for group, name in wanted
        if (entry := registry.added(group, name))
    }
    return _pickled((objects, added), "The code")


def unpack(packed: bytes) -> None:
    """In the other process, for as long as it lives."""
    objects, added = cloudpickle.loads(packed)
    _objects.set({key: cloudpickle.loads(data) for key, data in objects.items()})
    for (group, name), data in added.items():
        registry.add(group, name, cloudpickle.loads(data))


def _pickled(value: object, subject: str) -> bytes:
    """With cloudpickle, since another process cannot import a class that a notebook defined."""
    try:
        data: bytes = cloudpickle.dumps(value)
    except Exception as error:  # An object's own __getstate__ may raise anything.
        raise ProctorError(
            f"{subject} cannot be copied to another process, as a live rig, `workers` and `ray` need: "
            f"{error}. Open connections, locks and files on first use, or give a policy as FILE.py:Class."
        ) from error
    return data
