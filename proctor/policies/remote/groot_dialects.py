"""What each release of GR00T's server expects. It has no handshake, but its modality config tells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic_core import from_json

from proctor.core.values import Frozen
from proctor.policies.remote import arrays
from proctor.policies.remote.link import MismatchError

DialectName = Literal["n1.5", "n1.6", "n1.7"]
type Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Dialect:
    encode_array: arrays.Encoder
    nested: bool
    """Observations are grouped by modality, arrays have a batch axis, and the server can be reset."""

    def question(self, video: Arrays, state: Arrays, language: Mapping[str, str]) -> dict[str, Any]:
        if not self.nested:
            return (
                {f"video.{key}": image[None] for key, image in video.items()}
                | {f"state.{key}": joints[None].astype(float) for key, joints in state.items()}
                | {key: [text] for key, text in language.items()}
            )
        observation = {
            "video": {key: image[None, None] for key, image in video.items()},
            "state": {key: joints[None, None] for key, joints in state.items()},
            "language": {key: [[text]] for key, text in language.items()},
        }
        return {"observation": observation, "options": None}

    def actions(self, reply: object, key: str, joints: int) -> NDArray[Any]:
        """One group's, as steps x joints."""
        groups = reply[0] if self.nested and isinstance(reply, list) and reply else reply
        name = key if self.nested else f"action.{key}"
        if not isinstance(groups, dict) or name not in groups:
            found = list(groups) if isinstance(groups, dict) else []
            raise MismatchError(f"Its reply has no {name!r}, only {found}. Set `joint_groups`.")
        sent = arrays.numbers(groups[name])
        actions = sent[0] if self.nested and sent.shape[:1] == (1,) else sent
        if not self.nested and actions.ndim < 2 and joints in (1, actions.size):
            actions = actions.reshape(-1, joints)  # N1.5 squeezes away the axis of one step or one joint.
        if actions.ndim != 2 or actions.shape[1] != joints:
            raise MismatchError(
                f"It returned actions of shape {sent.shape} for {key!r}, which has {joints} joints here. "
                "Check that it was trained for this rig, and `joint_groups`."
            )
        return actions


DIALECTS: dict[DialectName, Dialect] = {
    "n1.5": Dialect(arrays.as_npy_map, nested=False),
    "n1.6": Dialect(arrays.as_npy_map, nested=True),
    "n1.7": Dialect(arrays.as_msgpack_numpy, nested=True),
}


class Modality(Frozen):
    keys: tuple[str, ...]
    steps: int


def read_modalities(reply: object) -> tuple[DialectName | None, dict[str, Any]]:
    """The dialect, and each modality's config. A policy need not have one."""
    dialect: DialectName | None = None
    configs = {}
    try:
        for name, entry in dict(reply).items():  # type: ignore[call-overload]
            config = entry["as_json"]
            as_text = isinstance(config, str)
            dialect = "n1.7" if "__ModalityConfig__" in entry else "n1.5" if as_text else "n1.6"
            configs[name] = from_json(config) if as_text else config
            modality(configs, name)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise MismatchError("Its modality config is not GR00T's. Check the kind of server.") from None
    return dialect, configs


def modality(configs: Mapping[str, Any], name: str) -> Modality:
    """N1.5 starts each key with its modality's name."""
    keys = tuple(key.removeprefix(f"{name}.") for key in configs[name]["modality_keys"])
    return Modality(keys=keys, steps=len(configs[name]["delta_indices"]))
