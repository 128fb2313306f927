"""Runs in which a person plays, driven over the page's websocket: mixed studies, lost pages and Unity."""

import socket
import threading

import pytest

import proctor
from proctor.agents.human import PersonChoice
from proctor.api import playing as playing_module
from proctor.console.label.service import LabelService
from proctor.core.errors import ProctorError
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.cityarena import protocol
from proctor.eval_protocols.cityarena.keys import city_form
from proctor.eval_protocols.cityarena.replies import read_strictly
from proctor.sim.city.actions import ACTIONS, KeyPress
from proctor.study.folder import Study
from proctor.study.labels import Label
from tests.agents.scripted import ScriptedServer
from tests.console.playing import linked, playing
from tests.eval_protocols.cityarena.samples import Street, say, task, write_benchmark
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.slow


@pytest.fixture
def street(monkeypatch):
    monkeypatch.setattr(protocol, "UnityBridge", street := Street())
    return street


@pytest.fixture
def unity(tmp_path):
    tasks = write_benchmark(tmp_path)
    return ["protocol=cityarena", "protocol.world=unity", f"protocol.tasks={tasks}", "protocol.ids=[21]"]


def test_a_lost_page_a_watcher_and_a_second_press_change_nothing(street, unity, study):
    with playing(study, ["human"], unity) as run:
        with linked(run.url) as page:
            page.wait_for("ready")
            shown = page.then("start", "playing")
        with linked(run.url) as page, linked(run.url) as watcher:
            page.send("take_control")
            assert page.wait_for("playing", controlling=True) == shown
            assert watcher.wait_for("playing", controlling=False)["prompt"] == shown["prompt"]
            watcher.send("reply", key="d")
            for refusals, nonsense in enumerate([{"key": "z"}, {"key": "w", "size": 4}, {"key": []}], 1):
                page.send("reply", **nonsense)
                page.wait_for("playing", refusals=refusals)
            page.send("reply", key="w", size=2)
            page.then("reply", "playing", key="w", size=2)
            page.then("reply", "closed", key="x")
    assert street.moves == [KeyPress.sized("W", "LARGE"), KeyPress.sized("ANSWER")]
    assert (run.status.complete, run.status.total.voids) == (True, 0)


def test_people_take_turns_and_then_the_models_run(study, monkeypatch):
    town = ["protocol=cityarena", "protocol.ids=[2001,2002]", "record=false", "runtime.budget.tokens=100000"]
    monkeypatch.setattr("proctor.eval_protocols.cityarena.town.backend.TownBackend.enter", _undrawn)
    with ScriptedServer(lambda request: say("ANSWER")) as server:
        policies = ["ana=human", "ben=human", server.policy("model")]
        with playing(study, policies, town, workers=2) as run, linked(run.url) as page:
            assert page.wait_for("who")["names"] == ["ana", "ben"]
            assert page.then("choose", "ready", name="ben")["person"] == "ben"
            page.then("start", "playing")
            assert page.then("reply", "ready", key="x")["played"] == 1
            assert not server.requests
            page.then("leave", "closed")
        scored = {name: tally.scored for name, tally in run.status.by_policy.items()}
        assert (scored, run.status.total.voids) == ({"ana": 0, "ben": 1, "model": 2}, 0)
        assert list(run.status.spend) == ["model"]

        with playing(study, policies, town, limit=1) as run, linked(run.url) as page:
            page.wait_for("who")
            page.then("choose", "ready", name="ana")
            page.then("start", "playing")
            assert page.then("reply", "closed", key="x")["played"] == 1
    assert run.status.total.remaining == 2

    service = LabelService(Study.open(study))
    failure, *_ = service.view().rollouts
    with pytest.raises(ProctorError, match="rules scored this attempt"):
        service.save(failure, Label(failure_mode="", author="rater", author_kind="person", role="rating"))


def _undrawn(self, task, *, drawn):
    return Street().episode(task.start_index)


def test_a_world_that_answers_differently_is_not_given_the_old_moves(street, unity, study, monkeypatch):
    with playing(study, ["human"], unity) as run, linked(run.url) as page:
        page.wait_for("ready")
        page.then("start", "playing")
        page.then("reply", "playing", key="w")
        page.then("leave", "closed")
    monkeypatch.setattr("tests.eval_protocols.cityarena.samples.FRONT_PX", (9, 9))
    street.moves.clear()
    with playing(study, ["human"]) as run, linked(run.url) as page:
        page.wait_for("ready")
        page.then("start", "playing")
        page.then("reply", "closed", key="x")
    assert street.moves == [KeyPress.sized("ANSWER")]


def test_a_person_plays_over_unitys_protocol(study):
    from proctor.sim.city.town.client import Client, PlayRun
    from proctor.sim.city.town.planning import plan_town

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    overrides = ["protocol=cityarena", "protocol.world=unity", "protocol.tasks=town", "protocol.ids=[2001]"]
    with (
        playing(study, ["human"], [*overrides, f"protocol.unity.port={port}"]) as run,
        linked(run.url) as page,
    ):
        page.wait_for("ready")
        unity = threading.Thread(
            target=PlayRun(Client(plan_town(0), (32, 18), ("127.0.0.1", port))).play, daemon=True
        )
        unity.start()
        first = page.then("start", "playing")
        second = page.then("reply", "playing", key="w", size=2)
        page.then("reply", "closed", key="x")
    unity.join(PATIENCE_S)
    before, after = ({part["picture"] for part in state["prompt"]} - {""} for state in (first, second))
    assert (len(before), len(after), before & after) == (2, 2, set())
    (attempt,) = Study.open(study).snapshot().attempts
    assert (attempt.recording.metrics["steps"], attempt.scored) == (2, True)


def test_the_page_keeps_off_unitys_port():
    def port_for(*overrides):
        return playing_module._apart_from_unity(
            open_protocol(resolve(["protocol=cityarena", *overrides])), 8765
        )

    assert (port_for(), port_for("protocol.world=unity")) == (8765, 8766)


@pytest.mark.parametrize(
    ("policies", "overrides", "options", "message"),
    [
        (["human"], ["protocol=cityarena"], {"workers": 2}, "one trial at a time. Drop --workers"),
        (["human", "random"], ["protocol=cityarena", "stopping.gap=10"], {}, "cannot stop early"),
        (
            [{"kind": "human", "temperature": 0}],
            ["protocol=cityarena"],
            {},
            "setting for a person: 'temperature'",
        ),
        (["human"], ["protocol=pick_place"], {}, "cannot drive an arm"),
    ],
)
def test_what_a_person_cannot_do_is_refused_before_planning(study, policies, overrides, options, message):
    with pytest.raises(ProctorError, match=message):
        proctor.run(study, policies, overrides, **options)
    assert not Study.exists(study)


def test_the_citys_keys_give_every_action_in_a_form_that_the_official_rules_read():
    form = city_form(counting := task("counting", count=3), "")
    replies = [form.reply_to(PersonChoice(key=key.key, text="seven bins", memory='"}')) for key in form.keys]
    parsed = [read_strictly(reply) for reply in replies]
    assert sorted(reply.action for reply in parsed) == sorted(ACTIONS)
    assert (parsed[-1].answer, {reply.memory for reply in parsed}) == ("7", {'"}'})
    for asked, typed in ((counting, "3 or 4"), (task("relational_spatial_reasoning", name="Inn"), " ")):
        with pytest.raises(ProctorError):
            city_form(asked, "").reply_to(PersonChoice(key="x", text=typed))
