"""`proctor.collect` on a thread, and a stand-in for its page that speaks the websocket."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

from websockets import ConnectionClosed, InvalidHandshake
from websockets.sync.client import connect

import proctor
from tests.waiting import until

_WAITING = ("choose_home", "held", "set_up", "positioning", "review", "closed")


class Remote:
    def __init__(self, address):
        self._address = address
        self.open()

    def open(self):
        self.news, self._opened = {"state": {}}, ExitStack()
        self._socket = self._opened.enter_context(connect(f"ws://{self._address}/link", proxy=None))
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def close(self):
        self._opened.close()
        self._thread.join()

    def _listen(self):
        with suppress(ConnectionClosed):
            for message in self._socket:
                self.news = json.loads(message) or self.news

    def stage(self, name):
        until(lambda: self.news["state"].get("stage") in (name, *_WAITING) and self.news["controlling"])
        assert self.news["state"]["stage"] == name, self.news
        return self.news["state"]

    def send(self, action, **details):
        self._socket.send(json.dumps({"do": action, "step": self.news.get("step"), **details}))

    def press(self, action, then, **details):
        step = self.news["step"]
        self.send(action, **details)
        until(lambda: self.news["step"] != step)
        return self.stage(then)

    def leave(self, ended):
        """From whichever stage a failed test left it in."""
        # A session that ended by itself may be closing its server at any point of this.
        with suppress(ConnectionClosed, InvalidHandshake, OSError):
            self.close()
            self.open()
            while not ended():
                for action in ("stop", "quit"):
                    self.send(action)
                self._thread.join(0.1)
        self.close()


@contextmanager
def collecting(dataset, overrides, **options):
    """Yields the page, and the future of the call."""
    notices = []
    overrides = [*overrides, "runtime.page_silence_s=600"]
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(
            proctor.collect,
            dataset,
            overrides,
            port=0,
            on_progress=lambda progress: notices.append(progress.notice),
            **options,
        )
        found = until(
            lambda: re.search(r"http://(\S+)/", " ".join(notices)) or (call.done() and call.result())
        )
        page = Remote(found[1])
        try:
            yield page, call
        finally:
            page.leave(call.done)
