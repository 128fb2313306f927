"""Page tests whose own assertions hold, though something went wrong. test_page_errors.py runs them."""

from contextlib import contextmanager

import httpx
import pytest
from fastapi import APIRouter, Response

from proctor.console.channel import Channel
from proctor.console.server import Address, serve
from tests.console.programs import serving
from tests.waiting import PATIENCE_S, until

SCRIPTS = {
    "exception": "setTimeout(() => nothing.here)",
    "rejection": "Promise.reject(new Error('Nobody waits for this'))",
    "logged_error": "console.error('Something is wrong')",
    "missing_file": "await fetch('/static/missing.js').then((response) => response.text())",
    "inline_style": "document.body.setAttribute('style', 'color: red')",
}
PROGRAM = """import threading, time
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
print("http://127.0.0.1:1/", flush=True)
time.sleep(600)"""


@contextmanager
def served(*routers):
    router = APIRouter()
    router.add_api_route("/empty", lambda: Response("<!doctype html>", media_type="text/html"))
    router.add_api_route("/broken", lambda: 1 / 0)
    with serve("label", Address("127.0.0.1", 0), router, *routers) as url:
        yield url


def run(page, script):
    page.evaluate(f"async () => {{ {script}; await new Promise((done) => setTimeout(done, 50)); }}")


@pytest.mark.parametrize("name", SCRIPTS)
def test_browser(new_page, name):
    with served() as url:
        run(new_page(url + "empty"), SCRIPTS[name])


def test_route():
    with served() as url:
        assert httpx.get(url + "broken", trust_env=False, timeout=PATIENCE_S).status_code == 500


def test_websocket(new_page):
    lost = []
    channel = Channel(lambda command: 1 / 0, lambda: lost.append(True), PATIENCE_S)
    with served(channel.router) as url:
        page = new_page(url + "empty")
        run(page, """const link = new WebSocket("/link"); link.onopen = () => link.send('{"do": "stop"}')""")
        until(lambda: lost)


def test_program(tmp_path):
    (tmp_path / "proctor.py").write_text(PROGRAM)
    with serving(tmp_path) as program:
        assert program.port == 1


def test_expected_error(new_page, expected_errors):
    expected_errors.append("404.*missing.js")
    with served() as url:
        run(new_page(url + "empty"), SCRIPTS["missing_file"])


def test_server_that_has_ended(new_page):
    with served() as url:
        page = new_page(url + "empty")
    run(page, "new WebSocket('/link'); await fetch('/empty').catch(() => {})")
