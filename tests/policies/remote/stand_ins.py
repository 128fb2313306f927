"""Policy servers on loopback, written from each protocol's description and sharing no code with the clients.

Each holds a `Model`, which pans on by one degree a step unless a fault is planned for that request.
"""

import base64
import io
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgpack
import numpy as np
import zmq
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.waiting import PATIENCE_S

STEPS = 4
POISON = 77.0
"""What a late reply asks of the wrist's roll."""


class Drop(Exception):  # noqa: N818
    pass


class Model:
    def __init__(self, mishaps=None, steps=STEPS):
        self.steps = steps
        self.mishaps, self.asked, self.warm_ups = dict(mishaps or {}), [], 0
        self.warm_up_mishap = None
        self.released = threading.Event()

    def __call__(self, instruction, joints, images):
        actions = np.tile(np.asarray(joints, np.float32), (self.steps, 1))
        actions[:, 0] += np.arange(1, self.steps + 1)
        if instruction == "warm up":
            self.warm_ups += 1
            mishap = self.warm_up_mishap
        else:
            self.asked.append((instruction, joints, images))
            mishap = self.mishaps.get(len(self.asked))
        return mishap(self, actions) if mishap else actions


def drop(model, actions):
    raise Drop


def crash(model, actions):
    raise RuntimeError("CUDA out of memory")


def late(model, actions):
    """Answers once the client has given up and asked something else."""
    model.released.clear()
    model.released.wait(PATIENCE_S)
    actions[:, 4] = POISON
    return actions


def too_wide(model, actions):
    return np.pad(actions, ((0, 0), (0, 1)))


def not_a_number(model, actions):
    return actions * np.nan


def to_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


class Server:
    """`says` is what it tells of its model, and `raw` replaces the bytes of every reply with actions."""

    def __init__(self, model=None, says=None, port=0, key=None):
        self.model, self.says, self.key = model or Model(), says or {}, key
        self.keys_seen, self.raw, self.last = set(), None, None
        self.port = self.listen(port)
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def spec(self):
        return f"{self.kind}://{self.address}"

    def close(self):
        self.model.released.set()
        if self.thread.is_alive():
            self.stop()
            self.thread.join(PATIENCE_S)


class Openpi(Server):
    kind = "openpi"

    def listen(self, port):
        self.connections = []
        self.server = serve(self.talk, "127.0.0.1", port, max_size=None, process_request=self.admit)
        return self.server.socket.getsockname()[1]

    def run(self):
        self.server.serve_forever()

    def stop(self):
        for connection in self.connections:
            connection.close()
        self.server.shutdown()

    def admit(self, connection, request):
        self.keys_seen.add(given := request.headers.get("Authorization"))
        return connection.respond(401, "") if self.key and given != f"Api-Key {self.key}" else None

    def talk(self, connection):
        self.connections.append(connection)
        self.model.released.set()
        with suppress(ConnectionClosed):
            connection.send(msgpack.packb(self.says, default=self.encode))
            try:
                for message in connection:
                    self.last = seen = msgpack.unpackb(message, object_hook=self.decode)
                    images = {key: value for key, value in seen.items() if "image" in key}
                    actions = self.model(seen["prompt"], seen["observation/state"], images)
                    reply = {"actions": actions, "server_timing": {"infer_ms": 1.0}}
                    connection.send(self.raw or msgpack.packb(reply, default=self.encode))
            except Drop:
                connection.socket.shutdown(socket.SHUT_RDWR)
            except (RuntimeError, KeyError) as error:
                connection.send(f"Traceback (most recent call last):\n{error!r}")
                connection.close(1011)

    @staticmethod
    def encode(array):
        return {
            b"__ndarray__": True,
            b"shape": array.shape,
            b"dtype": array.dtype.str,
            b"data": array.tobytes(),
        }

    @staticmethod
    def decode(entry):
        return (
            np.ndarray(entry[b"shape"], entry[b"dtype"], entry[b"data"]) if b"__ndarray__" in entry else entry
        )


