"""A training run's folder, in LeRobot's layout."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.locks import sole_writer
from proctor.policies.training_record import RECORD, TrainingRecord, read_record

MODEL, OPTIMISER = "pretrained_model", "training_state"
_MARKER, _LOCK = ".proctor-training", ".lock"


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

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the run's lock, and clear any unfinished files from an interrupted run."""
        ours = (self.root / _MARKER).exists() or self.latest()
        if not ours and self.root.exists() and (self.root.is_file() or any(self.root.iterdir())):
            raise ProctorError(f"{self.root} was not made by `proctor train`. Choose another with --out.")
        durable.make_folder(self.root)
        with sole_writer(self.root / _LOCK, f"Another Proctor is training into {self.root}. Stop it first."):
            (self.root / _MARKER).touch()
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
            try:
                self._recover()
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

        Only the newest checkpoint keeps its optimiser state, which is most of its size.
        """
        for model in self.staged.glob(f"{MODEL}*"):
            (model / RECORD).write_text(record.model_dump_json(indent=2), encoding="utf-8")
        for path in (*self.staged.rglob("*"), self.staged):
            durable.sync(path)
        durable.move(self.staged, checkpoint)
        self._point_at(checkpoint)
        for earlier in self._checkpoints()[:-1]:
            shutil.rmtree(earlier / OPTIMISER, ignore_errors=True)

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

    def _checkpoints(self) -> list[Path]:
        numbered = (path for path in self.root.glob("checkpoints/*") if path.name.isdecimal())
        return sorted(numbered, key=lambda path: int(path.name))

    def _point_at(self, checkpoint: Path) -> None:
        link = self.scratch / "last"
        link.symlink_to(checkpoint.name)
        durable.move(link, checkpoint.parent / "last")

    def _recover(self) -> None:
        latest = self.latest()
        if latest:
            self._point_at(latest[0].parent)
        if self._metrics.exists():
            *whole, _ = self._metrics.read_text(encoding="utf-8").split("\n")
            kept = (line for line in whole if latest and json.loads(line)["update"] <= latest[1].update)
            durable.write_text(self._metrics, "".join(f"{line}\n" for line in kept))
