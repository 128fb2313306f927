"""Routes each of Unity's requests to the episode that it belongs to, if there is one."""

import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from proctor.sim.city import wire
from proctor.sim.city.actions import FINISH
from proctor.sim.city.unity.editor import UnityEditor
from proctor.sim.city.unity.episode import EpisodeStart, UnityEpisode, UnityTimeoutError
from proctor.sim.city.unity.listener import Connection, Listener
from proctor.sim.city.unity.requests import BadRequestError, read_request
from proctor.sim.city.unity.settings import UnitySettings

log = logging.getLogger(__name__)

_LOOK_AGAIN_S = 0.05
_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/")


class UnityBridge:
    """The server that Unity connects to. It listens until it is closed, and runs one episode at a time."""

    def __init__(self, settings: UnitySettings) -> None:
        self._settings = settings
        self._episode: UnityEpisode | None = None
        self._opened = threading.Condition()
        self._closed = False
        self._listener = Listener(settings.host, settings.port, self._serve)
        self.port = self._listener.port
        self._editor = UnityEditor(settings) if settings.manage else None

    @contextmanager
    def episode(
        self, start_index: int, *, show_map: bool, world: str | None = None
    ) -> Iterator[UnityEpisode]:
        """Opens an episode, and ends Unity's Play run however the block exits.

        `world` is None for Akihabara.
        """
        if self._editor:
            self._editor.wait_after_stop()
        episode = UnityEpisode(EpisodeStart(start_index, show_map, world), self._settings, self._press_play)
        with self._opened:
            self._episode = episode
            self._opened.notify_all()
        self._log_event("Listening for Unity.", event="server_started")
        graceful = True
        try:
            yield episode
        except UnityTimeoutError as timeout:
            self._log_event(str(timeout), event="server_timeout", status=timeout.status, message=str(timeout))
            episode.connection = None  # Unity is not responding, so no closing line will come.
            raise
        except KeyboardInterrupt:
            graceful = False
            raise
        finally:
            episode.end()
            self._wait_for_disconnect(
                episode, self._settings.closing_timeout_s if graceful else _LOOK_AGAIN_S
            )
            if self._editor:
                self._editor.stop(retry=graceful)

    def close(self) -> None:
        self._closed = True
        self._listener.close()
        if self._editor:
            self._editor.close()

    def _log_event(self, text: str, **event: str) -> None:
        log.info(text, extra={"event": {**event, "host": self._settings.host, "port": self.port}})

    def _press_play(self, stop_first: bool) -> None:
        if self._editor is None:
            log.warning("Waiting for Unity on %s:%d. Press Play.", self._settings.host, self.port)
            return
        if stop_first:
            self._editor.stop()
        self._editor.play()

    def _wait_for_disconnect(self, episode: UnityEpisode, limit_s: float) -> None:
        """Waits until Unity has read `ANSWER`, written its closing line and disconnected."""
        deadline_s = time.monotonic() + limit_s
        while (connection := episode.connection) and time.monotonic() < deadline_s:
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
            episode = self._episode
            try:
                request = read_request(line)
                if not isinstance(request, wire.Act):
                    reply = self._handshake(request, connection)
                elif request.closing:
                    continue
                elif episode and episode.owns(connection):
                    reply = episode.act(request, connection)
                else:
                    log.warning("A Play run that belongs to no task asked what to do. It is ended unscored.")
                    reply, is_leftover = wire.AnswerMessage.of(FINISH), True
            except BadRequestError as error:
                log.warning("Unity sent a line that cannot be used: %s.", error)
                if episode and not episode.over:
                    episode.note_bad_request(str(error), connection)
                reply = wire.AnswerMessage(success=False, error=str(error))
            if reply:
                connection.send(reply.line())
            if isinstance(reply, wire.AnswerMessage) and reply.action == FINISH.action:
                connection.dismiss()
        if is_leftover and self._episode:
            self._episode.note_leftover_ended()

    def _handshake(
        self, request: wire.Ping | wire.GetStartIndex, connection: Connection
    ) -> wire.Message | None:
        """Answers a ping or a request for the start index.

        Between tasks it waits for the next one, because Unity repeats a ping but asks where to start only
        once.
        """
        with self._opened:
            while not self._closed:
                if (episode := self._episode) and not episode.over:
                    if isinstance(request, wire.Ping):
                        return wire.Pong()
                    if answer := episode.start(request, connection):
                        return answer
                self._opened.wait(_LOOK_AGAIN_S)
                if connection.hung_up():
                    break
        return None
