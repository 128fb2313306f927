"""What the tests of `proctor cityarena` share: invented tasks, and a harness with a fake Unity and model."""

import csv
import json
import logging
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import proctor
from proctor.cli import main
from tests.agents.scripted import ScriptedServer
from tests.sim.city.unity_client import Unity

TASKS = {
    "localization": "task_id,initial_index,gt_grid_x,gt_grid_y,difficulty\n1001,11,4,0,Easy\n",
    "counting": "task_id,initial_index,range,object,gt,difficulty\n"
    + "".join(f"{4000 + n},{40 + n},this block,lamps,10,Medium\n" for n in (1, 2, 3)),
    "map_navigation": "task_id,initial_index,gt_x,gt_y,map_id,difficulty\n5001,51,100,110,5001,Hard\n",
    "relational_spatial_reasoning": "task_id,initial_index,landmark_name,relation,gt,difficulty\n"
    "8001,81,The clock,the shop to its left,Kettle & Co,Easy\n",
}
_VARIABLES = re.compile(
    r"(LLM|OPENAI|AZURE|ANTHROPIC|GOOGLE|GEMINI|UNITY|LOCATION|CITYARENA)_.*"
    r"|MODEL_NAME|PROVIDER|RUN_ID|OUTPUT_ROOT"
)


def says(action, answer=""):
    return json.dumps({"thought": "", "action": action, "memory": "I was here.", "answer": answer})


def official_scores(study):
    proctor.report(study)
    with (study / "report" / "summary.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["task"] == "all"]
    return {
        (row["policy"], row["metric"]): (int(row["n"]), round(float(row["value"]), 4))
        for row in rows
        if row["metric"] in ("official_score", "scored_success")
    }


class _PortForwarder(logging.Handler):
    """Tells Unity the port that the runner was given."""

    def __init__(self, unity):
        super().__init__()
        self.unity = unity

    def emit(self, record):
        if event := getattr(record, "event", None):
            self.unity.port = event["port"]


@dataclass
class DropInHarness:
    root: Path
    unity: Unity
    model: ScriptedServer
    capsys: object
    monkeypatch: object

    def arguments(self, *more, tasks="tasks"):
        return [
            *("cityarena", "run", "--model", "lab/seer", "--provider", "vLLM", "--pretrained", "seer-7b"),
            *("--api-base", self.model.url, "--tasks", tasks, "--port", 0, "--run-id", "first"),
            *("--manage-unity", "--unity-url", self.unity.url, "--unity-request-timeout", 60),
            *("--post-stop-delay", 0, "--restart-delay", 0, *more),
        ]

    def run(self, *more, code=0, tasks="tasks"):
        return self.command(*self.arguments(*more, tasks=tasks), code=code)

    def command(self, *arguments, code=0):
        """The real command, in this process."""
        self.monkeypatch.setattr(sys, "argv", ["proctor", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        output = "".join(self.capsys.readouterr())
        assert code is None or exit_.value.code == code, output
        return output

    def walk_then_answer(self, request):
        if request.model == "umpire":
            return "is_correct: True"
        return says("ANSWER", "9") if self.unity.runs[-1].pressed else says("W", "MEDIUM")

    @property
    def folder(self):
        return self.root / "outputs" / "first"

    @property
    def starts(self):
        return [run.start_index for run in self.unity.runs]

    def rows(self, *columns):
        with (self.folder / "results.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        return [tuple(row[column] for column in columns) for row in rows] if columns else rows

    def metadata(self):
        return json.loads((self.folder / "run_metadata.json").read_text())


JUDGE = ("--validation-model", "umpire", "--validation-provider", "ollama")


@pytest.fixture
def harness(tmp_path, capsys, monkeypatch):
    for name in filter(_VARIABLES.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "tasks").mkdir()
    for family, text in TASKS.items():
        (tmp_path / "tasks" / f"{family}.csv").write_text(text)
    with Unity() as unity, ScriptedServer(None) as model:
        harness, forwarder = DropInHarness(tmp_path, unity, model, capsys, monkeypatch), _PortForwarder(unity)
        model.script = harness.walk_then_answer
        logging.getLogger("proctor").addHandler(forwarder)
        try:
            yield harness
        finally:
            logging.getLogger("proctor").removeHandler(forwarder)
