"""replays/: two small scripts for each trajectory, which the page loads when someone opens its attempt.

A page opened from disk may load a script, but may not read any other file. Each script is named after its
attempt, which never changes, so a later report writes only the new ones.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.scoring.policy_results import TrialResult
from proctor.scoring.report.routes import display_order
from proctor.study.origins import was_imported
from proctor.study.trajectory import picture_spans, read_pictures, read_trajectory, trace_path

FOLDER = "replays"
COPIED_TRACE_BYTES = 200_000_000
"""Pictures are copied from this many bytes of traces.

The page reads the rest from the traces, if the user allows it.
"""
_VERSION = 1


@dataclass
class Replays:
    """Which attempts have a replay, and which of those have copies of their pictures."""

    keys: dict[TrialResult, str] = field(default_factory=dict)
    """The name of each attempt's scripts."""
    with_pictures: set[TrialResult] = field(default_factory=set)
    unreadable: set[TrialResult] = field(default_factory=set)


def write_replays(attempts: Sequence[TrialResult], report: Path) -> Replays:
    folder, replays, seen_bytes = report / FOLDER, Replays(), 0
    wanted = set(_copy_maps(attempts, folder))
    for outcome in sorted(filter(_has_trace, attempts), key=display_order):
        trace = trace_path(outcome.source.study.root, outcome.attempt.id)
        size = trace.stat().st_size if trace.is_file() else 0
        key, seen_bytes = _key(outcome, size), seen_bytes + size
        try:
            wanted.add(_script(folder / f"{key}.js", trace, _steps))
        except ProctorError:
            replays.unreadable.add(outcome)
            continue
        replays.keys[outcome] = key
        if seen_bytes <= COPIED_TRACE_BYTES:
            with suppress(ProctorError):
                wanted.add(_script(folder / f"{key}-pictures.js", trace, _pictures))
                replays.with_pictures.add(outcome)
    for path in folder.glob("*"):
        if path.is_file() and path not in wanted:
            path.unlink()
    return replays


def _has_trace(outcome: TrialResult) -> bool:
    attempt = outcome.attempt
    return outcome.source.has_trajectories and attempt.recording is not None and not was_imported(attempt)


def _key(outcome: TrialResult, size: int) -> str:
    attempt, manifest = outcome.attempt, outcome.source.study.manifest
    origin = (manifest.created_at, manifest.plan_hash, outcome.source.name)
    identity = json.dumps([_VERSION, *origin, attempt.policy, attempt.trial, attempt.started_at, size])
    return f"{attempt.id:06d}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"


def _script(path: Path, trace: Path, content: Callable[[Path], object]) -> Path:
    if not (path.is_file() and path.stat().st_size):
        _write(path, f"received({json.dumps(path.stem)},{json.dumps(content(trace))})".encode())
    return path


def _steps(trace: Path) -> str:
    """The trajectory's steps, compressed, since each prompt repeats most of the one before."""
    trajectory = read_trajectory(trace).model_dump_json(exclude_defaults=True)
    place = {"name": trace.name, "size": trace.stat().st_size, "spans": picture_spans(trace)}
    text = f'{{"journey":{trajectory},"trace":{json.dumps(place)}}}'
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def _pictures(trace: Path) -> dict[str, str]:
    return {name: base64.b64encode(picture.data).decode() for name, picture in read_pictures(trace).items()}


def _copy_maps(attempts: Sequence[TrialResult], folder: Path) -> Iterator[Path]:
    for source in dict.fromkeys(outcome.source for outcome in attempts):
        for shown in source.snapshot.manifest.report.maps:
            if (stored := source.study.map_path(shown)).is_file():
                _write(folder / shown.picture, stored.read_bytes())
                yield folder / shown.picture


def _write(path: Path, content: bytes) -> None:
    """Write atomically, but without syncing: there are thousands of files, and each can be made again."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(path)
