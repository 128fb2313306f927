"""What all remote policies share: deadlines, reconnection, and telling faults from unfit policies."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Chunk, EpisodeContext, Observation, RigSpec
from proctor.core.errors import PolicyFaultError, PolicyOutageError, ProctorError, UnfitPolicyError
from proctor.core.utils.nested import differences, listed
from proctor.core.values import parse
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.remote.address import ServerAddress
from proctor.policies.remote.arrays import numbers, plain
from proctor.policies.remote.settings import ServerSettings, refuse_a_written_key
from proctor.policies.remote.transport import (
    ActionRequest,
    Deadline,
    Description,
    MismatchError,
    ServerError,
    Transport,
)

_HANDSHAKE_S = 10
_RETRY_PAUSE_S = 0.25
_LONGEST_ERROR_SHOWN = 400
_BAD_REPLY = "A policy gave a reply of the wrong shape or kind."


class _ReportedError(PolicyFaultError):
    """The server is up, and says that it failed."""


class RemotePolicy[Settings: ServerSettings](ABC):
    """The base of arm policies that run behind a server.

    It connects when it is loaded, so a study can be planned while the server is down.
    """

    settings_type: type[Settings]
    _config: ArmPolicyConfig
    _rig: RigSpec
    _transport: Transport

    def __init__(self, settings: Mapping[str, Any]) -> None:
        refuse_a_written_key(settings)
        ServerAddress.parse(settings.get("address"))
        self.settings = parse(self.settings_type, settings, "its YAML")
        self._serves = self.settings.serves
        self._connected = False
        self._instruction = ""

    @abstractmethod
    def make_transport(self, rig: RigSpec, config: ArmPolicyConfig) -> Transport:
        """Make the transport, without sending anything. Refuses a rig that the settings do not fit."""

    def prepare(self) -> None:  # noqa: B027
        """Slow work on this side, such as an import, which must not count against the server."""

    def adopt(self, config: ArmPolicyConfig) -> None:
        self._config = config

    def fingerprint(self) -> str:
        return ""

    def check(self, rig: RigSpec) -> list[str]:
        self._rig, self._transport = rig, self.make_transport(rig, self._config)
        config, actions = self._config, self.settings.actions_per_chunk
        if actions and config.overlap_s >= actions / (config.fps or rig.fps):
            return [
                f"its overlap_s of {config.overlap_s:g} is longer than the {actions} actions that it plays "
                "of each chunk, so a slow reply is overtaken whole. Set `actions_per_chunk: null`."
            ]
        return []

    @property
    def longest_wait_s(self) -> float:
        """The longest that `load` or `reset` can take."""
        return self.settings.reconnect_s + self._config.warm_up_s + 4 * self._handshake_s

    def describe(self) -> Description:
        """Ask the server, once, what it serves.

        Call `check` first. The server must serve what the study began with.
        """
        try:
            return self._open()
        except _ReportedError as error:
            raise ProctorError(f"{error}\nCheck the server's log, and `api_key_env`.") from None
        except PolicyFaultError as fault:
            raise ProctorError(f"{fault} Start it, or check its kind, address and firewall.") from None
        except UnfitPolicyError as unfit:
            raise ProctorError(unfit.details) from None
        finally:
            self.unload()

    def load(self, rig: RigSpec) -> None:
        self.check(rig)
        try:
            self._connect()
        except UnfitPolicyError as unfit:
            raise ProctorError(unfit.details) from None

    def unload(self) -> None:
        if self._connected:
            self._connected = False
            self._transport.close()

    def reset(self, briefing: EpisodeContext) -> None:
        self._instruction = briefing.instruction
        if self._connected:
            # Losing the server between attempts voids none of them.
            with suppress(PolicyFaultError):
                self._begin()
        if not self._connected:
            self._connect()

    def act(self, observation: Observation) -> Chunk:
        if not self._connected:
            raise PolicyFaultError("The connection to the server was lost earlier in this attempt.")
        images = {name: frame.pixels for name, frame in observation.frames.items()}
        request = ActionRequest(self._instruction, observation.joints, images)
        return Chunk(self._infer(request, self._config.deadline_s)[: self.settings.actions_per_chunk])

    @property
    def _handshake_s(self) -> float:
        return max(_HANDSHAKE_S, self._config.deadline_s)

    def _connect(self) -> None:
        """Connect, and retry for `reconnect_s`.

        A server that stays down stops the run, since it would otherwise use up every trial's retries.
        """
        give_up_at_s = time.monotonic() + self.settings.reconnect_s
        while True:
            try:
                self._open()
                self._warm_up()
                return self._begin()
            except _ReportedError as error:
                cure = "Check the server's log, and the keys, cameras and image size in the policy's YAML."
                raise UnfitPolicyError("A policy failed to warm up.", f"{error}\n{cure}") from None
            except PolicyFaultError as fault:
                if time.monotonic() >= give_up_at_s:
                    cure = "Restart it, or raise `reconnect_s` or `warm_up_s`."
                    raise UnfitPolicyError("A policy stopped answering.", f"{fault} {cure}") from None
            time.sleep(_RETRY_PAUSE_S)

    def _open(self) -> Description:
        self.prepare()
        with self._exchange(self._handshake_s) as deadline:
            self._connected = True
            serves: Description = self._without_the_key(plain(self._transport.open(deadline)))
            then, now = (
                self.settings.without_volatile(self._serves or {}),
                self.settings.without_volatile(serves),
            )
            if self._serves is not None and (changed := list(differences(then, now))):
                raise MismatchError(
                    f"It does not serve what this study began with:\n{listed(changed)}\nRestore it, or add "
                    "it under a new name with --policy NAME=SPEC. If the model is the same, list those "
                    "entries under `volatile` in its YAML."
                )
        self._serves = serves
        return serves

    def _warm_up(self) -> None:
        """A first call may compile the model. Its actions are checked for shape, and never executed."""
        cameras = self._rig.cameras.items()
        images = {name: np.zeros((camera.height, camera.width, 3), np.uint8) for name, camera in cameras}
        self._infer(ActionRequest("warm up", self._rig.home, images), self._config.warm_up_s)

    def _begin(self) -> None:
        with self._exchange(self._handshake_s) as deadline:
            self._transport.begin(deadline)

    def _infer(self, request: ActionRequest, timeout_s: float) -> NDArray[np.float32]:
        with self._exchange(timeout_s) as deadline:
            reply = self._transport.infer(request, deadline)
            deadline.left_s()
            actions, joints = numbers(reply), len(self._rig.joints)
            if actions.ndim != 2 or not len(actions) or actions.shape[1] != joints:
                raise MismatchError(
                    f"It returned actions of shape {actions.shape}, not (steps, {joints}). "
                    "Check that it was trained for this rig, and the server's output transform."
                )
            return actions

    @contextmanager
    def _exchange(self, timeout_s: float) -> Iterator[Deadline]:
        """Any error closes the connection, so a late reply is never taken for a later request's."""
        server = f"The server at {self.settings.server}"
        try:
            try:
                yield Deadline.after(timeout_s)
            except BaseException:
                self.unload()
                raise
        except TimeoutError:
            raise PolicyFaultError(f"{server} gave no reply within {timeout_s:g} s.") from None
        except OSError as error:
            raise PolicyOutageError(f"{server} is out of reach ({self._quoted(error)}).") from None
        except ServerError as error:
            raise _ReportedError(f"{server} reported an error: {self._quoted(error)}") from None
        except MismatchError as error:
            details = self._without_the_key(f"{server} does not fit. {error}")
            raise UnfitPolicyError(_BAD_REPLY, details) from None

    def _quoted(self, error: Exception) -> str:
        """The end of an error's text, where a traceback has its cause.

        Control characters are removed, since they could rewrite the terminal.
        """
        text: str = self._without_the_key(str(error).strip())[-_LONGEST_ERROR_SHOWN:]
        return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)

    def _without_the_key(self, said: object) -> Any:
        """Remove the API key from a reply. A server may repeat the key, and its replies are stored."""
        key = self.settings.api_key()
        match said:
            case str() if key:
                return said.replace(key, "[API key]")
            case dict():
                return {name: self._without_the_key(value) for name, value in said.items()}
            case list():
                return [self._without_the_key(value) for value in said]
        return said
