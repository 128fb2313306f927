"""A run in which a person plays, on a thread of this process, and a page's side of its websocket."""

import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace

from websockets.sync.client import connect

import proctor
from tests.waiting import PATIENCE_S, until


class Link:
    """What a page does, with no browser."""

    def __init__(self, socket):
        self._socket, self.step, self.state = socket, None, {}

    def wait_for(self, phase, *, after=None, **fields):
        def has_come():
            if news := json.loads(self._socket.recv(PATIENCE_S)):
                self.step, self.state = news["step"], news["state"] | {"controlling": news["controlling"]}
            if not self.state.get("closed"):
                self._socket.send("{}")
            return self.step != after and (fields | {"phase": phase}).items() <= self.state.items()

        until(has_come)
        return self.state

    def send(self, action, **details):
        self._socket.send(json.dumps({"do": action, "step": self.step, **details}))

    def then(self, action, phase, **details):
        self.send(action, **details)
        return self.wait_for(phase, after=self.step)


@contextmanager
def linked(url):
    with connect(f"ws{url[4:]}link", proxy=None) as socket:
        yield Link(socket)


@contextmanager
def playing(study, policies, overrides=(), port=0, **options):
    """The block must finish the run or leave it. `run.status` is then what it returned."""
    run, result = SimpleNamespace(notices=[]), Future()

    def note(progress):
        run.notices.append(progress.notice)

    def work():
        try:
            result.set_result(proctor.run(study, policies, overrides, port=port, on_progress=note, **options))
        except BaseException as error:
            result.set_exception(error)

    def address():
        return next((notice.split()[-1] for notice in run.notices if notice.startswith("Play at")), None)

    threading.Thread(target=work, daemon=True).start()
    run.url = until(lambda: address() or (result.done() and result.result()))
    yield run
    run.status = result.result(PATIENCE_S)
