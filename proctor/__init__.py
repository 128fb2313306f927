"""Matched, blind, recorded trials for vision-language-action policies.

The names in `__all__` are the public Python: a function for each command, and the types that they take and
return. `proctor.sdk` has what a policy, a model, a rig or a protocol needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor import _moved
from proctor.core.errors import FaultError, PolicyError, ProctorError

if TYPE_CHECKING:
    from proctor.agents.estimates import Estimate
    from proctor.api.amending import amend
    from proctor.api.auditing import audit_dataset
    from proctor.api.cityarena.running import CityRun, rescore_cityarena, run_cityarena
    from proctor.api.cityarena.town import play_town, write_town_tasks
    from proctor.api.collecting import Collected, collect
    from proctor.api.comparing import compare
    from proctor.api.dataset_importing import import_rosbags
    from proctor.api.dataset_tools import (
        export_hdf5,
        import_hdf5,
        merge_datasets,
        relabel_dataset,
        trim_dataset,
        verify_dataset,
    )
    from proctor.api.demo import demo
    from proctor.api.doctor import doctor
    from proctor.api.exporting import Export, export
    from proctor.api.importing import import_results
    from proctor.api.labelling import label
    from proctor.api.loading import StudyResults, load_study
    from proctor.api.planning import PlanSummary, plan
    from proctor.api.registering import register
    from proctor.api.repairing import repair
    from proctor.api.reporting import report
    from proctor.api.reviewing import review
    from proctor.api.ros import ros_node
    from proctor.api.running import run
    from proctor.api.splat_prepare import PreparedSplat, prepare_splat
    from proctor.api.splat_render import SplatPicture, render_splat
    from proctor.api.status import Status, Tally, status
    from proctor.api.training import Trained, train
    from proctor.arm.operator import Operator
    from proctor.core.progress import Progress
    from proctor.datasets.tools.output import Written
    from proctor.datasets.tools.verify import Verification
    from proctor.diagnostics.findings import Checkup, Finding
    from proctor.engine.overrides import Overrides
    from proctor.engine.policy_specs import Policies, PolicySpec
    from proctor.engine.protocol import Judge
    from proctor.eval_protocols.cityarena.rescoring import Rescored
    from proctor.eval_protocols.spa_bench.audit import Audit
    from proctor.scoring.importing import ImportSummary
    from proctor.scoring.report import Headline, Report
    from proctor.study.spend import Spend
    from proctor.study.trajectory import AgentTrajectory

    __version__: str

__all__ = [
    "AgentTrajectory",
    "Audit",
    "Checkup",
    "CityRun",
    "Collected",
    "Estimate",
    "Export",
    "FaultError",
    "Finding",
    "Headline",
    "ImportSummary",
    "Judge",
    "Operator",
    "Overrides",
    "PlanSummary",
    "Policies",
    "PolicyError",
    "PolicySpec",
    "PreparedSplat",
    "ProctorError",
    "Progress",
    "Report",
    "Rescored",
    "Spend",
    "SplatPicture",
    "Status",
    "StudyResults",
    "Tally",
    "Trained",
    "Verification",
    "Written",
    "amend",
    "audit_dataset",
    "collect",
    "compare",
    "demo",
    "doctor",
    "export",
    "export_hdf5",
    "import_hdf5",
    "import_results",
    "import_rosbags",
    "label",
    "load_study",
    "merge_datasets",
    "plan",
    "play_town",
    "prepare_splat",
    "register",
    "relabel_dataset",
    "render_splat",
    "repair",
    "report",
    "rescore_cityarena",
    "review",
    "ros_node",
    "run",
    "run_cityarena",
    "status",
    "train",
    "trim_dataset",
    "verify_dataset",
    "write_town_tasks",
]

_moved.install()

# Imported on first use, so that `proctor --help` loads neither MuJoCo nor matplotlib.
_NAMES_BY_MODULE = {
    "agents.estimates": "Estimate",
    "api.amending": "amend",
    "api.auditing": "audit_dataset",
    "api.cityarena.running": "CityRun rescore_cityarena run_cityarena",
    "api.cityarena.town": "play_town write_town_tasks",
    "api.collecting": "Collected collect",
    "api.comparing": "compare",
    "api.dataset_importing": "import_rosbags",
    "api.dataset_tools": "export_hdf5 import_hdf5 merge_datasets relabel_dataset trim_dataset verify_dataset",
    "api.demo": "demo",
    "api.doctor": "doctor",
    "api.exporting": "Export export",
    "api.importing": "import_results",
    "api.labelling": "label",
    "api.loading": "StudyResults load_study",
    "api.planning": "PlanSummary plan",
    "api.registering": "register",
    "api.repairing": "repair",
    "api.reporting": "report",
    "api.reviewing": "review",
    "api.ros": "ros_node",
    "api.running": "run",
    "api.splat_prepare": "PreparedSplat prepare_splat",
    "api.splat_render": "SplatPicture render_splat",
    "api.status": "Status Tally status",
    "api.training": "Trained train",
    "arm.operator": "Operator",
    "core.progress": "Progress",
    "datasets.tools.output": "Written",
    "datasets.tools.verify": "Verification",
    "diagnostics.findings": "Checkup Finding",
    "engine.overrides": "Overrides",
    "engine.policy_specs": "Policies PolicySpec",
    "engine.protocol": "Judge",
    "eval_protocols.cityarena.rescoring": "Rescored",
    "eval_protocols.spa_bench.audit": "Audit",
    "scoring.importing": "ImportSummary",
    "scoring.report": "Headline Report",
    "study.spend": "Spend",
    "study.trajectory": "AgentTrajectory",
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}


def __dir__() -> list[str]:
    return [*__all__, "__version__", "sdk"]


# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("proctor")
        if name == "sdk":
            return import_module("proctor.sdk")
        if name not in _MODULES:
            raise AttributeError(f"module 'proctor' has no attribute {name!r}")
        return getattr(import_module(f"proctor.{_MODULES[name]}"), name)
