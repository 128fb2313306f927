"""One episode's joints, from a study's own dataset or from the file that an import made."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import PositiveFloat

from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen
from proctor.datasets.layout import ACTION, FORMAT_VERSION, STATE
from proctor.datasets.tools.metadata import Feature

_ABOUT = b"proctor"


class JointLogInfo(Frozen, extra="ignore"):
    """The fields of a dataset's `info.json` that a joint log needs."""

    format_version: Annotated[int, up_to(FORMAT_VERSION, "An imported joint log")] = FORMAT_VERSION
    fps: PositiveFloat
    features: Mapping[str, Feature]


@dataclass(frozen=True)
class JointLog:
    """The measured and commanded joint positions of one episode."""

    names: tuple[str, ...]
    fps: float
    measured: NDArray[np.float32]
    """Frames x joints. A dataset without a state has no joints."""
    sent: NDArray[np.float32] | None
    """None if the actions are not targets for the same joints."""

    @classmethod
    def of(cls, rows: pa.Table, about: JointLogInfo) -> Self:
        names = {key: feature.labels for key, feature in about.features.items() if key in rows.column_names}
        if STATE not in names:
            return cls((), about.fps, np.empty((len(rows), 0), np.float32), None)
        sent = _matrix(rows, ACTION) if names.get(ACTION) == names[STATE] else None
        return cls(tuple(names[STATE]), about.fps, _matrix(rows, STATE), sent)

    @classmethod
    def read(cls, path: Path, about: JointLogInfo | None = None) -> Self:
        """Read a Parquet file. `about` can be left out for a file made by `write`, which holds its own."""
        with pq.ParquetFile(path.absolute()) as file:
            about = about or JointLogInfo.model_validate_json((file.metadata.metadata or {}).get(_ABOUT, b""))
            return cls.of(file.read([STATE, ACTION], use_threads=False), about)

    def write(self, path: Path) -> None:
        columns = {
            key: pa.FixedSizeListArray.from_arrays(matrix.ravel(), len(self.names))
            for key, matrix in ((STATE, self.measured), (ACTION, self.sent))
            if matrix is not None and self.names
        }
        feature = Feature(dtype="float32", shape=(len(self.names),), names=list(self.names))
        about = JointLogInfo(fps=self.fps, features=dict.fromkeys(columns, feature))
        pq.write_table(pa.table(columns, metadata={_ABOUT: about.model_dump_json()}), path.absolute())


def _matrix(rows: pa.Table, key: str) -> NDArray[np.float32]:
    # Not `to_numpy`, which imports pandas and would hold up the first rollout on a page.
    return np.array(rows[key].to_pylist(), np.float32).reshape(len(rows), -1)
