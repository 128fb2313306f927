"""Debian's Firefox, driven over WebDriver BiDi. Playwright sends commands that this build does not have."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

from websockets.sync.client import connect

from tests.waiting import PATIENCE_S, until

_PREFERENCES = {
    # The pages are at 127.0.0.1, and no name can be looked up.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    # Each spare process costs a second.
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
    "browser.startup.page": 0,
}
_KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "PageDown": "\ue00f", "ArrowRight": "\ue014"}


class Tab:
    """A tab of Firefox. Its keys and clicks go through the browser's own input handling."""

    def __init__(self, socket):
        self._socket, self._ids, self.errors = socket, count(), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def wait_for(self, selector, condition="true"):
        """Until a `node` of this selector meets a condition in JavaScript. Returns its centre."""
        script = f"""new Promise((resolve) => setTimeout(resolve, 50)).then(() => {{
          const node = [...document.querySelectorAll({json.dumps(selector)})].find((node) => {condition});
          const box = node?.getBoundingClientRect();
          return JSON.stringify(box ? [box.x + box.width / 2, box.y + box.height / 2] : null);
        }})"""
        target = {"context": self._context}

        def centre():
            answer = self._call("script.evaluate", expression=script, target=target, awaitPromise=True)
            assert not self.errors, self.errors
            return json.loads(answer["result"]["value"])

        return until(centre)

    def type(self, *keys):
        for key in keys:
            self.hold(key, down=True)
            self.hold(key, down=False)

    def hold(self, key, *, down):
        self._act("key", [{"type": "keyDown" if down else "keyUp", "value": _KEYS.get(key, key)}])

    def press(self, key, label):
        """Presses a key once the button that it stands for is ready."""
        self._ready(label)
        self.type(key)

    def click(self, label, selector="button:enabled"):
        x, y = map(round, self._ready(label, selector))
        buttons = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y}, *buttons])

    def _ready(self, label, selector="button:enabled"):
        return self.wait_for(selector, f"node.textContent.includes({json.dumps(label)})")

    def _act(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self._call("input.performActions", context=self._context, actions=[source])

    def _call(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE_S)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def firefox(profile):
    """Yields its tab. An error that a page throws or logs fails the test."""
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    # Without the last, it ignores `services.settings.server`.
    environment = os.environ | {"HOME": str(profile), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    command = ["firefox-esr", "--headless", "--profile", profile, "--remote-debugging-port=0", "about:blank"]

    def port():
        with suppress(OSError, ValueError):
            return json.loads((profile / "WebDriverBiDiServer.json").read_text())["ws_port"]

    with subprocess.Popen(command, env=environment) as process:
        try:
            with connect(f"ws://127.0.0.1:{until(port)}/session", proxy=None, ping_interval=None) as socket:
                yield (tab := Tab(socket))
        finally:
            process.kill()
    assert not tab.errors
