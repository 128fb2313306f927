"""Replacements for functions that LeRobot's training loop calls, since that loop has no callbacks."""

import math
import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lerobot.common import train_utils
from lerobot.common.trackio_utils import make_trackio_logger
from lerobot.distributed import is_main_process
from lerobot.optim import make_optimizer_and_scheduler
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.scripts import lerobot_train

from proctor.core.errors import ProctorError
from proctor.datasets.layout import STATE
from proctor.policies.lerobot.files import adapter_files, adapters_base, weight_files, weights_source
from proctor.policies.lerobot.loaded_weights import check_starting_weights
from proctor.policies.lerobot.normalisation import check_training_statistics
from proctor.training.messages import Forecast, TrainingEvent, TrainingJob
from proctor.training.run_folder import MODEL, RunFolder

_BYTES_PER_GB = 2**30
_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024

_UPDATES_TIMED = 10
_OTHER_UNITS_RATIO = 10
"""Degrees are 57 times radians. Two tasks on one arm differ by far less."""


class PeakMemory:
    """The highest memory use seen so far, on the GPU or else in this process."""

    def __init__(self, device: str) -> None:
        self._on_gpu = device.startswith("cuda")
        self.peak_gb = 0.0

    def note(self) -> None:
        """Call after each step, since LeRobot resets CUDA's own peak before the next."""
        if self._on_gpu:
            peak = torch.cuda.max_memory_reserved()
        else:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_PER_RSS_UNIT
        self.peak_gb = max(self.peak_gb, peak / _BYTES_PER_GB)


class _PausedError(Exception):
    """Raised to leave the training loop early, once a checkpoint is saved."""


