"""Checks that a checkpoint's processors have their statistics. Without them, LeRobot skips normalising."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.values import Frozen
from proctor.policies.lerobot.files import read_saved, tensor_names

_PROCESSORS = ("policy_preprocessor.json", "policy_postprocessor.json")
_STATISTICS = {
    "MEAN_STD": ("mean", "std"),
    "MIN_MAX": ("min", "max"),
    "QUANTILES": ("q01", "q99"),
    "QUANTILE10": ("q10", "q90"),
}
_GROOT_ACTIONS = "groot_action_unpack_unnormalize_v2"


class _NormalisedFeature(Frozen, extra="ignore"):
    type: str = ""


class _ProcessorStepConfig(Frozen, extra="ignore"):
    features: dict[str, _NormalisedFeature] | None = None
    norm_map: dict[str, str] | None = None
    normalize_observation_keys: tuple[str, ...] | None = None
    normalize_min_max: bool = False


class _ProcessorStep(Frozen, extra="ignore"):
    registry_name: str = ""
    config: _ProcessorStepConfig = _ProcessorStepConfig()
    state_file: str | None = None

    def needs(self, *, is_output: bool) -> Iterator[tuple[str, str]]:
        """The name of each statistic that it reads when the policy runs, with its feature's type."""
        config = self.config
        if self.registry_name == _GROOT_ACTIONS and config.normalize_min_max:
            yield from (("action.min", "ACTION"), ("action.max", "ACTION"))
        only = config.normalize_observation_keys
        for key, feature in (config.features or {}).items():
            if (feature.type == "ACTION") == is_output and (is_output or only is None or key in only):
                for statistic in _STATISTICS.get((config.norm_map or {}).get(feature.type, ""), ()):
                    yield f"{key}.{statistic}", feature.type


class _Processor(Frozen, extra="ignore"):
    steps: tuple[_ProcessorStep, ...]


def check_saved_statistics(folder: Path) -> list[str]:
    """Check the statistics from the files' headers, and return notes for the user."""
    unnormalised = set()
    for step, is_output in _saved_steps(folder):
        saved = tensor_names(folder / step.state_file) if step.state_file else []
        for name, kind in step.needs(is_output=is_output):
            if name in saved:
                continue
            others = [other for other in saved if other.endswith(name)]
            if kind == "VISUAL" and not others:
                # It was trained with this same processor, which then left those images alone too.
                unnormalised.add(name.rpartition(".")[0])
                continue
            raise ProctorError(_without(name, others, folder / (step.state_file or "")))
    if not unnormalised:
        return []
    return [f"it has no statistics for {', '.join(sorted(unnormalised))}, so those are not normalised."]


def check_loaded_statistics(folder: Path, preprocessor: Any, postprocessor: Any) -> None:
    """Refuses processors that do not hold the statistics of their files, or hold unusable ones."""
    from safetensors.torch import load_file

    for step, is_output in _saved_steps(folder):
        saved = load_file(path := folder / step.state_file) if step.state_file else {}
        states = [each.state_dict() for each in (postprocessor if is_output else preprocessor).steps]
        for name in sorted(saved.keys() & dict(step.needs(is_output=is_output))):
            values = saved[name].float().flatten()
            if not values.isfinite().all():
                raise ProctorError(
                    f"The statistic {name} in {path} is not finite: {values.tolist()}. "
                    "Save the processors again, with the statistics of the training dataset."
                )
            # Some models pad their statistics.
            loaded = (state[name].float().cpu().flatten()[: len(values)] for state in states if name in state)
            if not any(map(values.equal, loaded)):
                raise ProctorError(
                    f"LeRobot did not load the statistic {name} from {path}. "
                    "Save the processors again with this version of LeRobot."
                )


def check_training_statistics(preprocessor: Any, postprocessor: Any) -> None:
    """Refuses, before the first update, to train a checkpoint that could not then be run."""
    for processor in (preprocessor, postprocessor):
        for each in processor.steps:
            config = each.get_config()
            if "norm_map" not in config:
                continue
            held = each.state_dict()
            for name, kind in _ProcessorStep(config=config).needs(is_output=processor is postprocessor):
                if kind != "VISUAL" and name not in held:
                    raise ProctorError(
                        f"The dataset has no statistic {name}, which this model normalises with. "
                        "Compute its statistics again, or change lerobot.policy.normalization_mapping."
                    )


def _saved_steps(folder: Path) -> Iterator[tuple[_ProcessorStep, bool]]:
    for is_output, file in enumerate(_PROCESSORS):
        for step in read_saved(_Processor, folder / file).steps:
            yield step, bool(is_output)


def _without(name: str, others: Collection[str], path: Path) -> str:
    problem = f"{path} has no statistic {name}, so LeRobot would not normalise as it did in training."
    if others:
        return f"{problem} It has {', '.join(others)}. Rename those of this robot, leaving out the prefix."
    return f"{problem} A base model has none of its own: fine-tune it, or save its processors with some."
