"""The names that are promised to stay, and those that an earlier release taught."""

import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pkgutil import resolve_name

import pytest
from typer.testing import CliRunner

import proctor
from proctor import _moved, sdk
from proctor.cli import app

SDK = """
Agents ArmPolicy ArmRules BaseArmProtocol Chunk Controls Decision EpisodeContext EvalProtocol Exchange
FaultError Frame Hardware HasWeights Item Job Joints Judge LiveRig LiveSettings Model NavObservation
Observation Operator OutageError Outcome Picture Placement Plan PolicyEntry PolicyFaultError ProctorError
Prompt PromptConfig Recording Reply ReportSpec Rig RigSpec Runner Scene StudyConfig SuccessDetector
SuccessWhen Table TimeLimits TokenEstimate Traits Transcript Trial Turn Verdict Void admit_agent
basic_report_spec open_twin parse voided without_a_rig
AgentObservation AgentTask EpisodeAgent
"""

# From the released manual's prose, and the types that its functions take and return.
RELEASED = """
api.cityarena.running:CityRun api.collecting:Collected api.doctor.findings:Checkup
api.doctor.findings:Finding api.estimates:Estimate api.exporting:Export api.planning:PlanSummary
api.policy_specs:PolicyRequest api.splat_prepare:PreparedSplat api.splat_render:SplatPicture
api.status:Status api.status:Tally api.training:Trained core.arm:ArmPolicy core.chat:Model
core.errors:FaultError core.errors:PolicyFaultError datasets.episode_writer:EpisodeWriter
datasets.recorder:Recorder datasets.tools.findings:Finding datasets.tools.output:Written
datasets.tools.verify:Verification eval_protocols.arm_protocol:ArmProtocol
eval_protocols.arm_runner:ArmRunner eval_protocols.cityarena.rescoring:Rescored
eval_protocols.config:StudyConfig eval_protocols.engine:Progress eval_protocols.operator:Controls
eval_protocols.operator:Judge eval_protocols.operator:Operator eval_protocols.protocol:EvalProtocol
eval_protocols.spa_bench.audit.verdict:Audit eval_protocols.travelling:Log policies.candidate:HasWeights
robot.devices:Hardware robot.live:LiveRig scoring.importing.summary:ImportSummary
scoring.report.writer:Headline scoring.report.writer:Report study.records:Recording study.records:Trial
study.records:Verdict study.records:Void study.spend:Spend
"""


def test_the_sdks_names_are_pinned():
    assert sorted(sdk.__all__) == sorted(SDK.split())
    assert all(getattr(sdk, name) for name in sdk.__all__)


def test_proctor_is_light_and_the_sdk_needs_no_extra():
    code = "import sys, proctor; print(*sys.modules); import proctor.sdk; print(*sys.modules)"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    at_first, with_the_sdk = (set(line.split()) for line in lines)
    assert not at_first & {"numpy", "pydantic", "importlib.metadata"}
    assert not with_the_sdk & {"torch", "lerobot", "ray", "numba", "pydantic_ai", "cv2", "mujoco"}


def test_dir_lists_every_public_name_and_each_resolves():
    assert set(dir(proctor)) == {*proctor.__all__, "__version__", "sdk"}
    assert all(getattr(proctor, name) for name in dir(proctor))


def test_the_version():
    assert proctor.__version__ == version("proctor")
    assert CliRunner().invoke(app, ["--version"]).output == f"proctor {proctor.__version__}\n"


@pytest.mark.parametrize("old", _moved._MOVED)
def test_an_old_path_serves_the_present_objects(old):
    module = import_module(f"proctor.{old}")
    for home, names in _moved._MOVED[old].items():
        for name in names.split():
            present = getattr(import_module(f"proctor.{home}"), name.rpartition("=")[2])
            assert getattr(module, name.partition("=")[0]) is present
    assert not hasattr(module, "never_taught")


@pytest.mark.parametrize("name", RELEASED.split())
def test_a_released_name_imports(name):
    assert isinstance(resolve_name(f"proctor.{name}"), type)
