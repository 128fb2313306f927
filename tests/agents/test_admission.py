"""How a model is named, what makes it the same policy, and what `plan` and `doctor` say of it."""

import pytest

import proctor
from proctor.agents.admission import admit_judge, open_judge
from proctor.core.errors import ProctorError
from proctor.engine.policy_specs import parse_policy
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer, failure

QUIZ = ["protocol=quiz"]


def stored(study):
    return {policy.name: policy for policy in Study.open(study).snapshot().policies}


@pytest.mark.parametrize(
    ("spec", "name", "kind", "model", "url"),
    [
        ("openai:gpt-4o", "gpt-4o", "openai", "gpt-4o", None),
        ("a=OAI:ft:gpt-4o:lab::x1", "a", "openai", "ft:gpt-4o:lab::x1", None),
        ("Claude:sonnet@20250929", "sonnet@20250929", "anthropic", "sonnet@20250929", None),
        ("google-genai:models/flash", "flash", "gemini", "models/flash", None),
        ("azure_openai:d@https://lab.example", "d", "azure", "d", "https://lab.example"),
        ("ollama:llava:7b@localhost:11434", "llava-7b", "openai-compatible", "llava:7b", "localhost:11434"),
        (
            "vllm:Org/M@main@http://[::1]:80/v1",
            "M@main",
            "openai-compatible",
            "Org/M@main",
            "http://[::1]:80/v1",
        ),
    ],
)
def test_specs(spec, name, kind, model, url):
    request = parse_policy(spec)
    assert (request.name, request.kind, request.settings["model"]) == (name, kind, model)
    assert request.settings.get("base_url") == url


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ("openai", "names no model"),
        ("opnai:gpt-4o", "Did you mean 'openai'"),
        ("vllm:m", "It has no address"),
        ("vllm:http://127.0.0.1:1/v1", "goes after the model"),
        ("vllm:m@http://127.0.0.1:port", "not a web address"),
        ("vllm:m@http://me:dummy-secret@127.0.0.1:1", "no password or query"),
        ("gemini:m@http://127.0.0.1:1/?key=dummy-secret", "no password or query"),
        ("lerobot:lab/act", "It drives an arm"),
        ({"api_key": "dummy-secret"}, "would be stored"),
        ({"OPENAI_API_KEY": "dummy-secret"}, "would be stored"),
        ({"extra_headers": {"x": "dummy-secret"}}, "would be stored"),
        ({"extra_body": {"auth_token": "dummy-secret"}}, "would be stored"),
        ({"api_key_env": "dummy-secret"}, "and not the key"),
        ({"temprature": 1}, "temprature"),
        ({"history": -1}, "history"),
        ({"prices": {"input": 1}}, "output"),
        ({"prompt": {"sistem": "Go."}}, "Did you mean 'system'"),
        ({"prompt": " "}, "is empty"),
        ({"prompt_file": "absent.txt"}, "Cannot read"),
        ({"prompt": "Go.", "prompt_file": "p.txt"}, "Keep one"),
    ],
)
def test_mistakes_are_refused_before_anything_is_stored(study, policy_file, policy, words):
    if isinstance(policy, dict):
        policy = policy_file("mine", kind="openai", model="m", **policy)
    with pytest.raises(ProctorError, match=words) as error:
        proctor.plan(study, [policy], QUIZ)
    assert "dummy-secret" not in str(error.value)
    assert not study.exists()


@pytest.mark.parametrize("policy", ["openai:gpt-4o", "parrot", "random"])
def test_an_agent_is_refused_an_arm(study, policy):
    with pytest.raises(ProctorError, match="cannot drive an arm"):
        proctor.plan(study, [policy], ["protocol=pick_place"])


def test_a_study_with_no_rig_claims_none(study):
    summary = proctor.plan(study, ["oracle"], QUIZ)
    assert (summary.robot_hours, summary.estimates) == (0, {})
    assert "twin" not in (study / "study.yaml").read_text()
    proctor.plan(study, ["oracle"], [*QUIZ, "protocol.port=2"])
    with pytest.raises(ProctorError, match="families: 4 -> 2"):
        proctor.plan(study, [], ["protocol.families=2"])
    with pytest.raises(ProctorError, match="uses no rig"):
        proctor.plan(study, [], ["rig=so101"])


def test_a_prompt_is_frozen_and_a_changed_one_is_another_policy(study, policy_file, tmp_path):
    file = tmp_path / "terse.txt"
    file.write_bytes("\ufeffBe {terse} ${now}.\r\nÜber.\r\n".encode())
    terse = policy_file("terse", kind="parrot", prompt_file="terse.txt", history=0)
    proctor.plan(study, [terse, "plain=parrot"], QUIZ)
    policies = stored(study)
    assert policies["terse"].config["prompt"] == {"system": "Be {terse} ${now}.\nÜber.", "ask": "Well?"}
    assert policies["terse"].provenance["prompt"].startswith("terse.txt (sha256 ")
    assert [policy.provenance["history"] for policy in policies.values()] == ["0", "1"]
    assert policies["plain"].provenance["prompt"] == "Proctor's own"

    file.write_text("Be wordy.")
    with pytest.raises(ProctorError, match=r"prompt\.system: 'Be \{terse"):
        proctor.run(study, [terse])
    file.unlink()
    assert proctor.run(study).complete


