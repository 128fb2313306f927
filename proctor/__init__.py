"""Matched, blind, recorded trials for vision-language-action policies.

The names in `__all__` are the public Python. Each command calls one of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from proctor.core.errors import ProctorError

if TYPE_CHECKING:
    from proctor.api.amending import amend
    from proctor.api.demo import demo
    from proctor.api.doctor import doctor
    from proctor.api.importing import import_results
    from proctor.api.planning import plan
    from proctor.api.reporting import report
    from proctor.api.ros import ros_node
    from proctor.api.running import run
    from proctor.api.status import status

__all__ = [
    "ProctorError",
    "amend",
    "demo",
    "doctor",
    "import_results",
    "plan",
    "report",
    "ros_node",
    "run",
    "status",
]

# Imported on first use, so that `proctor --help` loads neither MuJoCo nor matplotlib.
_MODULES = {
    "amend": "amending",
    "demo": "demo",
    "doctor": "doctor",
    "import_results": "importing",
    "plan": "planning",
    "report": "reporting",
    "ros_node": "ros",
    "run": "running",
    "status": "status",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'proctor' has no attribute {name!r}")
    return getattr(import_module(f"proctor.api.{_MODULES[name]}"), name)
