"""Finding videos and traces that are missing or truncated, as happens after an interrupted copy."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py

from proctor.core.utils.versions import refuse_newer
from proctor.core.utils.words import counted
from proctor.study.origins import was_imported
from proctor.study.snapshot import Snapshot
from proctor.study.trajectory import FORMAT_VERSION, trace_path

_NAMED = 3
_BOX = struct.Struct(">I4sQ")
"""An MP4 box's header: its size, its type, and a 64-bit size that applies if the first is 1."""


def is_whole_video(path: Path) -> bool:
    """Whether an MP4's boxes add up to the file's size.

    This takes microseconds, and a demuxer takes milliseconds.
    """
    if not path.is_file():
        return False
    kinds, offset, end = set(), 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while offset < end:
            file.seek(offset)
            size, kind, long_size = _BOX.unpack(file.read(_BOX.size).ljust(_BOX.size, b"\0"))
            if (size := long_size if size == 1 else size) < 8:
                return False
            kinds.add(kind)
            offset += size
    return offset == end and kinds >= {b"moov", b"mdat"}


def videos_of(snapshot: Snapshot) -> Iterable[str]:
    return (file for a in snapshot.attempts if a.recording for file in a.recording.videos.values())


def notes_on_videos(root: Path, files: Iterable[str]) -> list[str]:
    return _notes("video", [file for file in files if not is_whole_video(root / file)])


def notes_on_traces(root: Path, snapshot: Snapshot) -> list[str]:
    """A warning about missing or damaged traces, if there are any.

    It raises if a trace has a newer format. A trace is optional for an attempt with neither an episode nor a
    trajectory.
    """
    if snapshot.manifest.released:
        return []
    damaged, has_trajectories = [], snapshot.manifest.report.attempts == "journeys"
    for attempt in snapshot.attempts:
        if attempt.recording and not was_imported(attempt):
            path = trace_path(root, attempt.id)
            is_expected = has_trajectories or attempt.recording.episode_index is not None
            if (is_expected or path.exists()) and not _is_whole_trace(path):
                damaged.append(path.relative_to(root).as_posix())
    return _notes("trace", damaged)


def _is_whole_trace(path: Path) -> bool:
    try:
        with h5py.File(path, "r", locking=False) as file:
            refuse_newer(file.attrs["format_version"], FORMAT_VERSION, path)
    except (OSError, KeyError):
        return False
    return True


def _notes(kind: str, damaged: Sequence[str]) -> list[str]:
    if not damaged:
        return []
    names = ", ".join(damaged[:_NAMED])
    rest = f" and {len(damaged) - _NAMED:,} more" if damaged[_NAMED:] else ""
    them = "them" if damaged[1:] else "it"
    return [
        f"Missing or cut short: {counted(len(damaged), kind)} ({names}{rest}). Restore {them} from a copy."
    ]
