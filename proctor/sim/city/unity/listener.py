"""The TCP server that Unity connects to. Each connection is read line by line, in its own thread."""

import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import IOBase
from itertools import count

from proctor.core.errors import ProctorError

_CHUNK_BYTES = 2**20
_HANG_UP_WAIT_S = 1.0


class Connection:
    """One TCP connection from Unity."""

    def __init__(self, stream: socket.socket, number: int) -> None:
        self.number = number
        """Later connections have higher numbers."""
        self.dismissed = False
        """It has been sent `ANSWER`, so all that can follow is the closing line."""
        self.ended = threading.Event()
        self._socket = stream
        self._last_reply_read: bool | None = None

    def lines(self, limit_bytes: int) -> Iterator[bytes | None]:
        """Yields each line, or None for one over the limit, which is never buffered whole.

        An incomplete last line is dropped.
        """
        try:
            with self._socket.makefile("rb", _CHUNK_BYTES) as file:
                while (line := file.readline(limit_bytes + 1)).endswith(b"\n") or len(line) > limit_bytes:
                    if line.endswith(b"\n"):
                        yield line
                    else:
                        yield None
                        _skip_to_next_line(file)
            # Closing with a reply unread resets a connection, so an orderly end shows that it was read.
            if self._last_reply_read is None and not self._socket.getsockopt(
                socket.SOL_SOCKET, socket.SO_ERROR
            ):
                self._last_reply_read = True
        except OSError:
            return

    def send(self, line: bytes) -> None:
        self._last_reply_read = False if self.hung_up() else None
        try:
            self._socket.sendall(line)
        except OSError:
            self._last_reply_read = False

    def dismiss(self) -> None:
        """Stops writing but keeps reading, because Unity would block if its closing line were not read."""
        self.dismissed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def hung_up(self) -> bool:
        try:
            return not self._socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            return True

    def last_reply_was_read(self) -> bool | None:
        """Whether Unity read the last reply, or None if the way this connection ended does not show it.

        It is called after Unity has moved to another connection.
        """
        self.ended.wait(_HANG_UP_WAIT_S)
        return self._last_reply_read

    def cut(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


class Listener:
    """Accepts any number of connections, and calls `serve` for each in a new thread."""

    def __init__(self, host: str, port: int, serve: Callable[[Connection], None]) -> None:
        try:
            self._socket = socket.create_server((host, port))
        except OSError as error:
            raise ProctorError(
                f"Cannot listen for Unity on {host}:{port}: {error.strerror}. Stop whatever holds that port, "
                "such as another run or one of Proctor's pages, or check the host and port."
            ) from None
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._serve = serve
        self._open: set[Connection] = set()
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, name="unity-listener", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        self._wakeup_writer.close()
        self._acceptor.join()
        self._wakeup_reader.close()
        self._socket.close()
        for connection in self._open.copy():
            connection.cut()

    def _accept(self) -> None:
        numbers = count()
        with selectors.DefaultSelector() as selector:
            for source in (self._socket, self._wakeup_reader):
                selector.register(source, selectors.EVENT_READ)
            while all(key.fileobj is not self._wakeup_reader for key, _ in selector.select()):
                with suppress(BlockingIOError, ConnectionError):
                    stream, _ = self._socket.accept()
                    stream.setblocking(True)
                    connection = Connection(stream, next(numbers))
                    self._open.add(connection)
                    threading.Thread(
                        target=self._run_connection, args=(connection, stream), daemon=True
                    ).start()

    def _run_connection(self, connection: Connection, stream: socket.socket) -> None:
        try:
            self._serve(connection)
        finally:
            stream.close()
            self._open.discard(connection)
            connection.ended.set()


def _skip_to_next_line(file: IOBase) -> None:
    while (chunk := file.readline(_CHUNK_BYTES)) and not chunk.endswith(b"\n"):
        pass
