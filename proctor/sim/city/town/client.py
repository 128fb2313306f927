"""The town as Unity: it dials a runner, and is told over HTTP when to play. It never waits between steps."""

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
from proctor.sim.city.actions import MAP, Press, Refusal
from proctor.sim.city.town.maps import route_map
from proctor.sim.city.town.streets import Town
from proctor.sim.city.town.world import TownWorld

log = logging.getLogger(__name__)

EDITOR_PORT = 5005
_CONNECT_LIMIT_S, _PING_LIMIT_S, _START_LIMIT_S = 3, 2, 10
_RETRY_S = 0.2
_ATTEMPTS_IN_A_ROUND = 3
_LONGEST_REPLY_BYTES = 2**24


@dataclass(frozen=True)
class Client:
    town: Town
    frame_px: tuple[int, int]
    runner: tuple[str, int]
    """Its host and port."""


class PlayRun:
    """One task: from the first probe to the closing line."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._socket: socket.socket | None = None
        self._stopped = threading.Event()

    def play(self) -> None:
        """Until `ANSWER` or `stop`. A run that cannot start raises `ProctorError`."""
        try:
            while self._ask(wire.Ping(), _PING_LIMIT_S) is None:
                if self._stopped.wait(_RETRY_S):
                    return
            self._hang_up()
            if world := self._start():
                self._walk(world)
        finally:
            self._hang_up()

    def stop(self) -> None:
        """From any thread."""
        self._stopped.set()
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _start(self) -> TownWorld | None:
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
        return TownWorld(town, answer.start_index, frame_px, show_map=show_map)

    def _walk(self, world: TownWorld) -> None:
        sight, route, failures = world.reset(), [world.pose.place], 0
        while not self._stopped.is_set():
            answer = self._ask(_act(world, sight), wire.REPLY_LIMIT_S)
            move = answer.move() if answer else Refusal("no reply")
            failures = failures + 1 if isinstance(move, Refusal) else 0
            if failures % _ATTEMPTS_IN_A_ROUND:
                self._hang_up()
            if answer is None:
                self._stopped.wait(_RETRY_S)
            elif isinstance(move, Press):
                if move.action == "ANSWER":
                    self._send_route(world, sight, route)
                    return
                sight = world.step(move)
                route.append(world.pose.place)

    def _send_route(self, world: TownWorld, sight: NavObservation, route: list[complex]) -> None:
        if self._socket and len(set(route)) > 1:
            chart = Picture.of(route_map(self._client.town, route), "png")
            with suppress(OSError):  # The runner may have hung up already.
                last = NavObservation(sight.place, {**sight.pictures, MAP: chart})
                self._socket.sendall(_act(world, last, closing=True).line())

    def _ask(self, request: wire.Request, limit_s: float) -> wire.AnswerMessage | None:
        """None, and the connection is closed, if no usable reply came."""
        try:
            self._socket = self._socket or socket.create_connection(self._client.runner, _CONNECT_LIMIT_S)
            if not self._stopped.is_set():
                self._socket.settimeout(limit_s)
                self._socket.sendall(request.line())
                with self._socket.makefile("rb") as lines:
                    return wire.AnswerMessage.model_validate_json(lines.readline(_LONGEST_REPLY_BYTES))
        except (OSError, ValidationError) as error:
            log.debug("No reply to %s: %s", request.type, error)
        self._hang_up()
        return None

    def _hang_up(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None


def _act(world: TownWorld, sight: NavObservation, *, closing: bool = False) -> wire.Act:
    return wire.Act.of(sight, closing=closing).model_copy(update={"segment_path": world.segment_path})


class TownEditor(HTTPServer):
    """Answers `/play` and `/stop` on loopback, one request at a time."""

    def __init__(self, client: Client, port: int) -> None:
        self._client = client
        self._playing: tuple[PlayRun, threading.Thread] | None = None
        try:
            super().__init__(("127.0.0.1", port), _Buttons)
        except OSError as error:
            raise ProctorError(
                f"Cannot listen on port {port}: {error.strerror}. Close the Unity Editor or town that has "
                "it, or give another --editor-port."
            ) from None

    def play(self) -> None:
        """As in Unity, a run that is playing is not restarted."""
        if not (self._playing and self._playing[1].is_alive()):
            run = PlayRun(self._client)
            self._playing = run, threading.Thread(target=_play_and_tell, args=(run,), daemon=True)
            self._playing[1].start()

    def stop(self) -> None:
        if self._playing:
            run, thread = self._playing
            run.stop()
            thread.join()

    def server_close(self) -> None:
        self.stop()
        super().server_close()


def _play_and_tell(run: PlayRun) -> None:
    try:
        run.play()
    except ProctorError as error:
        log.warning("%s", error)


class _Buttons(BaseHTTPRequestHandler):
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
