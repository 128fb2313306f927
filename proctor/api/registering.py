"""`proctor.register`."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, Literal, cast

from proctor.core import registry
from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.files import read_yaml
from proctor.core.utils.nested import merged
from proctor.core.values import parse
from proctor.engine.config import NO_RIG
from proctor.engine.overrides import plain_value
from proctor.engine.policy_specs import stated_settings
from proctor.policies.model_kinds import INTERFACE, model_kind
from proctor.policies.user_code import PYTHON_KINDS, PYTHON_MODEL, PYTHON_POLICY, construct

_KINDS = ("policy", "model", "rig", "protocol")
_RESERVED = (NO_RIG, "imported", *PYTHON_KINDS)


def register(
    kind: Literal["policy", "model", "rig", "protocol"],
    name: str,
    factory: Callable[..., object],
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Add a policy, a model, a rig or a protocol by name, with no package.

    `factory` is a class or a function, and `settings` are its defaults. A rig's are laid over the twin's
    `spec`, and a live rig's over the usual `safety` too. The name lasts as long as this process, so register
    it again before resuming a study. Registering a name twice replaces the first.
    """
    if kind not in _KINDS:
        raise unknown("kind of plug-in", kind, _KINDS)
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)) or name in _RESERVED:
        raise ProctorError(f"{name!r} cannot name a {kind}. Choose another, of letters, digits, _ and -.")
    if not callable(factory):
        cure = ' To run an object, give it to `run`, as in {"mine": policy}.' * (kind in ("policy", "model"))
        raise ProctorError(f"The {kind} {name} needs a class or a function that makes it.{cure}")
    defaults = plain_value(settings or {}, "settings")
    if not isinstance(defaults, dict) or "name" in defaults:
        raise ProctorError(f"The settings of {name} must be a mapping, with no key called `name`.")

    if kind == "protocol":
        registry.add("protocol", name, registry.Registration(factory, defaults))
    elif kind == "rig":
        registry.add("rig", name, registry.Registration(factory, _rig_defaults(defaults)))
    else:
        if (provider := model_kind(name)) not in (None, name):
            raise ProctorError(f"{name!r} is another spelling of {provider}. Choose another name.")
        stated = stated_settings(factory, PYTHON_MODEL if kind == "model" else PYTHON_POLICY)
        defaults = stated | defaults | ({INTERFACE: "chat"} if kind == "model" else {})
        registry.add("policy", name, registry.Registration(partial(construct, factory), defaults))


def _rig_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    settings = merged(registry.defaults("rig", "twin"), given)
    if parse(RigSpec, settings["spec"], "its `spec`").has_truth:
        return settings
    safety = read_yaml(Path(str(resources.files(registry.BUILT_IN))) / "live" / "safety.yaml")
    return merged(cast(dict[str, Any], safety), settings)
