"""What `proctor cityarena run` adds to a step at Unity's 1280x720, against a server that only echoes."""

import base64
import contextlib
import io
import json
import logging
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from PIL import Image

import proctor
from proctor.core.chat import Reply
from proctor.core.utils.processes import SPAWN

STEPS, TASKS = 50, 2
GAPS_S = (0.1, 0)
"""Unity waits at least 2 s after a reply, in which the runner reduces pictures for its trace."""
WALK = json.dumps(
    {"thought": "Onwards. " * 30, "action": "W", "memory": "A street. " * 40, "answer": "SMALL"}
)


class Timing(NamedTuple):
    """Of a step."""

    median_ms: float
    whole_ms: float
    cpu_ms: float

    @classmethod
    def of(cls, steps_s: list[float], spent_s: np.ndarray) -> "Timing":
        return cls(statistics.median(steps_s) * 1e3, *(spent_s / len(steps_s) * 1e3))


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def picture(width: int, height: int, grain: float, seed: int) -> bytes:
    """Blotches under noise, which PNG compresses about as it does a frame of video."""
    rng = np.random.default_rng(seed)
    blotches = Image.fromarray(rng.integers(40, 215, (18, 32, 3), np.uint8)).resize((width, height))
    pixels = np.asarray(blotches) + rng.normal(0, grain, (height, width, 1))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "png", compress_level=1)
    return file.getvalue()


def unity(pipe: Connection) -> None:
    """In a process of its own. It plays the tasks at each port that it is sent, and times the steps."""
    lines = []
    for step in range(STEPS):
        front, map_picture = picture(1280, 720, 2.5, step), picture(640, 640, 0.3, step)
        images = {"image_b64": front, "map_image_b64": map_picture}
        act = {key: base64.b64encode(data).decode() for key, data in images.items()}
        lines.append(json.dumps({"type": "act", **act, "position_x": step, "position_z": 0}).encode() + b"\n")
    pipe.send((len(front), len(map_picture)))
    while True:
        (port, gap_s), steps_s = pipe.recv(), []
        for _ in range(TASKS):
            with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
                link.sendall(b'{"type":"get_start_index","max_index":606}\n')
                replies.readline()
                for line in lines:
                    sent_s = time.perf_counter()
                    link.sendall(line)
                    assert json.loads(replies.readline())["success"]
                    steps_s.append(time.perf_counter() - sent_s)
                    time.sleep(gap_s)
        pipe.send(steps_s)


class InstantModel(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": WALK}}
        completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
        body = json.dumps(completion).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def model(pipe: Connection) -> None:
    server = HTTPServer(("127.0.0.1", 0), InstantModel)
    pipe.send(server.server_port)
    server.serve_forever()


@contextlib.contextmanager
def child(target: Callable[[Connection], None]) -> Iterator[Connection]:
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=target, args=(theirs,), daemon=True)
    process.start()
    try:
        yield ours
    finally:
        process.kill()


def echo(client: Connection, gap_s: float) -> Timing:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client.send((listener.getsockname()[1], gap_s))
        began = clocks()
        for _ in range(TASKS):
            with listener.accept()[0] as link, link.makefile("rb", 2**20) as lines:
                for _ in lines:
                    link.sendall(b'{"success":true,"action":"W"}\n')
    return Timing.of(client.recv(), clocks() - began)


class Starter(logging.Handler):
    """Sets the client off once the runner listens, and times the run from then until its last row."""

    def __init__(self, client: Connection, gap_s: float) -> None:
        super().__init__()
        self.client, self.gap_s, self.started = client, gap_s, False
        self.began = self.ended = clocks()

    def emit(self, record: logging.LogRecord) -> None:
        if (event := getattr(record, "event", None)) and not self.started:
            self.started = True
            self.began = clocks()
            self.client.send((event["port"], self.gap_s))
        if "finished status" in record.getMessage():
            self.ended = clocks()


def runner(client: Connection, gap_s: float, model_port: int) -> Timing:
    starter = Starter(client, gap_s)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        rows = "".join(f"{4001 + task},1,the block,lamps,3,Easy\n" for task in range(TASKS))
        Path(folder, "counting.csv").write_text(f"task_id,initial_index,range,object,gt,difficulty\n{rows}")
        logging.getLogger("proctor").addHandler(starter)
        run = proctor.run_cityarena(
            model="instant",
            provider="openai-compatible",
            api_base=f"http://127.0.0.1:{model_port}/v1",
            tasks=folder,
            all=True,
            port=0,
            output_root=folder,
            log_level="ERROR",
        )
        logging.getLogger("proctor").removeHandler(starter)
    assert not run.error, run.error
    return Timing.of(client.recv(), starter.ended - starter.began)


def compare(client: Connection, gap_s: float, model_port: int) -> None:
    bare = echo(client, gap_s)
    with mock.patch("proctor.agents.providers.model.ProviderModel.ask", return_value=Reply(text=WALK)):
        timings = {"Without the provider library": runner(client, gap_s, model_port)}
    timings["With it, asking an instant model"] = runner(client, gap_s, model_port)
    print(f"With {gap_s:g} s between steps, the echo server takes a median of {bare.median_ms:.1f} ms.")
    for name, timing in timings.items():
        print(
            f"  {name}: {timing.median_ms:.1f} ms ({timing.median_ms / bare.median_ms:.1f}x), adding "
            f"{timing.median_ms - bare.median_ms:.1f} ms. With each task's saving shared among its steps, "
            f"{timing.whole_ms - bare.whole_ms:.1f} ms. CPU, {timing.cpu_ms - bare.cpu_ms:.1f} ms."
        )


def main() -> None:
    with child(unity) as client, child(model) as server:
        front_mb, map_mb = (size / 1e6 for size in client.recv())
        print(f"Camera {front_mb:.2f} MB, map {map_mb:.2f} MB. The runner may add under 50 ms a step.")
        port = server.recv()
        for gap_s in GAPS_S:
            compare(client, gap_s, port)


if __name__ == "__main__":
    main()
