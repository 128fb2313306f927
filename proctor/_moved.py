"""Import paths and names that an earlier release taught, and where each of them is now."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# For each old module, the present module of its names. `Old=New` is a name that changed too.
_MOVED: dict[str, dict[str, str]] = {
    "api.doctor": {},
    "api.doctor.findings": {"diagnostics.findings": "Checkup Finding"},
    "api.estimates": {"agents.estimates": "Estimate"},
    "api.policy_specs": {"engine.policy_specs": "PolicyRequest parse_policy"},
    "core.arm": {"core.arm": "Briefing=EpisodeContext"},
    "core.travel": {"core.navigation": "Place=Pose2D Sight=NavObservation World=NavEnv"},
    "datasets.tools.findings": {"datasets.tools.findings": "Finding=DatasetFinding"},
    "eval_protocols.agents": {
        "agents.admission": (
            "ORACLE RANDOM Agents AsksModels Demand=TokenEstimate admit_agent admit_judge "
            "brief_of=prompt_config_of connect judge_usage open_judge voided without_a_rig"
        ),
        "agents.prompts": "Brief=PromptConfig",
    },
    "eval_protocols.arm_protocol": {"arm.protocol": "ArmProtocol"},
    "eval_protocols.arm_runner": {"arm.runner": "ArmRunner"},
    "eval_protocols.arm_setup": {
        "arm.protocol": "admit_arm_policy choose_judge open_rig",
        "engine.config": "rig_spec",
    },
    "eval_protocols.config": {"engine.config": "NO_RIG Budget Component Runtime StudyConfig"},
    "eval_protocols.engine": {"core.progress": "Progress"},
    "eval_protocols.motion": {"arm.motion": "Tolerances"},
    "eval_protocols.operator": {"arm.operator": "Controls EarlyEnd Operator", "engine.protocol": "Judge"},
    "eval_protocols.pick_place": {},
    "eval_protocols.pick_place.protocol": {"eval_protocols.pick_place": "PickPlace"},
    "eval_protocols.protocol": {
        "engine.protocol": "EvalProtocol Job Outcome Plan Runner Traits open_protocol",
    },
    "eval_protocols.referee": {"arm.rollout": "Referee=SuccessDetector"},
    "eval_protocols.rollout": {"arm.rollout": "Pilot=ActionSource Rollout TimeLimits roll_out"},
    "eval_protocols.stations": {"arm.protocol": "ArmRules"},
    "eval_protocols.travelling": {
        "agents.loop": "Agent Decision Log=Transcript Rules=EpisodeRules travel=run_episode",
    },
    "policies.candidate": {"policies.handles": "HasWeights NeedsConfig WasTrained"},
}


def _serve_old_names(module: ModuleType) -> None:
    targets = {
        name.partition("=")[0]: f"proctor.{home}:{name.rpartition('=')[2]}"
        for home, names in _MOVED[module.__name__.removeprefix("proctor.")].items()
        for name in names.split()
    }

    def old_name(name: str) -> Any:
        if name not in targets:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return resolve_name(targets[name])

    vars(module)["__getattr__"] = old_name
    if any(f"proctor.{old}".startswith(f"{module.__name__}.") for old in _MOVED):
        vars(module)["__path__"] = []  # It was a package, so Python must be willing to look inside it.
    if module.__spec__ and not module.__spec__.origin:
        vars(module)["__all__"] = list(targets)


class _Loader(SourceFileLoader):
    """Loads a module that still exists, or makes an empty one, and adds the old names to it."""

    def exec_module(self, module: ModuleType) -> None:
        if self.path:
            super().exec_module(module)
        _serve_old_names(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("proctor.") or name.removeprefix("proctor.") not in _MOVED:
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(name, spec.origin or "")
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder)
