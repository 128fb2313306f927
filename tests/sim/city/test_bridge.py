"""The bridge, against single lines and against a client that behaves as Unity does."""

import json
import select
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from proctor.core.errors import FaultError, ProctorError
from proctor.sim.city.actions import FINISH, KeyPress, UnusableReply, size_of
from proctor.sim.city.unity import UnityBridge, UnitySettings, UnityTimeoutError
from tests.sim.city.unity_client import FRONT_PX, MAP_PX, Link, Unity, act, line, png
from tests.waiting import until

QUICK = {
    "port": 0,
    "activity_timeout_s": 60,
    "idle_timeout_s": 60,
    "post_stop_delay_s": 0,
    "restart_delay_s": 0,
    "retry_base_delay_s": 0,
    "startup_delay_s": 0,
    "request_timeout_s": 60,
}
START = line(type="get_start_index", max_index=606)
WALK, TURN = KeyPress.sized("W"), KeyPress.sized("A", "LARGE")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def managed(stack):
    def make(unity=None, **settings):
        unity = stack.enter_context(unity or Unity())
        settings = UnitySettings(**QUICK | {"manage": True, "url": unity.url} | settings)
        bridge = stack.enter_context(closing(UnityBridge(settings)))
        unity.port = bridge.port
        return bridge, unity

    return make


@pytest.fixture
def by_hand(stack):
    """An open episode, a link that has asked where to start, and a thread for the agent's blocking calls."""

    def make(**settings):
        agent = stack.enter_context(ThreadPoolExecutor(1))
        bridge = stack.enter_context(
            closing(UnityBridge(UnitySettings(**QUICK | {"closing_timeout_s": 0} | settings)))
        )
        world = stack.enter_context(bridge.episode(241, show_map=True))

        def connect():
            return stack.enter_context(closing(Link(bridge.port)))

        link = connect()
        assert link.ask(START) == {"success": True, "start_index": 241}
        return world, link, connect, agent

    return make


@pytest.mark.parametrize(
    ("action", "holds"),
    [("W", [1, 3, 5, 2]), *((key, [1.25, 2.5, 3.75, 0.5]) for key in ("A", "D", "Q", "E", "S", "LEFT"))],
)
def test_holds_follow_the_size_however_it_is_spelt(action, holds):
    spellings = (["SMALL", " s "], ["Medium", "m"], ["large", "L", "big"], ["", "huge", None, 3])
    for names, hold_s in zip(spellings, holds, strict=True):
        assert {KeyPress.sized(action, size_of(name)).hold_s for name in names} == {hold_s}


def test_tasks_follow_one_another_and_the_closing_line_is_no_step(managed):
    bridge, unity = managed()
    for start, show_map in ((241, True), (0, False), (606, True)):
        with bridge.episode(start, show_map=show_map) as world:
            first = world.reset()
            assert (first.place.x_m, first.place.y_m) == (100, 100)
            sizes = {name: picture.image().size for name, picture in first.pictures.items()}
            assert sizes == {"front": FRONT_PX} | ({"map": MAP_PX} if show_map else {})
            assert world.step(KeyPress.sized("W", "LARGE")).place.y_m == 112.5
            assert ("map" in world.step(TURN).pictures) == show_map
            assert world.step(FINISH).place.y_m == 112.5
        assert (world.segment_path, world.bad_requests) == ("A_29-30", 0)
    assert [run.start_index for run in unity.runs] == [241, 0, 606]
    assert all(run.pressed == [("W", 5), ("A", 3.75)] and run.wrote_closing_line for run in unity.runs)
    assert unity.posts == ["/play", "/stop"] * 3


def test_a_closing_line_larger_than_any_buffer_does_not_block_unity(by_hand):
    world, link, _, _ = by_hand()
    link.socket.sendall(act())
    world.reset()
    world.step(FINISH)
    assert link.read() == {"success": True, "action": "ANSWER"}
    link.socket.sendall(act(map_images_b64=["A" * 20_000_000]))
    assert link.socket.recv(1) == b""


