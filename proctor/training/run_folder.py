"""A training run's folder, in LeRobot's layout."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_json
from proctor.core.utils.locks import sole_writer
from proctor.core.utils.set_aside import repair_command, set_aside
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen, parse
from proctor.policies.training_record import RECORD, TrainingRecord, read_record

MODEL, OPTIMISER = "pretrained_model", "training_state"
_MARKER, _LOCK = ".proctor-training", ".lock"
_CONTENTS = "proctor-files.json"


class _Contents(Frozen):
    """The files that a checkpoint was saved with."""

    format_version: Annotated[int, up_to(1, "A checkpoint's list of files")] = 1
    files: tuple[str, ...]


def _lacks_files(checkpoint: Path) -> bool:
    """Whether files that resuming needs are missing. A finished run needs no optimiser."""
    if (checkpoint / _CONTENTS).exists():
        names = parse(_Contents, read_json(checkpoint / _CONTENTS), str(checkpoint / _CONTENTS)).files
    else:  # Earlier releases kept no list.
        names = (f"{OPTIMISER}/training_step.json",)
    if (record := read_record(checkpoint / MODEL)) is None:
        return (checkpoint / _CONTENTS).exists()
    needed = (name for name in names if record.update < record.updates or not name.startswith(OPTIMISER))
    return not all((checkpoint / name).is_file() for name in needed)


@dataclass(frozen=True)
class RunFolder:
    """A training run's checkpoints, log and metrics on disk. A checkpoint is either complete or absent."""

    root: Path

    @property
    def log(self) -> Path:
        return self.root / "train.log"

    @property
    def data(self) -> Path:
        """Where the episodes to train on are put, if LeRobot cannot be given the dataset's own folder."""
        return self.root / "data"

    @property
    def scratch(self) -> Path:
        return self.root / ".scratch"

    @property
    def staged(self) -> Path:
        return self.scratch / "checkpoint"

    @property
    def stop_request(self) -> Path:
        return self.scratch / "stop"

    def exists(self) -> bool:
        return (self.root / _MARKER).exists() or self.latest() is not None

    @contextmanager
    def writing(self, tell: Callable[[str], None] = lambda notice: None) -> Iterator[None]:
        """Hold the run's lock, and clear any unfinished files from an interrupted run.

        A copy that lacks part of its newest checkpoint goes back to the one before, and `tell` hears of it.
        """
        with self._locked():
            if incomplete := self._incomplete():
                if len(incomplete) == len(self._checkpoints(trained=True)):
                    raise ProctorError(
                        f"{incomplete[0]} lacks some of its files, as when a run is copied while it saves, "
                        "and no earlier checkpoint can be resumed. Copy the run again, or train from its "
                        f"weights with --from and another --out. Or {repair_command(self.root)} sets "
                        "its checkpoints aside, so that it starts again."
                    )
                tell(self._set_aside(incomplete))
            self._recover()
            try:
                yield
            finally:
                self._drop_optimisers(but_last=1)

    def repair(self) -> list[str]:
        """Set aside the checkpoints that are newer than the last whole one. Returns what was done."""
        with self._locked():
            incomplete = self._incomplete()
            told = [self._set_aside(incomplete)] if incomplete else []
            self._recover()
        return told

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self.exists() and self.root.exists() and (self.root.is_file() or any(self.root.iterdir())):
            raise ProctorError(f"{self.root} was not made by `proctor train`. Choose another with --out.")
        durable.make_folder(self.root)
        with sole_writer(self.root / _LOCK, f"Another Proctor is training into {self.root}. Stop it first."):
            (self.root / _MARKER).touch()
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)

    def latest(self) -> tuple[Path, TrainingRecord] | None:
        """The folder that holds the newest weights, and their record."""
        saved = self._checkpoints()
        if not saved:
            return None
        if record := read_record(saved[-1] / MODEL):
            return saved[-1] / MODEL, record
        raise ProctorError(f"{saved[-1]} was not made by `proctor train`. Choose another folder with --out.")

    def commit(self, checkpoint: Path, record: TrainingRecord) -> None:
        """Move the staged checkpoint into place.

        The optimiser's state is most of its size, so only the newest checkpoint keeps that. While the run
        goes on, the one before does too, since a backup may be copying it.
        """
        for model in self.staged.glob(f"{MODEL}*"):
            (model / RECORD).write_text(record.model_dump_json(indent=2), encoding="utf-8")
        files = (path.relative_to(self.staged) for path in self.staged.rglob("*") if path.is_file())
        contents = _Contents(files=tuple(sorted(path.as_posix() for path in files)))
        (self.staged / _CONTENTS).write_text(contents.model_dump_json(indent=2), encoding="utf-8")
        for path in (*self.staged.rglob("*"), self.staged):
            durable.sync(path)
        durable.move(self.staged, checkpoint)
        self._point_at(checkpoint)
        self._drop_optimisers(but_last=2)

    def discard_untrained(self) -> None:
        """Remove the untrained checkpoint of an earlier start that saved nothing else.

        That start may have had different settings.
        """
        for untrained in (path for path in self._checkpoints() if int(path.name) == 0):
            (untrained.parent / "last").unlink(missing_ok=True)
            untrained.rename(self.scratch / "discarded")

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics) + "\n")

    @property
    def _metrics(self) -> Path:
        return self.root / "metrics.jsonl"

    def _checkpoints(self, *, trained: bool = False) -> list[Path]:
        numbered = (path for path in self.root.glob("checkpoints/*") if path.name.isdecimal())
        return sorted((p for p in numbered if int(p.name) or not trained), key=lambda path: int(path.name))

    def _drop_optimisers(self, *, but_last: int) -> None:
        for earlier in self._checkpoints()[:-but_last]:
            shutil.rmtree(earlier / OPTIMISER, ignore_errors=True)

    def _incomplete(self) -> list[Path]:
        """The checkpoints after the last one that training can go on from, newest first."""
        return list(takewhile(_lacks_files, reversed(self._checkpoints(trained=True))))

    def _set_aside(self, checkpoints: Sequence[Path]) -> str:
        moved = set_aside(self.root, checkpoints)
        return f"Mended {self.root}, which cannot resume from its newest checkpoint. {moved}"

    def _point_at(self, checkpoint: Path) -> None:
        link = self.scratch / "last"
        link.symlink_to(checkpoint.name)
        durable.move(link, checkpoint.parent / "last")

    def _recover(self) -> None:
        last = self.root / "checkpoints/last"
        if last.is_dir() and not last.is_symlink():  # Zip and `cp -L` copy what a link points to.
            last.rename(self.scratch / "copy-of-last")
        if latest := self.latest():
            self._point_at(latest[0].parent)
        else:
            last.unlink(missing_ok=True)
        if self._metrics.exists():
            *whole, _ = self._metrics.read_text(encoding="utf-8").split("\n")
            kept = (line for line in whole if latest and json.loads(line)["update"] <= latest[1].update)
            durable.write_text(self._metrics, "".join(f"{line}\n" for line in kept))
