"""The commands, as a new user types them."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

import proctor
from tests.cli.small import BRIEF
from tests.shipped import SHARED_DATA, needs_shared_data

pytestmark = pytest.mark.slow

HOUSEHOLD = Path(__file__).parents[2] / "docs" / "examples" / "household_objects.csv"


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def modules_loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_plan_prints_hours_and_power_and_the_same_seed_gives_the_same_plan(cli, tmp_path):
    output = cli("plan", "one", "--policy", "oracle", "--policy", "literal")
    cli("plan", "two")

    assert "900 trials" in output
    assert "robot hours" in output
    assert "can detect a difference of" in output
    assert len(rows(tmp_path / "one" / "plan.csv")) == 900
    assert (tmp_path / "one" / "plan.csv").read_bytes() == (tmp_path / "two" / "plan.csv").read_bytes()
    assert "seed: 0 -> 1" in cli("plan", "one", "seed=1", code=2)


def test_household_objects_go_from_a_list_to_a_report_on_a_real_rig(cli_in_process, tmp_path):
    objects = tmp_path / "objects.csv"
    objects.write_text(HOUSEHOLD.read_text())
    assert "rig=so101" in cli_in_process(
        "plan", "study", "protocol.inventory=objects.csv", "protocol.fraction=0.1", code=2
    )
    command = ["plan", "study", "rig=so101", "protocol.inventory=objects.csv", "protocol.fraction=0.1"]
    assert cli_in_process(*command).splitlines()[-1] == cli_in_process(*command).splitlines()[-1]
    objects.write_text("\n".join(HOUSEHOLD.read_text().splitlines()[:-1]))
    assert "is frozen" in cli_in_process(*command, code=2)
    objects.unlink()
    cli_in_process("plan", "study")

    plan = rows(tmp_path / "study" / "plan.csv")
    with (tmp_path / "scored.csv").open("w") as file:
        writer = csv.DictWriter(file, [*plan[0], "Status"])
        writer.writeheader()
        writer.writerows(
            row | {"Status": "Failure" if row["condition"] == "ood" else "Success"} for row in plan
        )
    cli_in_process("import", "study", "scored.csv", "--policy", "mine")
    cli_in_process("report", "study")
    summary = rows(tmp_path / "study" / "report" / "summary.csv")
    rates = {
        row["condition"]: float(row["value"])
        for row in summary
        if (row["task"], row["metric"]) == ("all", "success")
    }
    assert (rates["ood"], rates["direct"]) == (0, 1)


@needs_shared_data
def test_the_published_outcomes_import_once_and_report(cli_in_process, tmp_path):
    outcomes = SHARED_DATA / "spa-bench" / "reconstructed_outcomes.csv"
    assert "2,700 results" in cli_in_process("import", "study", outcomes)
    assert "Added nothing" in cli_in_process("import", "study", outcomes)
    assert "133/300" in cli_in_process("report", "study")
    assert "no plan to run" in cli_in_process("run", "study", "--policy", "oracle", code=2)


def test_an_amendment_reaches_the_report_and_users_text_stays_text(cli_in_process, tmp_path):
    cli_in_process("run", "study", "--policy", "still", "--policy", "swing", "--limit", 2, *BRIEF)
    assert "Unknown policy '[bold]x'" in cli_in_process(
        "amend", "study", "--withdraw-policy", "[bold]x", "--reason", "r", code=2
    )
    assert "Attempts left: 3." in cli_in_process(
        "amend", "study", "--withdraw-policy", "swing", "--reason", "<b>too wild"
    )
    cli_in_process("report", "study")
    assert "&lt;b&gt;too wild" in (tmp_path / "study" / "report" / "index.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["status", "nowhere"], "is not a study"),
        (["run", "study"], "no policy to run"),
        (["run", "seed=1"], "STUDY"),
        (["plan", "/dev/null/study", "protocol.fraction=0.01"], "Check the path"),
    ],
)
def test_a_mistake_is_one_message_and_exit_2(cli, tmp_path, arguments, message):
    assert message in cli(*arguments, code=2)
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    assert not modules_loaded_by("import proctor.cli") & {
        "numpy",
        "pydantic",
        "hydra",
        "matplotlib",
        "mujoco",
    }


def test_the_base_install_needs_no_torch_and_a_report_needs_no_protocol(tmp_path):
    study = str(tmp_path / "study")
    running = modules_loaded_by(f"import proctor; proctor.run({study!r}, ['oracle'], {BRIEF!r}, limit=1)")
    assert not running & {"torch", "lerobot", "statsmodels", "cv2"}
    reading = modules_loaded_by(f"import proctor; proctor.status({study!r}); proctor.report({study!r})")
    assert not reading & {"mujoco", "hydra", "proctor.eval_protocols"}


def test_lerobot_can_be_imported_after_the_twin_has_rendered(tmp_path):
    rendered = f"import proctor; proctor.run({str(tmp_path)!r}, ['still'], {BRIEF!r}, limit=1)"
    assert "triton" in modules_loaded_by(f"{rendered}; import torchvision")


def test_every_public_function_is_documented():
    assert all(getattr(proctor, name).__doc__ for name in proctor.__all__)