def test_state_outlives_the_reconnects_that_follow_refusals(managed):
    bridge, unity = managed()
    with bridge.episode(1, show_map=True) as world:
        world.reset()
        assert {world.step(UnusableReply("parse_error")).place.y_m for _ in range(4)} == {100}
        assert world.step(WALK).place.y_m == 105
        world.step(FINISH)
    [run] = unity.runs
    assert (run.failed_attempts, run.pressed, run.answered) == (4, [("W", 2)], True)


def test_unity_is_kept_waiting_for_a_slow_model_whose_action_happens_once(managed):
    bridge, unity = managed(keep_alive_s=0.01)
    with bridge.episode(1, show_map=True) as world:
        world.reset()
        [run] = unity.runs
        until(lambda: run.no_ops >= 3)
        assert world.step(WALK).place.y_m == 105
        world.step(FINISH)
    assert (run.pressed, run.failed_attempts, run.answered) == ([("W", 2)], 0, True)


@pytest.mark.parametrize("dropped", ["before the reply", "with the reply unread"])
def test_an_action_that_unity_never_read_is_sent_again(by_hand, dropped):
    world, link, connect, agent = by_hand()
    link.socket.sendall(act())
    world.reset()
    if dropped == "before the reply":
        link.close()
    after = agent.submit(world.step, TURN)
    if dropped == "with the reply unread":
        select.select([link.socket], [], [], 60)
        link.close()
    link = connect()
    assert link.ask(act(shade=1)) == {"success": True, "action": "A", "hold_seconds": 3.75}
    assert not after.done()
    link.socket.sendall(act(x=7))
    assert after.result().place.x_m == 7


def test_an_action_that_unity_did_read_is_not_repeated(by_hand):
    world, link, connect, agent = by_hand(step_gap_s=0)
    link.socket.sendall(act())
    world.reset()
    after = agent.submit(world.step, TURN)
    assert link.read()["action"] == "A"
    link.socket.sendall(act()[:50])
    link.close()
    connect().socket.sendall(act(shade=9))
    assert after.result().pictures["front"].image().getpixel((0, 0))[0] == 9
    assert world.bad_requests == 0


def test_a_bad_line_shows_that_the_action_before_it_was_read(by_hand):
    world, link, connect, agent = by_hand()
    link.socket.sendall(act())
    world.reset()
    agent.submit(world.step, TURN)
    assert link.read()["action"] == "A"
    link.socket.sendall(act(image_b64=""))
    select.select([link.socket], [], [], 60)
    link.close()
    link = connect()
    link.socket.sendall(act(segment_path="turned"))
    until(lambda: world.segment_path == "turned" or select.select([link.socket], [], [], 0)[0])
    assert world.segment_path == "turned"


def test_a_browser_left_open_on_the_port_is_not_taken_for_unity(by_hand):
    world, link, connect, _ = by_hand(max_bad_lines=2)
    browser = connect()
    browser.socket.sendall(b"POST /state HTTP/1.1\r\nHost: localhost\r\n\r\n" + act(x=1))
    with suppress(ConnectionResetError):
        assert browser.socket.recv(1) == b""
    link.socket.sendall(act(x=2))
    assert (world.reset().place.x_m, world.bad_requests) == (2, 0)


def test_each_bad_line_gets_a_failure_and_is_no_step(by_hand):
    world, link, _, _ = by_hand(max_line_bytes=2000)
    bad = {
        b"{not json\n": "invalid_json",
        b"[1]\n": "invalid_json",
        b"[" * 1500 + b"\n": "invalid_json",
        b"\n \r\n" + line(type="dance"): "unknown_type",
        line(hello=1): "unknown_type",
        act(x="east"): "invalid_json",
        act(x=float("nan")): "invalid_json",
        act(image_b64=""): "missing_image_b64",
        act(image_b64="not base64!"): "invalid_image",
        act(image_b64=png(FRONT_PX)[:80]): "invalid_image",
        act(segment_path="x" * 3_000_000): "line_too_long",
    }
    for data, error in bad.items():
        assert link.ask(data) == {"success": False, "error": error}
    good = act(x=3, segment_path="").replace(b'""', b'"\xff' + "秋葉原".encode() + b'"')
    link.socket.sendall(good[:-1].ljust(2000) + b"\n")
    assert world.reset().place.x_m == 3
    assert (world.bad_requests, world.segment_path) == (len(bad), "秋葉原")


