"""GR00T's ZeroMQ server: one msgpack request, one msgpack reply."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import zmq
from numpy.typing import NDArray
from pydantic import PositiveInt
from pydantic_core import from_json

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.limits import SERVER_REPLY_BYTES
from proctor.core.values import Frozen
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.remote import arrays
from proctor.policies.remote.images import resized
from proctor.policies.remote.policy import RemotePolicy
from proctor.policies.remote.settings import KeyedSettings
from proctor.policies.remote.transport import (
    ActionRequest,
    Deadline,
    Description,
    MismatchError,
    ServerError,
    Transport,
)

DialectName = Literal["n1.5", "n1.6", "n1.7"]
type Arrays = Mapping[str, NDArray[Any]]

_DEFAULT_LANGUAGE_KEY = "annotation.human.task_description"
_TORCH_FILE = b"PK\x03\x04"


@dataclass(frozen=True)
class Dialect:
    """The message format of one GR00T release."""

    encode_array: arrays.Encoder
    nested: bool
    """Observations are grouped by modality, arrays have a batch axis, and the server can be reset."""

    def encode_request(self, video: Arrays, state: Arrays, language: Mapping[str, str]) -> dict[str, Any]:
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
        """One joint group's actions, as steps x joints."""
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
    """The keys and the history length that a GR00T server wants for one modality."""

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
    """One modality's config. N1.5 starts each key with the modality's name, which is removed."""
    keys = tuple(key.removeprefix(f"{name}.") for key in configs[name]["modality_keys"])
    return Modality(keys=keys, steps=len(configs[name]["delta_indices"]))


class JointGroup(Frozen):
    """A run of consecutive joints that GR00T knows under one key."""

    key: str
    joints: PositiveInt


class GrootSettings(KeyedSettings):
    """The settings of a `groot` policy."""

    dialect: DialectName | None
    joint_groups: tuple[JointGroup, ...]
    language_key: str | None


class GrootPolicy(RemotePolicy[GrootSettings]):
    """An `ArmPolicy` behind GR00T's ZeroMQ server."""

    settings_type = GrootSettings

    def make_transport(self, rig: RigSpec, config: ArmPolicyConfig) -> Transport:
        groups = self.settings.joint_groups
        if sum(group.joints for group in groups) != len(rig.joints) or len({g.key for g in groups}) < len(
            groups
        ):
            raise ProctorError(
                f"Its `joint_groups` must share out the rig's {len(rig.joints)} joints, in order, "
                "each group under a key of its own."
            )
        return _ZeroMqTransport(self.settings, tuple(rig.cameras))


class _ZeroMqTransport:
    _socket: zmq.Socket[bytes]
    _disconnects: zmq.Socket[bytes]

    def __init__(self, settings: GrootSettings, cameras: Collection[str]) -> None:
        self._settings, self._offered = settings, cameras
        self._cleanup = ExitStack()
        self._dialect: Dialect = DIALECTS["n1.7"]
        self._cameras, self._language_key = cameras, _DEFAULT_LANGUAGE_KEY

    def open(self, deadline: Deadline) -> Description:
        context = zmq.Context()
        self._cleanup.callback(context.destroy, linger=0)
        self._socket = context.socket(zmq.REQ)
        self._socket.maxmsgsize = SERVER_REPLY_BYTES.most
        self._socket.ipv6 = ":" in self._settings.server.host
        # ZeroMQ reconnects silently, perhaps to another model, and then waits for a reply that was lost.
        self._disconnects = self._socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
        )
        try:
            self._socket.connect(f"tcp://{self._settings.server}")
        except zmq.ZMQError as error:
            raise ConnectionError(str(error)) from None
        detected, configs = read_modalities(self._call("get_modality_config", {}, deadline))
        if (dialect := self._settings.dialect or detected) is None:
            raise MismatchError(
                f"It does not show its dialect. Set `dialect` to one of {', '.join(DIALECTS)}."
            )
        self._dialect = DIALECTS[dialect]
        self._check_inputs(configs)
        return configs

    def begin(self, deadline: Deadline) -> None:
        if self._dialect.nested:
            self._call("reset", {"options": None}, deadline)
        else:
            self._call("ping", {}, deadline)

    def infer(self, request: ActionRequest, deadline: Deadline) -> object:
        settings, groups = self._settings, self._settings.joint_groups
        video = {n: resized(request.images[n], settings.image_size, settings.resize) for n in self._cameras}
        parts = np.split(request.joints, np.cumsum([group.joints for group in groups])[:-1])
        state = {group.key: part for group, part in zip(groups, parts, strict=True)}
        payload = self._dialect.encode_request(video, state, {self._language_key: request.instruction})
        reply = self._call("get_action", payload, deadline)
        actions = [self._dialect.actions(reply, group.key, group.joints) for group in groups]
        if len({len(part) for part in actions}) > 1:
            shapes = " and ".join(str(part.shape) for part in actions)
            raise MismatchError(f"It returned actions of shapes {shapes}. Check what the server returns.")
        return np.hstack(actions)

    def close(self) -> None:
        self._cleanup.close()

    def _check_inputs(self, configs: Mapping[str, Any]) -> None:
        groups = [group.key for group in self._settings.joint_groups]
        offers = {"video": (self._offered, "cameras"), "state": (groups, "joint_groups")}
        for name in offers.keys() & configs.keys():
            wanted, (offered, setting) = modality(configs, name), offers[name]
            if not set(wanted.keys) <= set(offered):
                raise MismatchError(
                    f"It wants the {name} keys {list(wanted.keys)}, and is offered {list(offered)}. "
                    f"Set `{setting}` in its YAML."
                )
            if wanted.steps != 1:
                raise MismatchError(
                    f"It wants a history of {wanted.steps} observations. Serve a model that takes one."
                )
        self._cameras = modality(configs, "video").keys if "video" in configs else self._offered
        named = modality(configs, "language").keys if "language" in configs else ()
        self._language_key = self._settings.language_key or next(iter(named), _DEFAULT_LANGUAGE_KEY)

    def _call(self, endpoint: str, data: Mapping[str, Any], deadline: Deadline) -> object:
        key = self._settings.api_key()
        message = {"endpoint": endpoint, "data": data} | ({"api_token": key} if key else {})
        self._wait(zmq.POLLOUT, deadline)
        self._socket.send(arrays.pack(message, self._dialect.encode_array), zmq.NOBLOCK)
        self._wait(zmq.POLLIN, deadline)
        payload, *more = self._socket.recv_multipart()
        if payload.startswith(_TORCH_FILE):
            raise MismatchError("It speaks GR00T N1's pickles, which can run code. Serve with N1.5 or later.")
        if more:
            raise MismatchError("Its reply has several parts. Check the kind of server, and its port.")
        reply = {"error": "it gave no reason"} if payload == b"ERROR" else arrays.unpack(payload)
        if isinstance(reply, dict) and "error" in reply:
            raise ServerError(reply["error"])
        return reply

    def _wait(self, event: int, deadline: Deadline) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, event)
        poller.register(self._disconnects, zmq.POLLIN)
        while not (ready := dict(poller.poll(max(1, round(deadline.left_s() * 1000))))):
            pass
        if self._disconnects in ready:
            raise ConnectionError("it is not listening, hung up, or sent too large a reply")
