"""`proctor.load_study`."""

from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from numpy.typing import NDArray

from proctor.api.status import Status, status
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.versions import refuse_newer
from proctor.datasets import traces
from proctor.scoring.analysis import Analysis
from proctor.scoring.policy_results import gather_policy_results, read_sources
from proctor.scoring.primary import planned_tests
from proctor.scoring.report.spreadsheets import ReportSheet, comparisons_sheet, results_sheet, summary_sheet
from proctor.study.folder import Study
from proctor.study.records import Recording
from proctor.study.trajectory import TRAJECTORY, AgentTrajectory, read_trajectory, trace_path

_TEXT = "policy other_policy trial task condition family failure_mode judge note comparison metric method"
_TYPES = {
    **dict.fromkeys(_TEXT.split(), "string"),
    **dict.fromkeys(("attempt", "repeat", "n", "pairs", "families"), "int64"),
    **dict.fromkeys(("episode_index", "k"), "Int64"),
    **dict.fromkeys(("success", "ignores_stopping"), "bool"),
}
"""Of the columns that every study has. Any other holds measurements."""


class StudyResults:
    """A study's results, videos and traces, for reading.

    Each call reads the study afresh and writes nothing. While the study is blind, only `status` answers.
    """

    def __init__(self, path: Path) -> None:
        self._study = Study.open(path.absolute())

    def __repr__(self) -> str:
        return f"StudyResults({str(self.path)!r})"

    @property
    def path(self) -> Path:
        return self._study.root

    def status(self) -> Status:
        return status(self.path)

    def results(self) -> pd.DataFrame:
        """The report's results.csv: a row for each scored attempt."""
        return _frame(results_sheet(self._analysis()))

    def summary(self) -> pd.DataFrame:
        """The report's summary.csv: each rate and mean, with its 95% interval."""
        return _frame(summary_sheet(self._analysis()))

    def comparisons(self) -> pd.DataFrame:
        """The report's comparisons.csv: each difference, with its interval and p-value."""
        analysis = self._analysis()
        return _frame(comparisons_sheet(analysis, planned_tests(analysis)))

    def video(self, attempt: int, camera: str | None = None) -> Path:
        """The MP4 file of one attempt. `camera` may be left out if there is only one."""
        files = self._recording(attempt).videos
        videos = {key.removeprefix("observation.images."): file for key, file in files.items()}
        if not videos:
            raise ProctorError(f"Attempt {attempt} has no video. Only an arm with record=true leaves one.")
        if camera is None and len(videos) > 1:
            raise ProctorError(f"Attempt {attempt} has several videos. Name a camera: {', '.join(videos)}.")
        if camera is not None and camera not in videos:
            raise unknown("camera", camera, videos)
        file = Path(videos[camera or next(iter(videos))])
        # A study may come from anyone, and must not point to other files.
        if file.is_absolute() or ".." in file.parts or not (self.path / file).is_file():
            raise ProctorError(f"The video {file} is not in {self.path}. Restore it from a copy.")
        return self.path / file

    def trace(self, attempt: int) -> dict[str, NDArray[Any]]:
        """Every array of one attempt's HDF5 trace, by its path there, such as `joints/measured`."""
        path, arrays = self._trace_path(attempt), {}

        def read(name: str, item: object) -> None:
            if isinstance(item, h5py.Dataset):
                arrays[name] = (item.asstr() if h5py.check_string_dtype(item.dtype) else item)[...]

        try:
            with h5py.File(path, "r") as file:
                refuse_newer(file.attrs["format_version"], traces.FORMAT_VERSION, path)
                file.visititems(read)
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise ProctorError(f"{path} is damaged: {error}. Restore it from a copy.") from None
        return arrays

    def trajectory(self, attempt: int) -> AgentTrajectory:
        """The steps of a navigation or question attempt, with each prompt and reply."""
        if TRAJECTORY not in self.trace(attempt):
            raise ProctorError(f"Attempt {attempt} has no prompts or replies. Use trace({attempt}).")
        return read_trajectory(self._trace_path(attempt))

    def _analysis(self) -> Analysis:
        sources = read_sources([self._study])
        return Analysis(sources, gather_policy_results(sources))

    def _recording(self, attempt: int) -> Recording:
        # It refuses a blind study. Even a trace would tell, by the length of its chunks.
        [source] = read_sources([self._study])
        found = next((each for each in source.snapshot.attempts if each.id == attempt), None)
        if found is None:
            raise ProctorError(f"{self.path} has no attempt {attempt!r}. Take one from results().attempt.")
        if found.recording is None:
            raise ProctorError(f"Attempt {attempt} recorded nothing.")
        return found.recording

    def _trace_path(self, attempt: int) -> Path:
        self._recording(attempt)
        if not (path := trace_path(self.path, int(attempt))).is_file():
            raise ProctorError(f"Attempt {attempt} has no trace: there is no {path}.")
        return path


def load_study(study: str | Path) -> StudyResults:
    """Open a study to read its results, videos and traces. It runs none of the study's code."""
    return StudyResults(Path(study))


def _frame(sheet: ReportSheet) -> pd.DataFrame:
    """A cell that is empty in the CSV is missing here."""
    cells = [[None if cell == "" else cell for cell in row] for row in sheet.rows]
    types = {name: _TYPES.get(name, "float64") for name in sheet.fixed_columns}
    for number, name in enumerate(sheet.tag_columns, start=-len(sheet.tag_columns)):
        types[name] = "string" if any(isinstance(row[number], str) for row in cells) else "float64"
    return pd.DataFrame(cells, columns=sheet.header, dtype=object).astype(
        dict.fromkeys(sheet.header, "float64") | types
    )