def test_nothing_but_bad_lines_is_a_fault_even_with_no_timeout(by_hand):
    world, link, _, _ = by_hand(max_bad_lines=3, activity_timeout_s=0)
    link.socket.sendall(b"?\n" * 3)
    with pytest.raises(FaultError, match=r"3 of Unity's requests in a row.*invalid_json"):
        world.reset()


def test_no_activity_fires_while_unity_holds_its_connection(by_hand):
    world, *_ = by_hand(activity_timeout_s=0.05)
    with pytest.raises(UnityTimeoutError) as timeout:
        world.reset()
    assert timeout.value.status == "NO_ACTIVITY"


def test_idle_timeout_fires_while_unity_holds_its_connection_and_a_late_act_is_ended(by_hand):
    world, link, _, _ = by_hand(idle_timeout_s=0.05)
    link.socket.sendall(act())
    world.reset()
    with pytest.raises(UnityTimeoutError) as timeout:
        world.step(WALK)
    assert timeout.value.status == "IDLE_TIMEOUT"
    link.socket.sendall(act())
    assert link.read()["action"] == "ANSWER" or link.read()["action"] == "ANSWER"


@pytest.mark.parametrize(
    ("start", "world", "error", "message"),
    [(607, None, FaultError, "segments 0 to 606"), (3, "town-0", ProctorError, "shows Akihabara")],
)
def test_a_start_that_this_world_lacks_is_refused(managed, start, world, error, message):
    bridge, unity = managed()
    with pytest.raises(error, match=message), bridge.episode(start, show_map=True, world=world) as play:
        play.reset()
    assert (unity.runs[0].start_index, unity.playing) == (None, False)


def test_a_leftover_run_is_ended_unscored_and_play_is_pressed_again(managed):
    def wake_after_the_new_play(run):
        if run.pressed:
            unity.port, unity.before_act = bridge.port, None
            until(lambda: unity.posts)
            raise ConnectionResetError

    bridge, unity = managed(Unity(before_act=wake_after_the_new_play))
    with socket.create_server(("127.0.0.1", 0)) as earlier_runner:
        unity.port = earlier_runner.getsockname()[1]
        unity.play()
        for replies in ([line(ok=True)], [line(success=True, start_index=5), line(success=True, action="W")]):
            with earlier_runner.accept()[0] as stream, stream.makefile("rb") as file:
                for reply in replies:
                    file.readline()
                    stream.sendall(reply)
    until(lambda: unity.port == bridge.port)
    with bridge.episode(9, show_map=True) as world:
        assert world.reset().place.y_m == 100
        world.step(FINISH)
    assert [(run.start_index, run.answered) for run in unity.runs] == [(5, True), (9, True)]
    assert unity.posts == ["/play", "/stop", "/play", "/stop"]


def test_an_older_connection_is_not_this_tasks(stack):
    bridge = stack.enter_context(closing(UnityBridge(UnitySettings(**QUICK, closing_timeout_s=0))))
    old, new = (stack.enter_context(closing(Link(bridge.port))) for _ in range(2))
    with bridge.episode(9, show_map=True) as world:
        new.ask(START)
        assert old.ask(act(x=1))["action"] == "ANSWER"
        new.socket.sendall(act(x=2))
        assert world.reset().place.x_m == 2


