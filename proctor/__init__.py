"""Matched, blind, recorded trials for vision-language-action policies.

The names in `__all__` are the public Python. Each command calls one of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor import _moved
from proctor.core.errors import ProctorError

if TYPE_CHECKING:
    from proctor.api.amending import amend
    from proctor.api.auditing import audit_dataset
    from proctor.api.cityarena.running import rescore_cityarena, run_cityarena
    from proctor.api.cityarena.town import play_town, write_town_tasks
    from proctor.api.collecting import collect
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
    from proctor.api.exporting import export
    from proctor.api.importing import import_results
    from proctor.api.labelling import label
    from proctor.api.planning import plan
    from proctor.api.reporting import report
    from proctor.api.ros import ros_node
    from proctor.api.running import run
    from proctor.api.splat_prepare import prepare_splat
    from proctor.api.splat_render import render_splat
    from proctor.api.status import status
    from proctor.api.training import train

__all__ = [
    "ProctorError",
    "amend",
    "audit_dataset",
    "collect",
    "demo",
    "doctor",
    "export",
    "export_hdf5",
    "import_hdf5",
    "import_results",
    "label",
    "merge_datasets",
    "plan",
    "play_town",
    "prepare_splat",
    "relabel_dataset",
    "render_splat",
    "report",
    "rescore_cityarena",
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
_MODULES = {
    "amend": "amending",
    "audit_dataset": "auditing",
    "collect": "collecting",
    "demo": "demo",
    "doctor": "doctor",
    "export": "exporting",
    "export_hdf5": "dataset_tools",
    "import_hdf5": "dataset_tools",
    "import_results": "importing",
    "label": "labelling",
    "merge_datasets": "dataset_tools",
    "plan": "planning",
    "play_town": "cityarena.town",
    "prepare_splat": "splat_prepare",
    "relabel_dataset": "dataset_tools",
    "render_splat": "splat_render",
    "report": "reporting",
    "rescore_cityarena": "cityarena.running",
    "ros_node": "ros",
    "run": "running",
    "run_cityarena": "cityarena.running",
    "status": "status",
    "train": "training",
    "trim_dataset": "dataset_tools",
    "verify_dataset": "dataset_tools",
    "write_town_tasks": "cityarena.town",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'proctor' has no attribute {name!r}")
    return getattr(import_module(f"proctor.api.{_MODULES[name]}"), name)
