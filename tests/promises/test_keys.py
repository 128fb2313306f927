"""A study's word alone sends no key anywhere. The user's command, or `VARIABLE_URL`, does."""

from contextlib import closing

import pytest
import yaml

import proctor
from proctor import ProctorError
from proctor.api.cityarena.models import credentials_for
from proctor.policies.api_keys import refuse_a_stored_key
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer
from tests.cli.small import BRIEF
from tests.policies.remote.helpers import UNRECORDED, server_file, snapshot
from tests.policies.remote.stand_ins import Model, Vla0

pytestmark = pytest.mark.slow

VARIABLE, KEY = "PROCTOR_TEST_KEY", "dummy-of-mine"
QUIZ = ["protocol=quiz"]
TOWN = ["protocol=cityarena", "protocol.town.tasks_per_family=1", "record=false"]


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)


@pytest.fixture
def server():
    with closing(Vla0(Model())) as started:
        yield started


@pytest.fixture
def model():
    with ScriptedServer(lambda request: "is_correct: True") as started:
        yield started


def written(path, settings):
    path.write_text(yaml.safe_dump(settings))
    return str(path)


def keys_sent(model):
    return {request.headers.get("authorization") for request in model.requests}


def refusal(origin):
    return rf"would send {VARIABLE} to {origin}, .* set {VARIABLE}_URL={origin}"


def test_a_policy_server_gets_the_key_once_the_user_names_it(server, study, tmp_path, monkeypatch):
    policy, origin = server_file(tmp_path, server, api_key_env=VARIABLE), f"http://{server.address}"
    assert f"set {VARIABLE}_URL={origin} " in proctor.plan(study, [policy], UNRECORDED).notes[-1]
    with pytest.raises(ProctorError, match=refusal(origin)):
        proctor.run(study, ["still"])
    assert f"{VARIABLE}_URL={origin}" in str(proctor.doctor(study=study).findings)
    assert not server.keys_seen
    assert not snapshot(study).amendments

    assert "would send" not in str(proctor.doctor([policy], study=study).findings)
    proctor.run(study, [policy], UNRECORDED, limit=1)
    monkeypatch.setenv(f"{VARIABLE}_URL", f"vla0://{server.address}")
    assert VARIABLE not in str(proctor.plan(study).notes)
    proctor.run(study, limit=1)
    assert (len(snapshot(study).scored), server.keys_seen) == (2, {f"Bearer {KEY}"})


def test_a_blind_study_shows_the_refusal_too(server, study, tmp_path):
    policy = server_file(tmp_path, server, api_key_env=VARIABLE)
    proctor.plan(study, [policy], [*BRIEF, "judge=operator"])
    with Study.open(study).writing() as store:
        store.start_attempt("served", snapshot(study).trials[0].id)
    with pytest.raises(ProctorError, match=refusal(f"http://{server.address}")):
        proctor.run(study)


def test_a_model_on_this_machine_is_no_exception(model, study, tmp_path):
    policy = written(tmp_path / "m.yaml", model.settings(api_key_env=VARIABLE))
    proctor.plan(study, [policy], QUIZ)
    with pytest.raises(ProctorError, match=refusal(model.origin)):
        proctor.run(study, workers=2)
    assert f"{VARIABLE}_URL={model.origin}" in proctor.doctor(study=study).findings[0].text
    assert not model.requests

    assert proctor.run(study, [policy], QUIZ).complete
    assert keys_sent(model) == {f"Bearer {KEY}"}
    # Nothing more is asked of a policy that has finished.
    assert proctor.run(study, ["parrot"]).complete


def test_a_judge_gets_the_key_once_the_user_names_it(model, study, tmp_path, monkeypatch):
    judge = written(tmp_path / "judge.yaml", model.settings(api_key_env=VARIABLE))
    command = [*TOWN, "protocol.families=[relational_spatial_reasoning]", f"protocol.judge={judge}"]
    proctor.run(study, ["oracle"], command, limit=0)
    for overrides in ([], ["protocol.judge.timeout_s=9"], [f"protocol.judge.base_url={model.url}"]):
        with pytest.raises(ProctorError, match=f"The judge {refusal(model.origin)}"):
            proctor.run(study, ["oracle"], overrides)
    with pytest.raises(ProctorError, match=f"The judge {refusal(model.origin)}"):
        proctor.rescore_cityarena(study, everything=True)
    assert not model.requests

    assert proctor.run(study, ["oracle"], command).complete
    assert keys_sent(model) == {f"Bearer {KEY}"}


def test_an_address_in_a_stored_models_name_is_seen(model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    settings = {"model": f"m@{model.url}", "base_url": None}
    assert not credentials_for({"kind": "openai", **settings}).api_key
    with pytest.raises(ProctorError, match=f"would send OPENAI_API_KEY to {model.origin}"):
        refuse_a_stored_key("It", "openai", settings | {"api_key_env": "OPENAI_API_KEY"})


@pytest.mark.parametrize(
    ("tie", "message"),
    [
        ("box:2", f"add that address to {VARIABLE}_URL"),
        ("https://box:1", f"add that address to {VARIABLE}_URL"),
        ("box:port", f"{VARIABLE}_URL is not a list of addresses"),
    ],
)
def test_a_tie_to_another_server_allows_nothing(monkeypatch, tie, message):
    monkeypatch.setenv(f"{VARIABLE}_URL", tie)
    with pytest.raises(ProctorError, match=message):
        refuse_a_stored_key("It", "openpi", {"address": "box:1", "api_key_env": VARIABLE})
