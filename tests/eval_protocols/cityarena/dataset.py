"""An invented Hub dataset, and a Hub that serves it."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq

from tests.eval_protocols.cityarena.samples import HUB, IMAGES, write_benchmark


def write_dataset(folder, **changes):
    image = (write_benchmark(folder / "checkout").parent / "assets" / IMAGES[0]).read_bytes()
    blank = {"initial_index": 3, "reference_image_path": None, "reference_image": None}
    with_image = {
        "reference_image_path": f"benchmark/assets/{IMAGES[0]}",
        "reference_image": {"bytes": image},
    }
    rows = [
        blank | {"task_id": 41, "task_type": "Counting", "prompt": "Count {them}.", "answer": "4"},
        blank
        | {
            "task_id": 21,
            "task_type": "Landmark Search with Language",
            "prompt": "Go.",
            "answer": "x:1.5 y:2",
        },
        blank
        | {"task_id": 11, "task_type": "Localization", "prompt": "Where?", "answer": "x:1 y:2"}
        | with_image
        | changes,
    ]
    (folder / "copy" / "data").mkdir(parents=True)
    pq.write_table(pa.Table.from_pylist(rows[:1]), folder / "copy" / "data" / "train-00000-of-00001.parquet")
    pq.write_table(
        pa.Table.from_pylist(rows), path := folder / "copy" / "data" / "test-00000-of-00001.parquet"
    )
    return path


@contextmanager
def hub_on_loopback(tmp_path, monkeypatch, repo=HUB.repo, files=None):
    """The real client is sent here for everything, and can reach no other host.

    It serves `files`, or else the invented dataset. It yields a list of the methods of the requests so far.
    """
    from huggingface_hub import constants

    def loopback_only(host, *rest, look_up=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    files = files or {"data/test-00000-of-00001.parquet": write_dataset(tmp_path).read_bytes()}
    about = {"id": repo, "sha": HUB.revision, "siblings": [{"rfilename": name} for name in files]}
    tree = [
        {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
        for name, data in files.items()
    ]
    requests = []
    # The benchmark's copy has only its pinned revision.
    branches = () if repo == HUB.repo else ("", "/revision/main")
    answers = {
        **{f"/api/datasets/{repo}{end}": about for end in (*branches, f"/revision/{HUB.revision}")},
        f"/api/datasets/{repo}/tree/{HUB.revision}": tree,
        **{f"/datasets/{repo}/resolve/{HUB.revision}/{name}": data for name, data in files.items()},
    }

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            is_valid = super().parse_request()
            requests.append(self.command)
            return is_valid

        def do_GET(self):
            path = self.path.partition("?")[0]
            answer = answers.get(path, {})
            body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            digest = hashlib.sha1(body).hexdigest()
            self.send_response(200 if path in answers else 404)
            for header in [("Content-Length", len(body)), ("ETag", digest), ("X-Repo-Commit", HUB.revision)]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        for constant, value in {
            "ENDPOINT": origin,
            "HUGGINGFACE_CO_URL_TEMPLATE": origin + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, constant, value)
        try:
            yield requests
        finally:
            server.shutdown()
