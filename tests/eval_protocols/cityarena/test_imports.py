"""Outcomes and answers that are imported into a planned study, and the paper's table that shows them."""

import pytest
import yaml

import proctor
from proctor.core.errors import ProctorError
from proctor.study.folder import Study
from tests.agents.scripted import ScriptedServer
from tests.eval_protocols.cityarena.samples import write_benchmark
from tests.scoring.undrawn import report_undrawn

pytestmark = pytest.mark.slow


def test_imported_outcomes_and_answers_fill_the_main_table(tmp_path):
    study, sheet, judge = tmp_path / "study", tmp_path / "sheet.csv", tmp_path / "judge.yaml"
    with ScriptedServer(lambda request: f"is_correct: {'the fox' in request.all_text}") as server:
        judge.write_text(yaml.safe_dump(server.settings("judge")))
        world = ["protocol=cityarena", "protocol.world=unity", f"protocol.tasks={write_benchmark(tmp_path)}"]
        proctor.plan(study, overrides=[*world, f"protocol.judge={judge}"])

        sheet.write_text("trial,status\n11,1\n21,0\n31,1\n71,1\n81,1\n51,1\n41,0\n")
        assert "For partial credit" in proctor.import_results(study, sheet, policy="human").describe()
        answers = {
            11: "x:1 y:2",
            21: "x:0 y:21",
            31: "x:0 y:20",
            71: "X=0 Y=0",
            81: "the fox",
            51: "x:0 y:11",
            41: 9,
        }
        sheet.write_text("trial,answer\n" + "".join(f"{trial},{text}\n" for trial, text in answers.items()))
        for added in (7, 0):
            assert proctor.import_results(study, sheet, policy="near").results == added
        assert len(server.requests) == 1

        sheet.write_text("trial,reply\n21,the café\n")
        with pytest.raises(ProctorError, match="line 2: This task is scored by where the agent stopped"):
            proctor.import_results(study, sheet, policy="far")
        sheet.write_text(
            "trial,reply\n11,x:2 y:2\n41,10\n81,a bank\n" + "".join(f"{n},x:9 y:0\n" for n in (31, 71, 51))
        )
        (silent := tmp_path / "silent.jsonl").write_text('{"trial": 21, "reply": ""}')
        assert proctor.import_results(study, sheet, silent, policy="far").results == 7

    folder = report_undrawn(study).index.parent
    assert (folder / "tables/main_table.csv").read_text().splitlines() == [
        "Agent,Loc.,Landmark (Lang.),Landmark (Img.),Map Nav.,VLN,Obj. Count,Rel. Reason.,Average",
        "near,100.0,100.0,0.0,100.0,0.0,80.0,100.0,68.6",
        "far,0.0,0.0,0.0,0.0,0.0,100.0,0.0,14.3",
        "human,100.0,0.0,100.0,100.0,100.0,0.0,100.0,71.4",
    ]
    latex = (folder / "tables/main_table.tex").read_text()
    assert r"\multicolumn{3}{c}{Environment Understanding} & \multicolumn{2}{c}{Path Reasoning}" in latex
    assert r"& 80.0 & \textbf{100.0} & \textbf{68.6} \\" in latex
    assert Study.open(study).manifest.format_version == 4
