"""A tool's output folder, which is either complete or absent."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.locks import sole_writer
from proctor.core.utils.words import counted


@dataclass(frozen=True)
class Written:
    """What a dataset tool wrote."""

    path: Path
    episodes: int
    frames: int
    notes: tuple[str, ...]
    """What was changed, and what was left out."""

    def describe(self) -> str:
        totals = f"{counted(self.episodes, 'episode')} of {counted(self.frames, 'frame')}"
        return "\n".join([*self.notes, f"Wrote {totals} to {self.path}"])


@contextmanager
def new_folder(out: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yield a hidden draft folder, which becomes `out` once it is all on disk.

    If the process is killed, the next run clears the draft.
    """
    out = out.resolve()
    for source in inputs:
        if out.is_relative_to(source.resolve()):
            raise ProctorError(f"{out} is within {source}, and no tool changes its input. Write elsewhere.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ProctorError(f"{out} already exists. Choose a new or empty folder.")
    draft = out.with_name(f".{out.name}.unfinished")
    durable.make_folder(draft)
    with sole_writer(draft / "lock", f"Another Proctor is writing {out}. Wait for it, or write elsewhere."):
        try:
            shutil.rmtree(draft / "files", ignore_errors=True)
            (draft / "files").mkdir()
            yield draft / "files"
            for folder, _, files in (draft / "files").walk(top_down=False):
                for path in (*(folder / name for name in files), folder):
                    durable.sync(path)
            durable.move(draft / "files", out)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
