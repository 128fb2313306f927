"""A real vision-language model behind a real compatible server, through each protocol to its report."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import proctor
from proctor.study.trajectory import read_trajectory, trace_path
from tests.waiting import until

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
MAX_TOKENS = 8
# As it comes, it cuts each picture into as many as 17 of 512 pixels, and a CPU takes half a minute over them.
ONE_SMALL_TILE = {
    "preprocessor_config.json": {
        "do_image_splitting": False,
        "size": {"longest_edge": 256},
        "max_image_size": {"longest_edge": 256},
    },
    "processor_config.json": {"image_seq_len": 16},
}
STUDIES = {
    "campus_nav": "cases.count=1 cases.matched=0 limits.calls=2 "
    "refining.similarity_model=null refining.optimise_pose=false",
    "campus_qa": "questions=1 templates=[which_action,marker_bearing] optics.width=256 optics.height=192",
    "cityarena": "town.tasks_per_family=1 town.width=320 town.height=180 "
    "limits.steps=1 limits.unusable_replies=1",
}


@pytest.fixture(scope="module")
def smolvlm(tmp_path_factory):
    """Its policy file."""
    from huggingface_hub import snapshot_download

    home = tmp_path_factory.mktemp("smolvlm")
    (folder := home / "model").mkdir()
    for file in Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])).iterdir():
        if changes := ONE_SMALL_TILE.get(file.name):
            (folder / file.name).write_text(json.dumps(json.loads(file.read_text()) | changes))
        else:
            (folder / file.name).symlink_to(file)

    # Its weights are bfloat16, which a CPU with no instructions for that runs many times slower.
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--dtype", "float32"]
    command += ["--device", "cpu", "--host", "127.0.0.1", "--port", "0"]
    threads = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE"}
    log = home / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=threads, stdout=output, stderr=output) as server,
    ):

        def address():
            assert server.poll() is None, log.read_text()
            return re.search(r"running on (http://127\.0\.0\.1:\d+) ", log.read_text())

        try:
            settings = {"kind": "openai-compatible", "model": str(folder), "base_url": until(address)[1]}
            settings |= {"max_tokens": MAX_TOKENS, "temperature": 0, "history": 0, "timeout_s": 600}
            (home / "smolvlm.yaml").write_text(json.dumps(settings))
            yield str(home / "smolvlm.yaml")
        finally:
            server.kill()


def test_smolvlm_runs_each_protocol_through_to_the_report(smolvlm, tmp_path):
    """One test, so that however tests are shared among processes, one server is started."""
    for protocol, settings in STUDIES.items():
        study, asks_questions = tmp_path / protocol, protocol == "campus_qa"
        overrides = [f"protocol={protocol}", *(f"protocol.{setting}" for setting in settings.split())]
        status = proctor.run(study, [smolvlm], overrides, limit=3 if asks_questions else None)
        assert status.total.voids == 0

        index = proctor.report(study).index
        rows = list(csv.DictReader(index.with_name("results.csv").read_text().splitlines()))
        assert len(rows) == {"campus_nav": 1, "campus_qa": 3, "cityarena": 7}[protocol]
        assert protocol != "cityarena" or len({row["task"] for row in rows}) == 7
        for row in rows:
            steps = read_trajectory(trace_path(study, int(row["attempt"]))).steps
            replies = [step.reply for step in steps if step.reply]
            assert float(row["replies"]) == len(replies) > 0
            assert float(row["unparseable"]) == sum(bool(step.problem) for step in steps)
            assert all(reply.input_tokens > 50 and 0 < reply.output_tokens <= MAX_TOKENS for reply in replies)
        # It can name an option in so few tokens, but cannot finish an object of JSON.
        assert asks_questions or sum(float(row["unparseable"]) for row in rows) > 0
        assert "unparseable" in index.read_text().lower()
