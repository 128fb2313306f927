"""Serves the town as Unity would: it connects to a runner, and is started over HTTP. It adds no delays."""

import logging
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from pydantic import ValidationError

from proctor.core.chat import Picture
from proctor.core.errors import ProctorError
from proctor.core.navigation import NavObservation
from proctor.sim.city import wire
from proctor.sim.city.actions import MAP, KeyPress, UnusableReply
from proctor.sim.city.town.env import TownEnv
from proctor.sim.city.town.maps import route_map
from proctor.sim.city.town.streets import Town

log = logging.getLogger(__name__)

EDITOR_PORT = 5005
_CONNECT_LIMIT_S, _PING_LIMIT_S, _START_LIMIT_S = 3, 2, 10
_RETRY_S = 0.2
_ATTEMPTS_IN_A_ROUND = 3
_LONGEST_REPLY_BYTES = 2**24


@dataclass(frozen=True)
class Client:
    """The town to serve, its frame size, and the runner to connect to."""

    town: Town
    frame_px: tuple[int, int]
    runner: tuple[str, int]
    """The runner's host and port."""


class PlayRun:
    """One task as Unity's Play mode would run it, from the first ping to the closing line."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._socket: socket.socket | None = None
        self._stopped = threading.Event()

    def play(self) -> None:
        """Runs until `ANSWER` or `stop`. Raises `ProctorError` if the run cannot start."""
        try:
            while self._ask(wire.Ping(), _PING_LIMIT_S) is None:
                if self._stopped.wait(_RETRY_S):
                    return
            self._disconnect()
            if env := self._start():
                self._run_steps(env)
        finally:
            self._disconnect()

    def stop(self) -> None:
        """Ends the run. It may be called from any thread."""
        self._stopped.set()
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _start(self) -> TownEnv | None:
        town = self._client.town
        answer = self._ask(
            wire.GetStartIndex(max_index=len(town.segments) - 1, world=town.name), _START_LIMIT_S
        )
        if self._stopped.is_set():
            return None
        if answer is None or not answer.success or answer.start_index is None:
            reason = f": {answer.error}" if answer and answer.error else ""
            raise ProctorError(
                f"The runner did not say where to start{reason}. Give it the tasks of {town.name}."
            )
        log.info("Playing from segment %d.", answer.start_index)
        frame_px, show_map = self._client.frame_px, answer.show_map is not False
        return TownEnv(town, answer.start_index, frame_px, show_map=show_map)

    def _run_steps(self, env: TownEnv) -> None:
        observation, route, failures = env.reset(), [env.pose.place], 0
        while not self._stopped.is_set():
            answer = self._ask(_act(env, observation), wire.REPLY_LIMIT_S)
            move = answer.move() if answer else UnusableReply("no reply")
            failures = failures + 1 if isinstance(move, UnusableReply) else 0
            if failures % _ATTEMPTS_IN_A_ROUND:
                self._disconnect()
            if answer is None:
                self._stopped.wait(_RETRY_S)
            elif isinstance(move, KeyPress):
                if move.action == "ANSWER":
                    self._send_route(env, observation, route)
                    return
                observation = env.step(move)
                route.append(env.pose.place)

    def _send_route(self, env: TownEnv, observation: NavObservation, route: list[complex]) -> None:
        if self._socket and len(set(route)) > 1:
            map_picture = Picture.of(route_map(self._client.town, route), "png")
            with suppress(OSError):  # The runner may have hung up already.
                last = NavObservation(observation.place, {**observation.pictures, MAP: map_picture})
                self._socket.sendall(_act(env, last, closing=True).line())

    def _ask(self, request: wire.Request, limit_s: float) -> wire.AnswerMessage | None:
        """Sends a request. If no usable reply comes, it closes the connection and returns None."""
        try:
            self._socket = self._socket or socket.create_connection(self._client.runner, _CONNECT_LIMIT_S)
            if not self._stopped.is_set():
                self._socket.settimeout(limit_s)
                self._socket.sendall(request.line())
                with self._socket.makefile("rb") as lines:
                    return wire.AnswerMessage.model_validate_json(lines.readline(_LONGEST_REPLY_BYTES))
        except (OSError, ValidationError) as error:
            log.debug("No reply to %s: %s", request.type, error)
        self._disconnect()
        return None

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def _act(env: TownEnv, observation: NavObservation, *, closing: bool = False) -> wire.Act:
    return wire.Act.of(observation, closing=closing).model_copy(update={"segment_path": env.segment_path})


class TownEditor(HTTPServer):
    """An HTTP server in place of the Unity Editor's.

    It answers `/play` and `/stop` on loopback, one at a time.
    """

    def __init__(self, client: Client, port: int) -> None:
        self._client = client
        self._playing: tuple[PlayRun, threading.Thread] | None = None
        try:
            super().__init__(("127.0.0.1", port), _EditorHandler)
        except OSError as error:
            raise ProctorError(
                f"Cannot listen on port {port}: {error.strerror}. Close the Unity Editor or town that has "
                "it, or give another --editor-port."
            ) from None

    def play(self) -> None:
        """As in Unity, a run that is playing is not restarted."""
        if not (self._playing and self._playing[1].is_alive()):
            run = PlayRun(self._client)
            self._playing = run, threading.Thread(target=_play_and_log, args=(run,), daemon=True)
            self._playing[1].start()

    def stop(self) -> None:
        if self._playing:
            run, thread = self._playing
            run.stop()
            thread.join()

    def server_close(self) -> None:
        self.stop()
        super().server_close()


def _play_and_log(run: PlayRun) -> None:
    try:
        run.play()
    except ProctorError as error:
        log.warning("%s", error)


class _EditorHandler(BaseHTTPRequestHandler):
    server: TownEditor
    timeout = 5

    def do_POST(self) -> None:
        press = {"/play": self.server.play, "/stop": self.server.stop}.get(self.path)
        if press is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        press()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\n")

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)
