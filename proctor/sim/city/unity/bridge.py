"""Hands each of Unity's requests to the task that it belongs to, or to none."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from proctor.sim.city import wire
from proctor.sim.city.actions import FINISH
from proctor.sim.city.unity.editor import UnityEditor
from proctor.sim.city.unity.episode import Start, UnityEpisode, UnityTimeoutError
from proctor.sim.city.unity.listener import Connection, Listener
from proctor.sim.city.unity.requests import BadRequestError, read_request
from proctor.sim.city.unity.settings import UnitySettings

log = logging.getLogger(__name__)

_LOOK_AGAIN_S = 0.05
_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/")


class Bridge:
    """Listens from when it is made until it is closed, for one episode at a time."""

    def __init__(self, settings: UnitySettings) -> None:
        self._settings = settings
        self._play: UnityEpisode | None = None
        self._opened = threading.Condition()
        self._closed = False
        self._listener = Listener(settings.host, settings.port, self._serve)
        self.port = self._listener.port
        self._editor = UnityEditor(settings) if settings.manage else None

    @contextmanager
    def episode(
        self, start_index: int, *, show_map: bool, world: str | None = None
    ) -> Iterator[UnityEpisode]:
        """However the block ends, the Play run is ended too. `world` is None for Unity's own."""
        if self._editor:
            self._editor.rest()
        play = UnityEpisode(Start(start_index, show_map, world), self._settings, self._press_play)
        with self._opened:
            self._play = play
            self._opened.notify_all()
        self._announce("Listening for Unity.", event="server_started")
        unhurried = True
        try:
            yield play
        except UnityTimeoutError as timeout:
            self._announce(str(timeout), event="server_timeout", status=timeout.status, message=str(timeout))
            play.connection = None  # It has stopped listening, so there is no goodbye to wait for.
            raise
        except KeyboardInterrupt:
            unhurried = False
            raise
        finally:
            play.end()
            self._see_off(play, self._settings.closing_timeout_s if unhurried else _LOOK_AGAIN_S)
            if self._editor:
                self._editor.stop(insist=unhurried)

    def close(self) -> None:
        self._closed = True
        self._listener.close()
        if self._editor:
            self._editor.close()

    def _announce(self, text: str, **event: str) -> None:
        log.info(text, extra={"event": {**event, "host": self._settings.host, "port": self.port}})

    def _press_play(self, stop_first: bool) -> None:
        if self._editor is None:
            log.warning("Waiting for Unity on %s:%d. Press Play.", self._settings.host, self.port)
            return
        if stop_first:
            self._editor.stop()
        self._editor.play()

    def _see_off(self, play: UnityEpisode, limit_s: float) -> None:
        """Until Unity has taken `ANSWER`, written its closing line and hung up."""
        deadline_s = time.monotonic() + limit_s
        while (connection := play.connection) and time.monotonic() < deadline_s:
            if connection.dismissed and connection.ended.wait(_LOOK_AGAIN_S):
                return
            time.sleep(_LOOK_AGAIN_S / 10)

    def _serve(self, connection: Connection) -> None:
        is_leftover = False
        for line in connection.lines(self._settings.max_line_bytes):
            if line and _HTTP_REQUEST.match(line):  # Proctor's pages default to this port too.
                return
            if connection.dismissed or (line is not None and line.isspace()):
                continue
            play = self._play
            try:
                request = read_request(line)
                if not isinstance(request, wire.Act):
                    reply = self._greet(request, connection)
                elif request.closing:
                    continue
                elif play and play.owns(connection):
                    reply = play.act(request, connection)
                else:
                    log.warning("A Play run that belongs to no task asked what to do. It is ended unscored.")
                    reply, is_leftover = wire.AnswerMessage.of(FINISH), True
            except BadRequestError as error:
                log.warning("Unity sent a line that cannot be used: %s.", error)
                if play and not play.over:
                    play.note_bad_request(str(error), connection)
                reply = wire.AnswerMessage(success=False, error=str(error))
            if reply:
                connection.send(reply.line())
            if isinstance(reply, wire.AnswerMessage) and reply.action == FINISH.action:
                connection.dismiss()
        if is_leftover and self._play:
            self._play.note_leftover_ended()

    def _greet(self, request: wire.Ping | wire.GetStartIndex, connection: Connection) -> wire.Message | None:
        """Between tasks it waits for the next: Unity repeats a probe, but asks where to start only once."""
        with self._opened:
            while not self._closed:
                if (play := self._play) and not play.over:
                    if isinstance(request, wire.Ping):
                        return wire.Pong()
                    if answer := play.start(request, connection):
                        return answer
                self._opened.wait(_LOOK_AGAIN_S)
                if connection.hung_up():
                    break
        return None