def test_a_prompts_parts_come_alike_from_a_folder_a_file_or_the_policy(study, policy_file, tmp_path):
    parts = {"system": "Be kind.", "ask": "So?"}
    (tmp_path / "parts").mkdir()
    for name, text in parts.items():
        (tmp_path / "parts" / f"{name}.txt").write_text(f"{text}\n")
    ways = [{"prompt_file": "parts"}, {"prompt_file": policy_file("texts", **parts)}, {"prompt": parts}]
    proctor.plan(study, [policy_file(f"p{n}", kind="parrot", **way) for n, way in enumerate(ways)], QUIZ)
    assert [policy.config["prompt"] for policy in stored(study).values()] == [parts] * 3


def test_how_a_model_is_reached_may_change_but_not_what_it_is(study, policy_file):
    first = {"kind": "vllm", "model": "m", "base_url": "http://127.0.0.1:1"}
    proctor.plan(study, [policy_file("m", **first)], QUIZ)
    moved = {"base_url": "http://127.0.0.1:2", "timeout_s": 9, "retries": 1, "api_key_env": "PROCTOR_K"}
    moved |= {"requests_per_minute": 5, "prices": {"input": 1, "output": 1}}
    summary = proctor.plan(study, [policy_file("m", **first | moved)])
    assert summary.policies == ("m",)
    assert "taken to have moved" in summary.notes[0]
    for change in ({"model": "n"}, {"temperature": 0}, {"history": 3}, {"max_tokens": 5}):
        with pytest.raises(ProctorError, match="not the one that this study began with"):
            proctor.plan(study, [policy_file("m", **first | change)])


def test_a_study_alone_cannot_send_a_variable_elsewhere(study, policy_file, monkeypatch):
    monkeypatch.delenv("OTHER_KEY", raising=False)  # So that nothing could be dialled even without the check.
    far = policy_file("far", kind="vllm", model="m", base_url="https://lab.example", api_key_env="OTHER_KEY")
    proctor.plan(study, [far], QUIZ)
    with pytest.raises(ProctorError, match=r"would send OTHER_KEY to https://lab\.example"):
        proctor.run(study)
    assert "would send OTHER_KEY" in proctor.doctor(study=study).findings[0].text
    with pytest.raises(ProctorError, match="Set OTHER_KEY"):
        proctor.run(study, [far])


def test_a_judge_is_named_like_a_policy(policy_file, monkeypatch):
    judge = admit_judge("claude:haiku")
    assert (judge["kind"], judge["model"], judge["max_tokens"]) == ("anthropic", "haiku", 8192)
    assert admit_judge(judge) == admit_judge(policy_file("judge", kind="Anthropic", model="haiku")) == judge
    with pytest.raises(ProctorError, match="The judge: Unknown provider 'oracle'"):
        admit_judge("oracle")
    monkeypatch.delenv("OTHER_KEY", raising=False)
    with pytest.raises(ProctorError, match=r"set OTHER_KEY_URL=https://lab\.example"):
        open_judge(judge | {"base_url": "https://lab.example", "api_key_env": "OTHER_KEY"})


def test_plan_estimates_tokens_and_cost(study, policy_file):
    priced = policy_file("gpt", kind="openai", model="gpt-4o", prices={"input": 2, "output": 10})
    estimates = proctor.plan(study, [priced, "parrot", "random"], QUIZ).estimates
    gpt, parrot = estimates.values()
    # 8 trials of 2 calls, each with 100 tokens of text, one tile or 12 x 9 squares, and 10 in reply.
    assert (gpt.calls, gpt.input_tokens, gpt.output_tokens) == (16, 16 * (100 + 85 + 170), 160)
    assert (gpt.cost, gpt.most_cost) == pytest.approx((0.01296, 0.01296 * 5 / 2))
    assert (parrot.input_tokens, parrot.most_tokens, parrot.cost) == (16 * 208, 40 * 218, None)


def test_the_doctor_asks_each_model_once(study):
    with ScriptedServer(lambda request: "Red." if request.model == "good" else failure(404)) as server:
        policies = [server.policy("good"), server.policy("bad"), "oracle"]
        before = proctor.doctor(policies, QUIZ, study=study)
        proctor.plan(study, policies, QUIZ)
        for checkup in (before, proctor.doctor(study=study)):
            levels = {finding.subject: finding.level for finding in checkup.findings}
            assert levels.pop("disk")
            assert levels == {"policy good": "ok", "policy bad": "problem", "policy oracle": "ok"}
    assert [len(request.pictures) for request in server.requests] == [1] * 4
