"""`proctor cityarena run`, with Unity's stand-in on one side and a scripted model on the other."""

import hashlib
import json
import signal
import socket
import subprocess
import sys
import threading
from datetime import datetime

import pytest

import proctor
from proctor.api.cityarena.models import agent_of, credentials_for, judge_of
from proctor.api.cityarena.options import JudgeOptions, read_options
from tests.agents.scripted import ScriptedServer, failure
from tests.api.cityarena.drop_in import JUDGE, TASKS, harness, official_scores, says
from tests.eval_protocols.cityarena.dataset import hub_on_loopback
from tests.eval_protocols.cityarena.samples import HUB
from tests.sim.city.unity_client import act

__all__ = ["harness"]
pytestmark = pytest.mark.slow

HEADER = (
    "timestamp,run_id,experiment_id,task_id,task_type,difficulty,map_id,landmark,model,provider,pretrained,"
    "max_tokens,temperature,validation_model,validation_provider,validation_pretrained,status,scored_success,"
    "is_correct,validation_available,completed_by_answer,evaluation_metric,evaluation_score,steps,act_requests,"
    "elapsed_seconds,final_action,final_position_x,final_position_z,final_segment_path,user_answer,expected,"
    "distance_to_goal,validation_threshold,message,stop_reason_detail,llm_request_count,llm_error_count,"
    "parse_error_count,invalid_action_count,request_error_count,total_prompt_tokens,total_completion_tokens,"
    "total_tokens,total_llm_latency_seconds,avg_llm_latency_seconds,last_finish_reason,last_response_model,"
    "last_error_type,last_error_message,artifact_dir"
)
KEY = "sk-test-0123456789abcdefghij"


