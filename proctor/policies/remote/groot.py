"""GR00T's ZeroMQ server: one msgpack request, one msgpack reply."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import zmq
from pydantic import PositiveInt

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.limits import SERVER_REPLY_BYTES
from proctor.core.values import Frozen
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.remote import arrays
from proctor.policies.remote.groot_dialects import DIALECTS, Dialect, DialectName, modality, read_modalities
from proctor.policies.remote.images import resized
from proctor.policies.remote.link import (
    Deadline,
    Description,
    Link,
    MismatchError,
    Request,
    ServerError,
)
from proctor.policies.remote.policy import RemotePolicy
from proctor.policies.remote.settings import KeyedSettings

_USUAL_LANGUAGE_KEY = "annotation.human.task_description"
_TORCH_FILE = b"PK\x03\x04"


class JointGroup(Frozen):
    key: str
    joints: PositiveInt


class Settings(KeyedSettings):
    dialect: DialectName | None
    joint_groups: tuple[JointGroup, ...]
    language_key: str | None


class GrootPolicy(RemotePolicy[Settings]):
    settings_type = Settings

    def make_link(self, rig: RigSpec, config: ArmPolicyConfig) -> Link:
        groups = self.settings.joint_groups
        if sum(group.joints for group in groups) != len(rig.joints) or len({g.key for g in groups}) < len(
            groups
        ):
            raise ProctorError(
                f"Its `joint_groups` must share out the rig's {len(rig.joints)} joints, in order, "
                "each group under a key of its own."
            )
        return _ZeroMQ(self.settings, tuple(rig.cameras))


class _ZeroMQ:
    _socket: zmq.Socket[bytes]
    _losses: zmq.Socket[bytes]

    def __init__(self, settings: Settings, cameras: Collection[str]) -> None:
        self._settings, self._offered = settings, cameras
        self._cleanup = ExitStack()
        self._dialect: Dialect = DIALECTS["n1.7"]
        self._cameras, self._language_key = cameras, _USUAL_LANGUAGE_KEY

    def open(self, deadline: Deadline) -> Description:
        context = zmq.Context()
        self._cleanup.callback(context.destroy, linger=0)
        self._socket = context.socket(zmq.REQ)
        self._socket.maxmsgsize = SERVER_REPLY_BYTES.most
        self._socket.ipv6 = ":" in self._settings.server.host
        # ZeroMQ reconnects in silence, perhaps to another model, and then waits for a reply that was lost.
        self._losses = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED)
        try:
            self._socket.connect(f"tcp://{self._settings.server}")
        except zmq.ZMQError as error:
            raise ConnectionError(str(error)) from None
        spoken, configs = read_modalities(self._call("get_modality_config", {}, deadline))
        if (dialect := self._settings.dialect or spoken) is None:
            raise MismatchError(
                f"It does not show its dialect. Set `dialect` to one of {', '.join(DIALECTS)}."
            )
        self._dialect = DIALECTS[dialect]
        self._fit(configs)
        return configs

    def begin(self, deadline: Deadline) -> None:
        if self._dialect.nested:
            self._call("reset", {"options": None}, deadline)
        else:
            self._call("ping", {}, deadline)

    def infer(self, request: Request, deadline: Deadline) -> object:
        settings, groups = self._settings, self._settings.joint_groups
        video = {n: resized(request.images[n], settings.image_size, settings.resize) for n in self._cameras}
        parts = np.split(request.joints, np.cumsum([group.joints for group in groups])[:-1])
        state = {group.key: part for group, part in zip(groups, parts, strict=True)}
        question = self._dialect.question(video, state, {self._language_key: request.instruction})
        reply = self._call("get_action", question, deadline)
        actions = [self._dialect.actions(reply, group.key, group.joints) for group in groups]
        if len({len(part) for part in actions}) > 1:
            shapes = " and ".join(str(part.shape) for part in actions)
            raise MismatchError(f"It returned actions of shapes {shapes}. Check what the server returns.")
        return np.hstack(actions)

    def close(self) -> None:
        self._cleanup.close()

    def _fit(self, configs: Mapping[str, Any]) -> None:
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
        self._language_key = self._settings.language_key or next(iter(named), _USUAL_LANGUAGE_KEY)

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
        poller.register(self._losses, zmq.POLLIN)
        while not (ready := dict(poller.poll(max(1, round(deadline.left_s() * 1000))))):
            pass
        if self._losses in ready:
            raise ConnectionError("it is not listening, hung up, or sent too large a reply")