class Groot17(Server):
    """A ROUTER socket, which unlike REP can hang up on a client and think while it listens."""

    kind, tag, axes, prefixed = "groot", "__ModalityConfig__", 2, False

    def listen(self, port):
        self.context, self.running, self.resets = zmq.Context(), True, 0
        self.socket = self.context.socket(zmq.ROUTER)
        self.socket.bind(f"tcp://127.0.0.1:{port or '*'}")
        return int(self.socket.last_endpoint.rsplit(b":", 1)[1])

    def run(self):
        while self.running:
            if self.socket.poll(20):
                client, _, message = self.socket.recv_multipart()
                try:
                    self.socket.send_multipart([client, b"", self.answer(message)])
                except Drop:
                    self.context.destroy(linger=0)
                    self.listen(self.port)
        self.context.destroy(linger=0)

    def stop(self):
        self.running = False

    def answer(self, message):
        request = msgpack.unpackb(message, object_hook=self.decode)
        self.keys_seen.add(request.get("api_token"))
        try:
            if self.key and request.get("api_token") != self.key:
                raise RuntimeError(f"Unauthorized: Invalid API token {request.get('api_token')}")
            reply = getattr(self, request["endpoint"])(request.get("data"))
        except (RuntimeError, KeyError, AttributeError) as error:
            reply = {"error": str(error)}
        acted = request["endpoint"] == "get_action"
        return (acted and self.raw) or msgpack.packb(reply, default=self.encode)

    def ping(self, _):
        return {"status": "ok"}

    def reset(self, data):
        assert data == {"options": None}
        self.resets += 1
        return {}

    def get_modality_config(self, _):
        keys = {
            "video": ["front", "wrist"],
            "state": ["single_arm", "gripper"],
            "language": ["annotation.task"],
        }
        configs = {
            name: {
                "delta_indices": [0],
                "modality_keys": [f"{name}.{k}" if self.prefixed and "." not in k else k for k in names],
            }
            | self.says
            for name, names in keys.items()
        }
        as_json = json.dumps if self.prefixed else dict
        return {name: {self.tag: True, "as_json": as_json(config)} for name, config in configs.items()}

    def get_action(self, data):
        self.last = seen = data["observation"]
        ((instruction,),) = seen["language"]["annotation.task"]
        assert all(part.dtype == np.float32 for part in seen["state"].values())
        actions = self.think(instruction, seen["state"], seen["video"])[None]
        return [{"single_arm": actions[..., :5], "gripper": actions[..., 5:]}, {}]

    def think(self, instruction, state, video):
        first = (0,) * self.axes
        joints = np.concatenate([state["single_arm"][first], state["gripper"][first]])
        if self.model.mishaps.get(len(self.model.asked) + 1) is late and instruction != "warm up":
            # The next client's request is what shows that this one has given up.
            self.socket.poll(PATIENCE_S * 1000)
            self.model.mishaps[len(self.model.asked) + 1] = lambda _, actions: actions * 0 + POISON
        return self.model(instruction, joints, {key: frames[first] for key, frames in video.items()})

    @staticmethod
    def encode(array):
        return {
            b"nd": True,
            b"type": array.dtype.str,
            b"kind": b"",
            b"shape": array.shape,
            b"data": array.tobytes(),
        }

    @staticmethod
    def decode(entry):
        return np.ndarray(entry[b"shape"], entry[b"type"], entry[b"data"]) if b"nd" in entry else entry


class Groot16(Groot17):
    tag = "__ModalityConfig_class__"

    @staticmethod
    def encode(array):
        return {"__ndarray_class__": True, "as_npy": to_npy(array)}

    @staticmethod
    def decode(entry):
        return np.load(io.BytesIO(entry["as_npy"])) if "__ndarray_class__" in entry else entry


class Groot15(Groot16):
    axes, prefixed = 1, True

    def reset(self, data):
        raise RuntimeError("Unknown endpoint: reset")

    def get_action(self, seen):
        state = {key: seen[f"state.{key}"] for key in ("single_arm", "gripper")}
        video = {key: seen[f"video.{key}"] for key in ("front", "wrist")}
        (instruction,) = seen["annotation.task"]
        actions = self.think(instruction, state, video)
        return {"action.single_arm": actions[:, :5], "action.gripper": actions[:, 5:].squeeze()}


class Vla0(Server):
    kind = "vla0"

    def listen(self, port):
        self.server = ThreadingHTTPServer(("127.0.0.1", port), _Vla0Handler)
        self.server.owner, self.redirect = self, None
        return self.server.server_port

    def run(self):
        self.server.serve_forever(0.02)

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


class _Vla0Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        owner = self.server.owner
        owner.model.released.set()
        owner.keys_seen.add(given := self.headers["Authorization"])
        if owner.redirect:
            self.reply(307, b"", Location=owner.redirect)
        elif owner.key and given != f"Bearer {owner.key}":
            self.reply(401, b"")
        else:
            self.reply(
                200 if self.path == "/health" else 404, json.dumps({"status": "ok"} | owner.says).encode()
            )

    def do_POST(self):
        assert self.path == "/predict_base64"
        owner, seen = self.server.owner, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        images = dict(enumerate(np.load(io.BytesIO(base64.b64decode(text))) for text in seen["base64_rgb"]))
        try:
            actions = owner.model(seen["instr"], seen["state"], images)
            self.reply(200, owner.raw or json.dumps(actions.tolist()).encode())
        except Drop:
            self.close_connection = True
        except RuntimeError as error:
            self.reply(500, str(error).encode())

    def reply(self, status, body, **headers):
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


ONE_OF_EACH = [Openpi, Groot17, Vla0]
EVERY_DIALECT = [*ONE_OF_EACH, Groot16, Groot15]