def events(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def test_a_run_writes_upstreams_files_and_is_a_study(harness):
    selection = ("--task-id:", "5001, 4002-4001", "--task-type", "relational spatial REASONING,Counting")
    more = ("--experiment-id", "=e1", "--temperature", "0.5", "--api-key", KEY, "--save-debug-artifacts")
    output = harness.run(*selection, *JUDGE, *more)

    assert harness.starts == [51, 41, 42, 81, 43]
    assert (harness.folder / "results.csv").read_bytes().startswith(HEADER.encode() + b"\r\n")
    first, count, _, relational, _ = harness.rows()
    assert abs(datetime.fromisoformat(first.pop("timestamp")) - datetime.now()).total_seconds() < 900
    assert [len(first.pop(key).split(".")[1]) for key in list(first) if key.endswith("seconds")] == [2, 4, 4]
    assert first.pop("message")
    assert list(first.values()) == [
        *("first", "'=e1", "5001", "MapNavigation", "Hard", "5001", ""),
        *("lab/seer", "vLLM", "seer-7b", "8192", "0.5", "umpire", "ollama", ""),
        *("ANSWER", "true", "true", "true", "true", "coordinate_match", "1.0000", "2", "2"),
        *("ANSWER", "100.0000", "107.5000", "A_29-30", "100.00 107.50", "x:100 y:110", "2.5000", "20", ""),
        *("2", "0", "0", "0", "0", "200", "20", "220", "stop", "seer-7b", "", "", "debug/task_5001"),
    ]
    assert (count["evaluation_score"], count["scored_success"], count["user_answer"]) == (
        "0.8000",
        "false",
        "9",
    )
    assert (relational["evaluation_metric"], relational["landmark"]) == ("fuzzy_match", "The clock")

    metadata = harness.metadata()
    assert " ".join(metadata) == (
        "benchmark_name result_schema_version run_id experiment_id model provider pretrained max_tokens "
        "temperature validation_model validation_provider validation_pretrained task_catalog_hash "
        "prompt_hash python_lock_hash unity_version git_commit git_dirty step_limit_default location_epsilon "
        "location_stagnant_limit goal_away_consecutive_limit status started_at ended_at task_count task_ids "
        "output_root results_file save_debug_artifacts append_results"
    )
    fed = "".join(f"benchmark/tasks/{family}.csv\0{TASKS[family]}\0" for family in sorted(TASKS))
    assert metadata["task_catalog_hash"] == hashlib.sha256(fed.encode()).hexdigest()
    assert (metadata["status"], metadata["task_ids"]) == ("completed", [5001, 4001, 4002, 8001, 4003])
    assert (metadata["location_epsilon"], metadata["output_root"]) == ("0.05", "outputs")

    started = {"event": "server_started", "host": "127.0.0.1", "port": harness.unity.port, "run_id": "first"}
    assert events(output) == [started] * 5
    assert "official_score=88.00% binary_success=2/5 result_rows=5/5" in output
    assert "Prompts: Proctor's own\nNote: From Akihabara in Unity" in output
    assert "  Counting: score=80.00%, binary_success=0/3, result_rows=3/3" in output

    debug = harness.folder / "debug" / "task_4001"
    steps = [json.loads(line) for line in (debug / "steps.jsonl").read_text().splitlines()]
    assert [(step["position"]["z"], step["model_result"]["action"]) for step in steps] == [
        (100, "W"),
        (107.5, "ANSWER"),
    ]
    assert (debug / "memo.txt").read_text() == "I was here."
    assert "images/002_front.png" in (debug / "context.jsonl").read_text()
    assert (debug / "images" / "002_front.png").exists()
    assert "Task 4001 finished" in (debug / "agent_server.log").read_text()
    assert "official_score=88.00%" in (harness.folder / "runner.log").read_text()

    assert {request.headers["authorization"] for request in harness.model.requests} == {f"Bearer {KEY}"}
    assert not [
        path for path in harness.folder.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ]
    assert proctor.status(harness.folder).complete


def test_appending_adds_tasks_or_a_model_and_repeats_nothing(harness):
    harness.run("--task-id", 4001)
    for more, why in (
        ((), "nothing left"),
        (("--task-id", 5001), "other tasks"),
        (("--model", "b"), "another model"),
    ):
        assert why in harness.run("--task-id", 4001, *more, code=2)
    assert "max_tokens" in harness.run("--task-id", 5001, "--append-results", "--max-tokens", 9, code=2)

    output = harness.run("--task-id", 8001, *JUDGE, "--append-results", "--experiment-id", "later")
    assert "official_score=100.00%" in output
    assert "whole_run_score=90.00%" in output
    harness.run("--task-id", "4001,5001", "--append-results")
    harness.run("--task-id", 5001, "--append-results", "--model", "rival", "--pretrained", "rival-1")

    assert harness.starts == [41, 81, 51, 51]
    assert harness.rows("task_id", "model", "experiment_id", "validation_model") == [
        ("4001", "lab/seer", "", ""),
        ("8001", "lab/seer", "later", "umpire"),
        ("5001", "lab/seer", "", ""),
        ("5001", "rival", "", ""),
    ]
    assert harness.metadata()["task_ids"] == [4001, 8001, 5001]
    assert official_scores(harness.folder)["seer", "official_score"] == (3, 0.9333)


def test_a_killed_run_resumes_without_repeating_a_finished_task(harness):
    reached, killed = threading.Event(), threading.Event()

    def script(request):
        if harness.starts == [41, 42] and harness.unity.runs[-1].pressed:
            reached.set()
            killed.wait(120)
        return harness.walk_then_answer(request)

    harness.model.script = script
    command = [sys.executable, "-m", "proctor", *map(str, harness.arguments("--task-type", "Counting"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as runner:
        try:
            harness.unity.port = json.loads(runner.stdout.readline())["port"]
            assert reached.wait(120)
        finally:
            runner.send_signal(signal.SIGKILL)
    killed.set()
    assert (harness.rows("task_id"), harness.metadata()["status"], harness.unity.playing) == (
        [("4001",)],
        "running",
        True,
    )
    [finished] = harness.rows()
    (harness.folder / "results.csv").write_text("as if the kill had come before the row")

    assert "Already finished, and not run again: 1 task of 3." in harness.run("--task-type", "Counting")
    assert harness.starts == [41, 42, 42, 43]
    assert harness.rows()[0] == finished
    assert harness.rows("task_id", "steps") == [("4001", "2"), ("4002", "2"), ("4003", "2")]


def test_ctrl_c_exits_130_and_leaves_play_mode(harness, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("proctor.sim.city.unity.episode.UnityEpisode.step", interrupt)
    assert "missing_result_rows=4001" in harness.run("--task-id", 4001, code=130)
    assert (harness.metadata()["status"], harness.rows(), harness.unity.playing) == ("interrupted", [], False)


def test_a_dropped_connection_and_bad_lines_cost_no_step(harness):
    def mishap(run):
        if run.failed_attempts == 0:
            assert run.link.ask(b"{oops\n")["error"] == "invalid_json"
            assert run.link.ask(act(segment_path="x" * 2**25))["error"] == "line_too_long"
            run.link.socket.sendall(act(*run.position))
            raise ConnectionResetError

    harness.unity.before_act = mishap
    harness.run("--task-id", 5001)
    assert harness.unity.runs[0].pressed == [("W", 3)]
    assert harness.rows("status", "scored_success", "steps", "request_error_count") == [
        ("ANSWER", "true", "2", "2")
    ]


def test_a_timeout_is_retried_then_counts_0_until_a_rerun_mends_it(harness):
    harness.unity.before_act = lambda run: run.stopped.wait(120)
    hasty = ("--task-id", "4001,4002", "--unity-activity-timeout", 0.02)
    output = harness.run(*hasty, "--max-consecutive-errors", 4, code=1)
    assert [event["status"] for event in events(output) if event["event"] == "server_timeout"] == [
        "NO_ACTIVITY"
    ] * 4
    assert harness.rows("status", "evaluation_score") == [("NO_ACTIVITY", "0.0000")] * 2
    assert harness.metadata()["status"] == "failed"
    assert harness.run(*hasty, "--stop-on-error", code=1).count('"server_timeout"') == 1

    harness.unity.before_act = None
    harness.run("--task-id", "4001,4002")
    assert harness.rows("status") == [("ANSWER",)] * 2


def test_a_task_that_times_out_is_checked_where_it_stood(harness):
    harness.unity.before_act = lambda run: run.pressed and run.stopped.wait(120)
    harness.run("--task-id", 5001, "--unity-idle-timeout", 0.02, "--stop-on-error", code=1)
    assert harness.rows("status", "is_correct", "distance_to_goal", "evaluation_score") == [
        ("IDLE_TIMEOUT", "true", "10.0000", "0.0000")
    ]


def test_a_checkout_that_pins_a_dataset_runs_that_revision(harness, monkeypatch):
    manifest = harness.root / "benchmark" / "manifests" / "task_manifest.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"source": {"repo_id": HUB.repo, **HUB.model_dump(exclude={"repo"})}}))
    (harness.root / "theirs.yaml").write_text("system: Explore.")
    with hub_on_loopback(harness.root, monkeypatch):
        output = harness.run("--all", "--prompt-file", "theirs.yaml", tasks="hub")
        monkeypatch.setenv("CITYARENA_DATASET_REVISION", "main")
        refusal = harness.run("--all", "--run-id", "second", tasks="hub", code=2)
    assert "Cannot fetch the dataset lab/city at main" in refusal
    assert harness.rows("task_id", "expected") == [("11", "x:1 y:2"), ("21", "x:1.5 y:2"), ("41", "4")]
    assert harness.model.requests[-1].system == "Explore.\n\nCount {them}."
    assert "with Proctor's own for step, history," in output
    assert (harness.metadata()["dataset_repo"], harness.metadata()["task_catalog_hash"]) == (
        HUB.repo,
        HUB.revision,
    )

    # Nothing says which revision a copy is.
    harness.run("--task-id", 41, "--run-id", "copy", tasks="copy")
    assert "dataset_revision" not in (harness.root / "outputs" / "copy" / "run_metadata.json").read_text()


def test_a_task_that_meets_an_outage_has_a_row_that_says_so(harness):
    harness.model.script = lambda request: failure(503, retry_after=0)
    harness.run("--task-id", "4001", "--stop-on-error", code=1)
    assert harness.rows("task_id", "status") == [("4001", "FAULT")]


def test_a_bad_key_ends_the_run_after_one_request(harness):
    harness.model.script = lambda request: failure(401, f"Incorrect API key provided: {KEY}")
    output = harness.run("--task-type", "Counting", "--api-key", KEY, code=1)
    assert "Check the key" in output
    assert KEY not in output
    assert (len(harness.model.requests), harness.rows(), harness.metadata()["status"]) == (1, [], "failed")
    assert not harness.unity.playing


def test_a_model_that_never_writes_json_or_never_moves_is_stopped(harness, monkeypatch):
    monkeypatch.setenv("LOCATION_STAGNANT_LIMIT", "2")
    harness.model.script = lambda request: "I see a street." if harness.starts[-1] == 41 else says("A", "S")
    harness.run("--task-id", "4001,4002", "--save-debug-artifacts")
    assert harness.rows("status", "steps", "parse_error_count", "last_error_type", "final_action") == [
        ("UNUSABLE_REPLIES", "0", "10", "parse_error", ""),
        ("STAGNATION", "3", "0", "", "A"),
    ]
    assert all(run.answered for run in harness.unity.runs)
    assert json.loads((harness.folder / "debug/task_4002/failure.json").read_text())["last_action"] == "A"


def test_a_failed_judge_is_mended_offline(harness, monkeypatch):
    harness.model.script = lambda request: (
        "Hmm." if request.model == "umpire" else harness.walk_then_answer(request)
    )
    assert "proctor cityarena rescore" in harness.run("--task-id", 8001, *JUDGE)
    columns = ("evaluation_score", "evaluation_metric", "last_error_type", "validation_model")
    assert harness.rows(*columns) == [("0.0000", "", "validation_error", "umpire")]
    assert "Still unjudged: 1" in harness.command("cityarena", "rescore", harness.folder, code=1)

    harness.model.script = lambda request: "is_correct: True"
    monkeypatch.setenv("LLM_API_BASE", harness.model.url)
    harness.command(
        "cityarena",
        "rescore",
        harness.folder,
        "--validation-model",
        "better",
        "--validation-provider",
        "vllm",
    )
    assert harness.rows(*columns) == [("1.0000", "fuzzy_match", "", "better")]
    assert len(harness.unity.runs) == 1


def test_the_environment_and_the_checkout_stand_in_for_flags(harness, monkeypatch):
    checkout = harness.root / "checkout"
    (checkout / "benchmark").mkdir(parents=True)
    (harness.root / "tasks").rename(checkout / "benchmark" / "tasks")
    settings = checkout / "unity" / "ProjectSettings"
    settings.mkdir(parents=True)
    (settings / "ProjectVersion.txt").write_text("m_EditorVersion: 6000.5.0f1\n")
    monkeypatch.chdir(checkout / "unity")
    variables = {
        "LLM_MODEL": "seer",
        "LLM_PROVIDER": "openai_compatible",
        "LLM_API_BASE": harness.model.url,
        "LLM_MAX_TOKENS": "77",
        "LLM_EXTRA_HEADERS": '{"X-Lab": "four"}',
        "OPENAI_API_KEY": KEY,
        "UNITY_URL": harness.unity.url,
        "TASK_TYPES": "localization",
        "OUTPUT_ROOT": "runs",
        "EXPERIMENT_ID": "a b/c",
    }
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    harness.command(
        "cityarena", "--port", 0, "--manage-unity", "--runner-log-file", "logs/all.log", "record=false"
    )

    [folder] = (checkout / "runs").iterdir()
    assert datetime.strptime(folder.name, "a_b_c_%Y%m%d_%H%M%S_%f")
    assert json.loads((folder / "run_metadata.json").read_text())["unity_version"] == "6000.5.0f1"
    assert "Task 1001 finished" in (folder / "logs" / "all.log").read_text()
    for request in harness.model.requests:
        assert (request.body["max_tokens"], request.headers["x-lab"], len(request.pictures)) == (
            77,
            "four",
            1,
        )
        assert KEY not in str(request.headers)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "No task is selected"),
        (("--task-id", "4003-5001"), "no task 4004"),
        (("--task-id", "40o1"), "not a task's id"),
        (("--task-type", "Countng"), "Did you mean 'counting'"),
        (("--all",), "--validation-model"),
        (("--task-id", 4001, "--provider", "opnai"), "Did you mean 'openai'"),
        (("--task-id", 4001, "--model", ""), "MODEL_NAME"),
        (("--task-id", 4001, "--max-tokens", "many"), "max_tokens"),
        (("--task-id", 4001, "--run-id", ".."), "names no folder"),
        (("--task-id", 4001, "--tasks", "nowhere"), "does not exist"),
        (("--task-id", 4001, "protocol.rules=corrected"), "pass for official"),
        (("--task-id", 4001, "--no-such-flag"), "unrecognized arguments"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(harness, arguments, message):
    assert message in harness.run(*arguments, code=2)
    assert not (harness.root / "outputs").exists()


def test_a_taken_port_fails_the_run(harness):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        output = harness.run("--task-id", 4001, "--port", holder.getsockname()[1], code=1)
    assert "Address already in use" in output
    assert (harness.metadata()["status"], harness.unity.posts) == ("failed", [])


@pytest.mark.parametrize(
    ("agent", "judge", "flags", "keys"),
    [
        ("claude", "oai", {}, ("anthropic", "openai")),
        ("claude", "oai", {"api_key": "flag"}, ("flag", "openai")),
        ("google", "gemini", {"api_key": "flag"}, ("flag", "flag")),
        ("gemini", "azure", {}, ("", "llm")),
        ("vllm", "azure", {}, ("llm", "")),
        ("vllm", "vllm", {"api_key": "flag", "api_base": "http://elsewhere.invalid"}, ("flag", "llm")),
        ("vllm", "vllm", {"api_base": "http://elsewhere.invalid"}, ("", "llm")),
    ],
)
def test_a_key_is_meant_for_its_own_provider_alone(harness, monkeypatch, agent, judge, flags, keys):
    for owner in ("openai", "anthropic", "llm"):
        monkeypatch.setenv(f"{owner.upper()}_API_KEY", owner)
    monkeypatch.setenv("LLM_API_BASE", harness.model.url)
    models = {"model": "m", "provider": agent, "validation_model": "j", "validation_provider": judge}
    options = read_options({**models, **flags, "all": True})
    assert (agent_of(options).credentials.api_key, judge_of(options).credentials.api_key) == keys
    assert (judge_of(options).settings["base_url"] is None) == (keys[1] != "llm")


def test_rescoring_sends_each_key_to_its_own_server(harness, monkeypatch):
    harness.run("--task-id", 8001, *JUDGE)
    rescore = ("cityarena", "rescore", harness.folder, "--all")
    monkeypatch.setenv("LLM_API_BASE", harness.model.url)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    at_azure = (*rescore, "--validation-model", "umpire", "--validation-provider", "azure")
    assert "AZURE_OPENAI_ENDPOINT" in harness.command(*at_azure, code=2)
    with ScriptedServer(harness.model.script) as azure:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", azure.origin)
        harness.command(*at_azure)
        lone = JudgeOptions(validation_model="umpire", validation_provider="azure")
        assert judge_of(lone).settings["base_url"] is None
    assert [request.headers["api-key"] for request in azure.requests] == [KEY]
    assert KEY not in str(harness.model.requests)


def test_a_studys_own_judge_is_lent_a_key_only_where_the_environment_sends_it(harness, monkeypatch):
    for name, text in {"OPENAI_API_KEY": "openai", "LLM_API_KEY": "llm", "LLM_API_BASE": "here:1"}.items():
        monkeypatch.setenv(name, text)
    for kind, settings, key in (
        ("openai", {}, "openai"),
        ("openai", {"base_url": "there:1"}, ""),
        ("openai-compatible", {"base_url": "here:1"}, "llm"),
        ("openai-compatible", {"base_url": "there:1"}, ""),
        ("openai-compatible", {"base_url": "here:1", "api_key_env": "PROCTOR_KEY"}, ""),
    ):
        assert credentials_for({"kind": kind, "model": "j", **settings}).api_key == key
