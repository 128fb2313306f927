"""openpi's websocket protocol: the server sends its metadata, then answers each observation in turn."""

import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from proctor.core.arm import RigSpec
from proctor.core.limits import SERVER_REPLY_BYTES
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
    raise_for_status,
    too_large,
)


class OpenpiSettings(KeyedSettings):
    """The settings of an `openpi` policy."""

    state_key: str
    prompt_key: str
    actions_key: str
    images_key: str | None
    channels_first: bool


class OpenpiPolicy(RemotePolicy[OpenpiSettings]):
    """An `ArmPolicy` behind openpi's websocket server."""

    settings_type = OpenpiSettings

    def make_transport(self, rig: RigSpec, config: ArmPolicyConfig) -> Transport:
        return _WebsocketTransport(self.settings)


class _WebsocketTransport:
    _socket: socket.socket
    _connection: ClientConnection

    def __init__(self, settings: OpenpiSettings) -> None:
        self._settings = settings
        self._cleanup = ExitStack()

    def open(self, deadline: Deadline) -> Description:
        server, key = self._settings.server, self._settings.api_key()
        # With a socket of our own, neither a proxy nor a redirect can lead elsewhere.
        self._socket = socket.create_connection((server.host, server.port), deadline.left_s())
        self._cleanup.callback(self._socket.close)
        self._socket.settimeout(None)
        with self._until(deadline):
            opening = connect(
                f"ws://{server}",
                sock=self._socket,
                additional_headers={"Authorization": f"Api-Key {key}"} if key else None,
                compression=None,
                max_size=SERVER_REPLY_BYTES.most,
                open_timeout=None,
                ping_interval=None,  # A server answers no ping during inference.
                close_timeout=1,
            )
            self._connection = self._cleanup.enter_context(opening)
            metadata = self._receive()
        return metadata if isinstance(metadata, dict) else {"metadata": metadata}

    def begin(self, deadline: Deadline) -> None:
        with self._until(deadline):
            answered = self._connection.ping(ack_on_close=True)
            answered.wait(deadline.left_s())
            # The protocol has no request ids, so an unasked message would put every reply one behind.
            with suppress(TimeoutError):
                self._connection.recv(timeout=0)
                raise ConnectionError("it spoke out of turn")
            deadline.left_s()

    def infer(self, request: ActionRequest, deadline: Deadline) -> object:
        settings = self._settings
        images = {
            name: resized(pixels, settings.image_size, settings.resize)
            for name, pixels in request.images.items()
        }
        if settings.channels_first:
            images = {name: pixels.transpose(2, 0, 1) for name, pixels in images.items()}
        observation = {
            **({settings.images_key: images} if settings.images_key else images),
            settings.state_key: request.joints,
            settings.prompt_key: request.instruction,
        }
        with self._until(deadline):
            self._connection.send(arrays.pack(observation, arrays.as_openpi))
            reply = self._receive()
        keys = list(reply) if isinstance(reply, dict) else []
        if not isinstance(reply, dict) or settings.actions_key not in keys:
            raise MismatchError(f"Its reply has no {settings.actions_key!r}, only {keys}. Set `actions_key`.")
        return reply[settings.actions_key]

    def close(self) -> None:
        self._cleanup.close()

    def _receive(self) -> object:
        message = self._connection.recv()
        if isinstance(message, str):
            raise ServerError(message)
        return arrays.unpack(message)

    @contextmanager
    def _until(self, deadline: Deadline) -> Iterator[None]:
        """Cuts the socket at the deadline, since a send to a server that has stopped reading never ends."""
        timer = threading.Timer(deadline.left_s(), self._cut)
        timer.start()
        try:
            yield
        except InvalidStatus as error:
            raise_for_status(error.response.status_code, "")
            raise MismatchError("It speaks HTTP, not websocket. Check the kind of server.") from None
        except (WebSocketException, OSError, ValueError) as error:
            deadline.left_s()
            sent = error.sent if isinstance(error, ConnectionClosed) else None
            if sent and sent.code == CloseCode.MESSAGE_TOO_BIG:
                raise too_large() from None
            if isinstance(error, ValueError):
                raise MismatchError("It redirects elsewhere. Give the server's own address.") from None
            unanswered = isinstance(error, InvalidMessage)
            raise ConnectionError("no websocket answered" if unanswered else "it hung up") from None
        finally:
            timer.cancel()

    def _cut(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