def test_play_pressed_again_is_a_fault_and_begins_the_retry(stack):
    bridge = stack.enter_context(closing(UnityBridge(UnitySettings(**QUICK, closing_timeout_s=0))))
    first, second = (stack.enter_context(closing(Link(bridge.port))) for _ in range(2))
    with bridge.episode(9, show_map=True) as world:
        first.ask(START)
        first.socket.sendall(act())
        world.reset()
        second.socket.sendall(START)
        with pytest.raises(FaultError, match="restarted"):
            world.step(WALK)
    with bridge.episode(9, show_map=True):
        assert second.read()["start_index"] == 9


def test_a_fault_on_our_side_ends_the_play_run(managed):
    bridge, unity = managed()
    with pytest.raises(FaultError), bridge.episode(1, show_map=True) as world:  # noqa: PT012
        world.reset()
        raise FaultError("The provider is down.")
    assert (unity.runs[0].answered, unity.posts) == (True, ["/play", "/stop"])


def test_a_taken_port_is_named(managed):
    bridge, _ = managed()
    with pytest.raises(ProctorError, match=f"127.0.0.1:{bridge.port}: Address already in use"):
        UnityBridge(UnitySettings(port=bridge.port))


def test_play_and_stop_are_retried_with_upstreams_pauses(managed, monkeypatch):
    pauses = []
    monkeypatch.setattr(
        "proctor.sim.city.unity.editor.time",
        type("Time", (), {"sleep": pauses.append, "monotonic": lambda: 0}),
    )
    bridge, unity = managed(retry_base_delay_s=2, post_stop_delay_s=1.5, restart_delay_s=3, max_attempts=6)
    unity.refusals = [False, True, False, *[True] * 6]
    with bridge.episode(1, show_map=True) as world:
        world.reset()
    assert [pause for pause in pauses if pause] == [2]
    pauses.clear()
    with pytest.raises(FaultError, match="would not enter Play"), bridge.episode(1, show_map=True) as world:
        world.reset()
    assert pauses[-6:] == [4.5, 2, 4, 8, 15, 15]
    assert unity.posts == ["/play", "/stop", "/stop", *["/play"] * 6]


def test_with_no_editor_and_no_path_it_gives_up_at_once(managed):
    bridge, unity = managed()
    unity.refusals = [True]
    with pytest.raises(ProctorError, match="--unity-path"), bridge.episode(1, show_map=True) as world:
        world.reset()
    assert unity.posts == ["/play"]


EDITOR = """
import json, os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
with open(sys.argv[-1] + ".draft", "w") as file:
    json.dump({"arguments": sys.argv[1:], "pid": os.getpid(), "variables": list(os.environ)}, file)
os.rename(sys.argv[-1] + ".draft", sys.argv[-1])
time.sleep(120)
"""


def test_the_editor_is_started_once_without_keys_and_killed_if_it_will_not_quit(
    managed, tmp_path, monkeypatch
):
    secrets = {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "PROCTOR_LAB_KEY", "LLM_EXTRA_HEADERS"}
    for name in (*secrets, "UNITY_LICENCE_KEY"):
        monkeypatch.setenv(name, "secret")
    editor, note = tmp_path / "Unity Editor", tmp_path / "started.json"
    editor.write_text(f"#!{sys.executable} -S{EDITOR}")
    editor.chmod(0o755)
    with ExitStack() as stack:
        unity = stack.enter_context(Unity())
        unity.refusals = [True] * 3
        settings = {"editor": str(editor), "project": str(tmp_path), "editor_arguments": ("-x", str(note))}
        settings = UnitySettings(
            **QUICK, **settings, manage=True, url=unity.url, quit_editor=True, quit_timeout_s=0.05
        )
        bridge = stack.enter_context(closing(UnityBridge(settings)))
        unity.port = bridge.port
        with bridge.episode(1, show_map=True) as world:
            world.reset()
        until(note.exists)
    started = json.loads(note.read_text())
    assert started["arguments"] == ["-projectPath", str(tmp_path), "-x", str(note)]
    assert secrets.isdisjoint(started["variables"])
    assert "UNITY_LICENCE_KEY" in started["variables"]
    assert not Path(f"/proc/{started['pid']}").exists()