class TrainerHooks:
    """Runs LeRobot's training loop with Proctor's checks, events and checkpoints.

    Each process has its own instance, and only the main process emits events or commits checkpoints.
    """

    def __init__(self, job: TrainingJob, config: Any, emit: Callable[[TrainingEvent], None]) -> None:
        self._job, self._config, self._emit = job, config, emit
        self._folder = RunFolder(job.root)
        self._steps_per_update = config.accelerator.gradient_accumulation.steps
        self._memory = PeakMemory(config.policy.device)
        self._times_s: list[float] = []
        self._pausing = False

    def train(self) -> None:
        replacements: dict[str, Any] = {
            "make_trackio_logger": lambda config: _Logger(self._log, make_trackio_logger(config)),
            "make_policy": self._make_policy,
            "make_pre_post_processors": self._make_processors,
            "make_optimizer_and_scheduler": self._make_optimiser,
            "should_save_checkpoint": self._after_step,
            "save_checkpoint": self._save,
            "update_last_checkpoint": lambda checkpoint: None,
            "inside_slurm": lambda: True,  # It then keeps its progress bar out of the log.
        }
        with patch.multiple(lerobot_train, **replacements), suppress(_PausedError):
            lerobot_train.train(self._config)
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    def _make_policy(self, cfg: Any, **settings: Any) -> Any:
        """Build the policy and check its weights.

        Some of LeRobot's models start from random weights if theirs cannot be loaded.
        """
        resumed = settings.get("pretrained_path")
        # The weights of a sharded run that resumes are loaded later, by torch, which is strict.
        if not (source := resumed or cfg.pretrained_path) or settings.get("defer_weight_load"):
            return make_policy(cfg, **settings)
        folder = weights_source(str(source), cfg.pretrained_revision)
        base = adapters_base(folder) if cfg.use_peft else None
        files = [*adapter_files(folder), *weight_files(base)] if base else weight_files(folder)
        policy = make_policy(cfg, **settings)
        check_starting_weights(policy, files, () if resumed and not base else self._job.new_layers)
        return policy

    def _make_processors(self, **settings: Any) -> Any:
        if self._job.keep_normalisation:
            self._processors = _with_saved_statistics(settings)
        else:
            self._processors = make_pre_post_processors(**settings)
        check_training_statistics(*self._processors)
        return self._processors

    def _make_optimiser(self, config: Any, policy: Any) -> Any:
        if self._job.save_untrained and is_main_process():
            train_utils.save_pretrained_model(self._folder.staged / MODEL, config, policy, *self._processors)
            self._commit(train_utils.get_step_checkpoint_dir(self._job.root, config.steps, 0), 0)
        return make_optimizer_and_scheduler(config, policy)

    def _after_step(self, step: int, save_every: int, steps: int) -> bool:
        """Whether to save a checkpoint now.

        It never saves between two steps of one update, since a checkpoint holds no gradients.
        """
        self._memory.note()
        update, part = divmod(step, self._steps_per_update)
        if part:
            return False
        if is_main_process():
            self._emit(TrainingEvent(update=update, forecast=self._forecast(update)))
        self._pausing = step < steps and (update >= self._job.last_update or self._asked_to_stop())
        return self._pausing or bool(train_utils.should_save_checkpoint(step, save_every, steps))

    def _asked_to_stop(self) -> bool:
        """Whether any process has seen a request to stop.

        Each may first see it at a different update, so they vote.
        """
        asked = self._folder.stop_request.exists()
        if not torch.distributed.is_initialized():
            return asked
        votes = torch.tensor(int(asked), device=self._config.policy.device)
        torch.distributed.all_reduce(votes)
        return bool(votes)

    def _forecast(self, update: int) -> Forecast | None:
        """The speed and memory use, returned only once.

        The first update is not timed, since it starts the workers and tunes the kernels.
        """
        if len(self._times_s) > _UPDATES_TIMED:
            return None
        self._times_s.append(time.perf_counter())
        enough = len(self._times_s) > (1 if update == self._job.last_update else _UPDATES_TIMED)
        if not enough:
            return None
        s_per_update = statistics.mean(after - before for before, after in pairwise(self._times_s))
        return Forecast(
            peak_memory_gb=self._memory.peak_gb, device=self._config.policy.device, s_per_update=s_per_update
        )

    def _log(self, metrics: dict[str, Any], step: int) -> None:
        update = step // self._steps_per_update
        if not math.isfinite(metrics.get("loss", 0)):
            raise ProctorError(
                f"The loss was no longer a number by update {update:,}. "
                "Lower the learning rate, and train into a new folder."
            )
        numbers = {k: v for k, v in metrics.items() if isinstance(v, int | float) and math.isfinite(v)}
        self._emit(TrainingEvent(update=update, metrics=numbers))

    def _save(self, checkpoint_dir: Path, step: int, **state: Any) -> None:
        train_utils.save_checkpoint(self._folder.staged, step, **state)
        if is_main_process():
            self._commit(checkpoint_dir, step // self._steps_per_update)
        if self._pausing:
            raise _PausedError

    def _commit(self, checkpoint: Path, update: int) -> None:
        self._folder.commit(checkpoint, self._job.record.model_copy(update={"update": update}))


def _with_saved_statistics(settings: dict[str, Any]) -> Any:
    """The pretrained checkpoint's own processors, loaded as LeRobot loads those of a run that it resumes."""
    if not settings.get("pretrained_path"):
        raise ProctorError("LeRobot builds this policy's normalisation anew from the data. Add adapt=true.")
    of_data = settings.pop("dataset_stats").get(STATE, {})
    settings["preprocessor_overrides"]["normalizer_processor"].pop("stats")
    settings["postprocessor_overrides"]["unnormalizer_processor"].pop("stats")
    preprocessor, postprocessor = make_pre_post_processors(**settings)
    saved = {name: values for step in preprocessor.steps for name, values in step.state_dict().items()}
    if all(f"{STATE}.{name}" in saved and name in of_data for name in ("mean", "std")):
        theirs = math.hypot(*(float(saved[f"{STATE}.{name}"].float().norm()) for name in ("mean", "std")))
        ours = math.hypot(*(float(torch.as_tensor(of_data[name]).norm()) for name in ("mean", "std")))
        if max(ours, theirs) > _OTHER_UNITS_RATIO * min(ours, theirs):
            raise ProctorError(
                f"The joints' values are of size {ours:.3g} in the data, and were of size {theirs:.3g} when "
                "the checkpoint was trained, so their units differ. Use data in its units, or add adapt=true."
            )
    return preprocessor, postprocessor


class _Logger:
    """A replacement for LeRobot's Trackio logger.

    It also forwards everything to Trackio, if that is enabled.
    """

    def __init__(self, log: Callable[[dict[str, Any], int], None], trackio: Any) -> None:
        self._log, self._trackio = log, trackio

    def log_dict(self, metrics: dict[str, Any], step: int, mode: str = "train") -> None:
        self._log(metrics, step)
        if self._trackio:
            self._trackio.log_dict(metrics, step, mode=mode)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._trackio, name) if self._trackio else lambda *arguments, **keywords: None
