"""The launch files, against the real command line. ROS 2's `launch` has no wheel, so it is stubbed."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import proctor
from proctor.cli import app
from proctor.engine.overrides import resolve

FOLDER = Path(__file__).parents[3] / "launch"


@pytest.fixture
def launched(monkeypatch):
    """The calls that a launch file's processes make to the public Python, with their launch options."""
    actions = SimpleNamespace(
        DeclareLaunchArgument=lambda name, default_value, description: {name: default_value},
        ExecuteProcess=SimpleNamespace,
        OpaqueFunction=lambda function: function,
        Shutdown=object,
    )
    monkeypatch.setitem(sys.modules, "launch", SimpleNamespace(LaunchDescription=list))
    monkeypatch.setitem(sys.modules, "launch.actions", actions)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def call(process):
        def note(*arguments, **options):
            process.arguments, process.options = arguments, options
            raise SystemExit

        for function in ("ros_node", "run"):
            monkeypatch.setattr(proctor, function, note)
        result = CliRunner().invoke(app, process.cmd[process.cmd.index("proctor") + 1 :])
        assert result.exit_code == 0, result.output
        return process

    def launch(name, **given):
        *declared, start = runpy.run_path(str(FOLDER / f"{name}.launch.py"))["generate_launch_description"]()
        defaults = {name: value for argument in declared for name, value in argument.items()}
        assert set(given) <= set(defaults)
        return [call(process) for process in start(SimpleNamespace(launch_configurations=defaults | given))]

    return launch


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.launch.py")), ids=lambda file: file.name)
def test_every_node_gets_the_config_the_overrides_and_time_to_park(launched, file):
    given = {"config": "my lab.yaml", "overrides": "seed=1 'rig.arm.id=\"a b\"'"}
    for process in launched(file.name.split(".")[0], **given):
        assert process.options["config"] == Path("my lab.yaml")
        assert resolve(["rig=ros2", *process.arguments[1]]).rig.settings["arm"]["id"] == "a b"
        assert float(process.sigterm_timeout) + float(process.sigkill_timeout) >= 60


def test_trials_start_the_arm_the_rig_s_cameras_and_a_session_that_shows_its_address(launched):
    arm, *cameras, session = launched("trials", study="s", policies="a=a.yaml b.yaml")

    assert arm.arguments[0] == "arm"
    assert [c.options["name"] for c in cameras] == list(resolve(["rig=ros2"]).rig.settings["spec"]["cameras"])
    assert session.arguments == (Path("s"), ["a=a.yaml", "b.yaml"], ["rig=ros2"])
    assert session.output == "screen"


def test_teleoperation_has_the_leader_drive(launched):
    arm, leader = launched("teleoperation", cameras="none")
    assert (arm.arguments[0], leader.arguments[0], leader.options["teleoperate"]) == ("arm", "leader", True)


def test_a_study_on_the_twin_is_marked_simulated(launched):
    twin, session = launched("twin", study="s", trial="t")

    assert (twin.arguments[0], twin.options["trial"]) == ("twin", "t")
    assert resolve(session.arguments[2]).rig.settings["spec"]["simulated"]
