"""360CityArena's Unity project as seen from outside: its TCP client and the Editor's HTTP endpoint.

It shares no code with Proctor. Its pauses are Unity's, multiplied by `scale`. Its limits on waiting are not
scaled, so a busy machine cannot trip them.
"""

import base64
import io
import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

from PIL import Image

FRONT_PX, MAP_PX = (32, 18), (16, 16)
DEFAULT_HOLD_S = {"W": 2, "A": 0.6, "D": 0.6, "Q": 0.7, "E": 0.7, "S": 0.8}
BRANCHES = ("LEFT", "RIGHT", "UP")


@cache
def png(size, shade=0):
    file = io.BytesIO()
    Image.new("RGB", size, (shade % 256, 90, 160)).save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def line(**message):
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def act(x=0.0, z=0.0, shade=0, **changes):
    message = {
        "type": "act",
        "image_b64": png(FRONT_PX, shade),
        "map_image_b64": png(MAP_PX),
        "map_images_b64": [],
        "position_x": x,
        "position_z": z,
        "segment_path": "A_29-30",
    }
    return line(**message | changes)


class Link:
    """One connection."""

    def __init__(self, port, limit_s=60):
        self.socket = socket.create_connection(("127.0.0.1", port), limit_s)
        self._file = self.socket.makefile("rb")

    def ask(self, data):
        self.socket.sendall(data)
        return self.read()

    def read(self):
        return json.loads(self._file.readline())

    def close(self):
        with suppress(OSError):
            self._file.close()
        self.socket.close()


@dataclass
class Run:
    """One run of Play mode."""

    start_index: int | None = None
    position: tuple = (100.0, 100.0)
    pressed: list = field(default_factory=list)
    """Each key that was held, and for how long."""
    failed_attempts: int = 0
    no_ops: int = 0
    wrote_closing_line: bool = False
    answered: bool = False
    stopped: threading.Event = field(default_factory=threading.Event)
    link: Link | None = None


def walk_north(run, action, hold_s):
    x, z = run.position
    return (x, z + 2.5 * hold_s) if action == "W" else (x, z)


class Unity:
    """`move(run, action, hold_s)` gives the next position. `before_act(run)` may stall or break the link."""

    def __init__(self, move=walk_north, before_act=None, *, scale=0.001, reply_limit_s=180, max_index=606):
        self.port = None
        self.runs, self.posts, self.refusals = [], [], []
        self.move, self.before_act = move, before_act
        self.scale, self.reply_limit_s, self.max_index = scale, reply_limit_s, max_index
        self._play_thread = None
        self._http = HTTPServer(("127.0.0.1", 0), _Endpoint)
        self._http.unity = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self.stop()

    @property
    def playing(self):
        return bool(self._play_thread and self._play_thread.is_alive() and not self.runs[-1].stopped.is_set())

    def play(self):
        """It does not restart a run that is playing."""
        if not self.playing:
            self.runs.append(Run())
            self._play_thread = threading.Thread(target=self._play, args=(self.runs[-1],), daemon=True)
            self._play_thread.start()

    def stop(self):
        if self._play_thread:
            self.runs[-1].stopped.set()
            with suppress(OSError, AttributeError):
                self.runs[-1].link.socket.shutdown(socket.SHUT_RDWR)
            self._play_thread.join()

    def _pause(self, run, seconds):
        return not run.stopped.wait(seconds * self.scale)

    def _connect(self, run):
        if self.port is None:
            raise ConnectionRefusedError
        run.link = Link(self.port, self.reply_limit_s)
        if run.stopped.is_set():
            raise ConnectionAbortedError

    def _hang_up(self, run):
        if run.link:
            run.link.close()
            run.link = None

    def _play(self, run):
        try:
            while not self._probe(run):
                if not self._pause(run, 10):
                    return
            if self._start(run):
                self._explore(run)
            else:
                run.stopped.wait()  # It never starts, and never asks again.
        finally:
            run.stopped.set()
            self._hang_up(run)

    def _probe(self, run):
        try:
            self._connect(run)
            run.link.ask(line(type="ping"))
        except (OSError, ValueError):
            return False
        finally:
            self._hang_up(run)
        return True

    def _start(self, run):
        with suppress(OSError, ValueError):
            self._connect(run)
            reply = run.link.ask(line(type="get_start_index", max_index=self.max_index))
            if reply.get("success"):
                run.start_index = reply["start_index"]
        return run.start_index is not None

    def _explore(self, run):
        visited, wait_s = {run.position}, 2
        while self._pause(run, wait_s):
            wait_s = 2
            if (reply := self._round(run)) is None:
                continue
            action, hold_s = reply["action"].strip().upper(), reply.get("hold_seconds", 0)
            if action == "ANSWER":
                run.answered = True
                if len(visited) > 1:
                    with suppress(OSError):
                        run.link.socket.sendall(
                            act(*run.position, map_image_b64="", map_images_b64=[png(MAP_PX)])
                        )
                        run.wrote_closing_line = True
                return
            if action not in (*DEFAULT_HOLD_S, *BRANCHES):
                run.no_ops += 1
                continue
            hold_s = 0.5 if action in BRANCHES else min(hold_s if hold_s > 0 else DEFAULT_HOLD_S[action], 5)
            run.pressed.append((action, hold_s))
            run.position = self.move(run, action, hold_s)
            visited.add(run.position)
            wait_s = max(hold_s, 2)

    def _round(self, run):
        for attempt in (1, 2, 3):
            try:
                if run.link is None:
                    self._connect(run)
                if self.before_act:
                    self.before_act(run)
                reply = run.link.ask(act(*run.position, shade=len(run.pressed)))
                if reply.get("success") and reply.get("action"):
                    return reply
            except json.JSONDecodeError:
                run.stopped.wait(self.reply_limit_s)  # A clean close goes unnoticed.
                self._hang_up(run)
            except OSError:
                self._hang_up(run)
            run.failed_attempts += 1
            if attempt < 3:
                self._hang_up(run)
                if not self._pause(run, 0.5):
                    break
        return None


class _Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        unity = self.server.unity
        command = {"/play": unity.play, "/stop": unity.stop}.get(self.path)
        reloading = unity.refusals and unity.refusals.pop(0)
        status = 404 if command is None else 200 if self.headers["Content-Length"] == "0" else 411
        if status == 200 and not reloading:
            command()
        unity.posts.append(self.path)
        if reloading:
            return
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(b"ok\n")

    def log_message(self, *_):
        pass
