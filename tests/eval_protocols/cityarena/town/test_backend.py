"""Whole studies in the town, in this process and over the wire."""

import hashlib
import itertools
import json
import re
import socket
import sys
import threading
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest

import proctor
from proctor.eval_protocols.cityarena.episode_summary import EpisodeSummary
from proctor.eval_protocols.cityarena.tasks import FAMILIES
from proctor.sim.city import wire
from proctor.sim.city.town.client import Client, PlayRun, TownEditor
from proctor.sim.city.town.planning import plan_town
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer

FRAME_PX = (96, 54)
FRAME = ["protocol.town.width=96", "protocol.town.height=54"]


def attempts_of(study):
    return Study.open(study).snapshot().attempts


@pytest.fixture
def port():
    """Bound but not listening, which keeps it from other tests and lets a runner take it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def editor_for(port):
    with TownEditor(Client(plan_town(0), FRAME_PX, ("127.0.0.1", port)), 0) as editor:
        threading.Thread(target=editor.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{editor.server_port}"
        finally:
            editor.shutdown()


def over_the_wire(port, url, tasks):
    unity = {"port": port, "manage": True, "url": url, "post_stop_delay_s": 0, "restart_delay_s": 0}
    unity |= {"request_timeout_s": 120}
    return ["protocol.world=unity", f"protocol.tasks={tasks}"] + [
        f"++protocol.unity.{key}='{value}'" for key, value in unity.items()
    ]


@pytest.mark.slow
def test_the_oracle_solves_every_task_and_random_hardly_any(tmp_path):
    proctor.run(tmp_path / "study", ["oracle", "random"], ["protocol=cityarena", "record=false", "seed=1"])
    solved = Counter((a.policy, a.trial[0]) for a in attempts_of(tmp_path / "study") if a.verdict.success)
    assert [solved["oracle", series] for series in "1234578"] == [25] * len(FAMILIES)
    assert sum(solved["random", series] for series in "1234578") <= 8


def test_only_drawing_needs_the_splat_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    one_task = ["protocol=cityarena", "protocol.ids=[3001]"]
    assert proctor.run(tmp_path / "undrawn", ["oracle"], [*one_task, "record=false"]).complete
    with pytest.raises(proctor.ProctorError, match="numba is not installed"):
        proctor.run(tmp_path / "drawn", ["oracle"], one_task)
    assert not attempts_of(tmp_path / "drawn")


def led_by_the_pixels():
    """A model whose way any difference in its prompts would change. Every fifth reply is no JSON."""
    calls = itertools.count(1)

    def reply(request):
        seen = hashlib.sha256(request.all_text.encode() + b"".join(p.tobytes() for p in request.pictures))
        steps = len(set(re.findall("[0-9a-f]{64}", request.all_text)))
        action = "ANSWER" if steps == 5 else ["W", "W", "W", "A", "E", "UP"][seen.digest()[0] % 6]
        text = json.dumps({"thought": seen.hexdigest(), "action": action, "answer": "LARGE", "memory": ""})
        return text if next(calls) % 5 else "Let me see."

    return reply


@pytest.mark.slow
def test_its_files_and_the_wire_give_the_same_results_as_in_process(tmp_path, port):
    common = ["protocol=cityarena", "protocol.ids=[1002,2002,3003,4001,5003,7001,8002]", "record=false"]
    tasks = proctor.write_town_tasks(tmp_path / "benchmark")
    with ScriptedServer(led_by_the_pixels()) as model, editor_for(port) as url:
        proctor.run(tmp_path / "inside", [model.policy()], [*common, *FRAME])
        model.script = led_by_the_pixels()
        proctor.run(tmp_path / "wire", [model.policy()], [*common, *over_the_wire(port, url, tasks)])

    def results(study):
        return {
            attempt.trial: (
                attempt.verdict.metrics,
                EpisodeSummary.of(attempt.recording).model_dump(exclude={"elapsed_s", "latency_s"}),
            )
            for attempt in attempts_of(tmp_path / study)
        }

    assert results("wire") == results("inside")
    summaries = [summary for _, summary in results("wire").values()]
    assert [summary["steps"] for summary in summaries] == [6] * len(FAMILIES)
    assert sum(summary["parse_errors"] for summary in summaries) == 10
    assert EpisodeSummary.of(attempts_of(tmp_path / "wire")[0].recording).segment.startswith(
        "town-0-edition-1/"
    )
    assert "town-0-edition-1" in proctor.report(tmp_path / "wire").index.read_text()
    assert len(list(tasks.parent.glob("assets/*/*.png"))) == 51
    with pytest.raises(proctor.ProctorError, match="not an empty folder"):
        proctor.write_town_tasks(tasks.parent)


@contextmanager
def connected_town(port):
    """A runner's listening socket, and the town playing one task against it."""
    run, errors = PlayRun(Client(plan_town(0), FRAME_PX, ("127.0.0.1", port))), []

    def play():
        try:
            run.play()
        except proctor.ProctorError as error:
            errors.append(str(error))

    def accept():
        connection, _ = server.accept()
        with connection:
            connection.settimeout(120)
            return connection.makefile("rwb", buffering=0)

    thread = threading.Thread(target=play, daemon=True)
    with socket.create_server(("127.0.0.1", port)) as server:
        server.settimeout(120)
        thread.start()
        try:
            with accept() as probe:
                assert exchange(probe, ok=True) == {"type": "ping"}
            yield accept, thread, errors
        finally:
            run.stop()
            thread.join()


def exchange(lines, **reply):
    request = json.loads(lines.readline())
    lines.write(json.dumps(reply).encode() + b"\n")
    return request


@pytest.mark.slow
def test_as_a_client_it_reconnects_hides_the_map_and_sends_its_route(port):
    with connected_town(port) as (accept, thread, errors):
        with accept() as lines:
            assert exchange(lines, success=True, start_index=3, show_map=False)["max_index"] == 79
            first = exchange(lines, success=True, action="anything")
            assert exchange(lines, success=False, error="parse_error") == first
            assert lines.readline() == b""
        with accept() as lines:
            assert json.loads(lines.readline()) == first  # And the connection drops.
        with accept() as lines:
            assert exchange(lines, success=True, action=" w ") == first
            walked = exchange(lines, success=True, action="ANSWER")
            closing = json.loads(lines.readline())
            assert lines.readline() == b""
        thread.join()
    assert list(first) == list(wire.Act.model_fields)
    assert (first["map_image_b64"], closing["map_image_b64"], len(closing["map_images_b64"])) == ("", "", 1)
    places = [complex(act["position_x"], act["position_z"]) for act in (first, walked)]
    assert abs(places[1] - places[0]) == pytest.approx(5.6)
    assert not errors


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"success": True, "start_index": 241}, "no start index 241"),
        ({"error": "another world"}, "another world"),
    ],
)
def test_as_a_client_it_will_not_start_on_another_worlds_task(port, reply, message):
    with connected_town(port) as (accept, thread, errors), accept() as lines:
        exchange(lines, **reply)
        thread.join()
    assert message in errors[0]


def test_the_editor_answers_as_unitys_does_and_can_be_stopped_while_it_probes(port):
    with editor_for(port) as url, httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
        replies = [http.post(path) for path in ("/stop", "/play", "/play", "/stop", "/status")]
        with pytest.raises(proctor.ProctorError, match="give another --editor-port"):
            proctor.play_town(port=port, editor_port=http.base_url.port)
    assert [(reply.status_code, reply.text) for reply in replies[:4]] == [(200, "ok\n")] * 4
    assert replies[4].status_code == 404
