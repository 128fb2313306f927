"""tests/outside/lab_plugins is known to Proctor only by its `proctor.configs` entry point."""

import csv

import pytest

from proctor.study.folder import Study


@pytest.mark.slow
def test_a_protocol_a_rig_and_a_policy_from_another_package_run_together_to_a_report(cli, tmp_path):
    cli("run", "study", "--policy", "swing", "protocol=pointing", "rig=flaky_twin", "record=false")
    cli("report", "study")

    voids = [
        attempt.void.reason for attempt in Study.open(tmp_path / "study").snapshot().attempts if attempt.void
    ]
    assert voids == ["The wrist camera froze."]
    report = tmp_path / "study" / "report"
    rows = csv.DictReader((report / "results.csv").read_text().splitlines())
    assert {row["trial"]: (row["policy"], row["success"]) for row in rows} == {
        "right": ("swing", "1"),
        "left": ("swing", "0"),
    }
    assert "Pointing" in (report / "index.html").read_text()
