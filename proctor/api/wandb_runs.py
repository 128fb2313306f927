"""Logging to Weights & Biases, which happens only when a project is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require


@contextmanager
def wandb_run(project: str, folder: Path, **settings: Any) -> Iterator[Any]:
    """`project` is `[ENTITY/]PROJECT`. Wandb keeps its own files in `folder`, and gets no console or code."""
    require("wandb", "wandb")
    import wandb

    entity, _, name = project.rpartition("/")
    quiet = wandb.Settings(console="off", save_code=False, disable_git=True, quiet=True)
    try:
        run = wandb.init(entity=entity or None, project=name, dir=folder, settings=quiet, **settings)
    except wandb.errors.Error as error:
        raise ProctorError(
            f"wandb did not start: {error}\nCheck the project's name and run `wandb login`, "
            "or set WANDB_MODE=offline to upload later."
        ) from error
    with run:
        yield run
