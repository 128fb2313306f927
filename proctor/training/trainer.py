"""The trainer's process: `python -m proctor.training.trainer JOB`."""

import json
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from proctor.core.errors import ProctorError
from proctor.training.messages import TrainingEvent, TrainingJob
from proctor.training.run_folder import RunFolder


def parse_config(arguments: list[str]) -> Any:
    """Parse the arguments as `lerobot-train` would. Its parser and its validation both read `sys.argv`."""
    from lerobot.configs import parser
    from lerobot.scripts.lerobot_train import TrainPipelineConfig, register_third_party_plugins

    def validated(config: TrainPipelineConfig) -> Any:
        config.validate()
        return config

    register_third_party_plugins()
    with patch.object(sys, "argv", ["lerobot-train", *arguments]):
        try:
            return parser.wrap()(validated)()
        except SystemExit as refusal:
            raise ProctorError(f"Correct the settings under `lerobot`. {refusal.__context__}") from None


def _train(job: TrainingJob, emit: Callable[[TrainingEvent], None]) -> None:
    from proctor.training.hooks import TrainerHooks

    if job.resume_from:
        dataset, saved = job.config["dataset"]["root"], job.resume_from / "train_config.json"
        free = (f"--{key}={job.config[key]}" for key in ("num_workers", "save_freq"))
        config = parse_config([f"--config_path={saved}", "--resume=true", f"--dataset.root={dataset}", *free])
    else:
        path = RunFolder(job.root).scratch / f"lerobot-{os.getpid()}.json"
        path.write_text(json.dumps(job.config), encoding="utf-8")
        config = parse_config([f"--config_path={path}"])
    # Validating again would refuse a folder that exists, as this one does.
    config.output_dir, config.validate = job.root, lambda: None
    TrainerHooks(job, config, emit).train()


def _explained(error: Exception) -> str:
    if isinstance(error, ProctorError):
        return str(error)
    if type(error).__name__ == "OutOfMemoryError":
        return "The GPU ran out of memory. Lower device_batch_size, which leaves the updates as they are."
    return f"LeRobot could not train: {type(error).__name__}: {error}"


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    events = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def emit(event: TrainingEvent) -> None:
        print(event.model_dump_json(exclude_none=True), file=events, flush=True)

    try:
        _train(TrainingJob.model_validate_json(Path(sys.argv[1]).read_bytes()), emit)
    except Exception as error:
        emit(TrainingEvent(error=_explained(error)))
        raise


if __name__ == "__main__":
    _main()
