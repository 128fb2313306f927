import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from websockets.sync.client import connect

from proctor.console.channel import Channel
from proctor.console.server import Address, serve
from tests.waiting import PATIENCE_S, until


@contextmanager
def linked(silence_s=PATIENCE_S):
    events = []
    channel = Channel(lambda command: events.append(command["do"]), lambda: events.append("lost"), silence_s)
    channel.begin({"phase": "set-up"})
    with serve("session", Address("127.0.0.1", 0), channel.router) as url:
        yield SimpleNamespace(
            channel=channel, events=events, open=lambda: connect(f"ws{url[4:]}link", proxy=None)
        )


def news(page):
    return until(lambda: json.loads(page.recv(PATIENCE_S)))


def say(page, action, step=None):
    page.send(json.dumps({"do": action, "step": step}))


def test_a_message_that_is_no_command_loses_the_page_quietly(caplog):
    with linked() as link:
        for number, message in enumerate(["{", "[]", "[" * 10_000, '{"do": ["stop"]}', b"{}"], 1):
            with link.open() as page:
                news(page)
                page.send(message)
                until(lambda number=number: link.events == ["lost"] * number)
    assert not [record for record in caplog.records if record.exc_info]


def test_numpy_values_and_numbers_that_are_not_finite_reach_the_page():
    state = {
        "round": np.True_,
        "count": np.int64(3),
        "joints": np.array([0.5, np.nan], np.float32),
        "gaps": (np.float64("inf"), float("nan"), np.float32(0.25)),
        "study": "caf\udce9",  # A folder's name that is not UTF-8.
    }
    with linked() as link:
        link.channel.begin(state)
        with link.open() as page:
            assert news(page)["state"] == {
                "round": True,
                "count": 3,
                "joints": [0.5, None],
                "gaps": [None, None, 0.25],
                "study": "caf\udce9",
            }
            link.channel.update(joints=np.zeros(2))
            assert news(page)["state"]["joints"] == [0, 0]


def test_one_page_controls_and_any_page_stops():
    with linked() as link, link.open() as first:
        step = news(first)["step"]
        with link.open() as second:
            assert news(second) == {"step": step, "state": {"phase": "set-up"}, "controlling": False}
            say(second, "start", step)
            say(second, "stop")
            until(lambda: link.events)
            say(second, "take_control")
            assert (news(first)["controlling"], news(second)["controlling"]) == (False, True)
            say(second, "keep", step)
            until(lambda: "keep" in link.events)
            assert link.events == ["stop", "lost", "keep"]
        until(lambda: link.events[3:] == ["lost"])
        assert not link.channel.attended


def test_a_key_meant_for_an_earlier_step_is_dropped():
    with linked() as link, link.open() as page:
        earlier = news(page)["step"]
        link.channel.update(warning="bumped")
        assert news(page) == {
            "step": earlier,
            "state": {"phase": "set-up", "warning": "bumped"},
            "controlling": True,
        }
        link.channel.begin({"phase": "verdict"})
        now = news(page)["step"]
        for action, step in (("start", earlier), ("stop", earlier), ("success", now)):
            say(page, action, step)
        until(lambda: "success" in link.events)
        assert link.events == ["stop", "success"]


def test_a_hidden_page_is_lost_once_whichever_step_it_last_heard_of():
    with linked() as link, link.open() as page:
        earlier = news(page)["step"]
        link.channel.begin({"phase": "rollout"})
        for _ in range(3):
            say(page, "away", earlier)
        until(lambda: link.events)
        assert not link.channel.attended
        say(page, "stop")
        until(lambda: "stop" in link.events)
        assert (link.events, link.channel.attended) == (["lost", "stop"], True)


def test_a_page_that_falls_silent_is_lost_though_its_socket_stays_open():
    with linked(silence_s=0.3) as link, link.open():
        until(lambda: link.events == ["lost"])
        assert not link.channel.attended
