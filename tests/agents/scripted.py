"""A model server on loopback that speaks OpenAI's chat completions, and answers from a Python function."""

import base64
import io
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
"""What every reply says that it used."""


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict
    """With names in lower case."""
    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return "\n".join(_texts(message for message in self.messages if message["role"] == "system"))

    @property
    def text(self):
        """Of the last message."""
        return "\n".join(_texts(self.messages[-1:]))

    @property
    def all_text(self):
        return "\n".join(_texts(self.messages))

    @property
    def pictures(self):
        """Of every message, in order."""
        urls = [part["image_url"]["url"] for part in _parts(self.messages) if part["type"] == "image_url"]
        return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


@dataclass(frozen=True)
class Response:
    """For a script that answers with something other than a completion."""

    status: int
    body: dict | bytes = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


def failure(status, message="It failed.", code=None, **headers):
    """Such as `failure(401, "Bad key")` or `failure(429, retry_after=1)`."""
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return Response(status, {"error": {"message": message, "type": "error", "code": code}}, headers)


def completion(text, model="scripted", finish_reason="stop", **message):
    choice = {"role": "assistant", "content": text, **message}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": model,
        "choices": [{"index": 0, "message": choice, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


class ScriptedServer:
    """`script(request)` returns the reply's text or a `Response`. It runs on the request's own thread."""

    def __init__(self, script):
        self.script, self.requests = script, []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.origin = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"

    def policy(self, name="scripted"):
        """For `--policy`. The model has the policy's name."""
        return f"{name}={self.spec(name)}"

    def spec(self, model="scripted"):
        return f"openai-compatible:{model}@{self.url}"

    def settings(self, model="scripted", **changes):
        """For a policy's YAML or a judge. It never retries, so a test of a fault does not wait."""
        return {"kind": "openai-compatible", "model": model, "base_url": self.url, "retries": 0, **changes}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.owner.requests.append(request)
        answer = self.server.owner.script(request)
        if not isinstance(answer, Response):
            answer = Response(200, completion(answer, body.get("model", "scripted")))
        data = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        headers = {"content-type": "application/json", "content-length": str(len(data)), **answer.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The client gave up.

    def log_message(self, *_):
        pass


def _parts(messages):
    for message in messages:
        content = message.get("content") or []
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts(messages):
    return [part["text"] for part in _parts(messages) if part["type"] == "text"]
