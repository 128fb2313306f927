"""Checks that a study's video will fit on the disk."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from proctor.core.utils.words import size_in_bytes
from proctor.diagnostics.findings import Finding
from proctor.engine.config import StudyConfig
from proctor.engine.protocol import CountsItsTrials, EvalProtocol, Traits, open_protocol
from proctor.study.snapshot import Snapshot

# Rough figures for a camera's noisy pictures: H.264 for colour, and lossless for depth.
_COLOUR_BYTES_PER_PIXEL = 0.06
_DEPTH_BYTES_PER_PIXEL = 0.7
_BYTES_WITHOUT_VIDEO = 500_000
_FEWEST_ATTEMPTS = 10
_POLICIES_ASSUMED = 2


def check(
    folder: Path, config: StudyConfig, snapshot: Snapshot | None, named: int, *, has_a_plan: bool = True
) -> Iterator[Finding]:
    """Check the free space. `named` is the number of policies given, for a study that has none yet.

    Without `has_a_plan`, the protocol is only the default, and its number of trials means nothing.
    """
    place = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not place.is_dir() or not os.access(place, os.W_OK):
        yield Finding("disk", "problem", f"You cannot write into {place}.", "Choose a folder of your own.")
        return
    protocol = open_protocol(config)
    if not has_a_plan:
        attempts = _FEWEST_ATTEMPTS
    elif snapshot and snapshot.active_policies:
        attempts = len(snapshot.remaining)
    else:
        attempts = _trial_count(protocol, snapshot) * (named or _POLICIES_ASSUMED)
    free, each = shutil.disk_usage(place).free, _bytes_per_attempt(protocol.traits)
    text = f"{place} has {size_in_bytes(free)} free. "
    if has_a_plan:
        text += f"{attempts} attempts need up to about {size_in_bytes(attempts * each)}."
    else:
        text += f"An attempt needs up to about {size_in_bytes(each)}."
    if free >= attempts * each:
        yield Finding("disk", "ok", text)
        return
    cure = f"Free some space, or put the study on a larger disk. About {int(free / each)} attempts fit."
    yield Finding(
        "disk", "problem" if free < min(attempts, _FEWEST_ATTEMPTS) * each else "warning", text, cure
    )


def _trial_count(protocol: EvalProtocol, snapshot: Snapshot | None) -> int:
    if snapshot:
        return len(snapshot.active_trials)
    return protocol.trial_count() if isinstance(protocol, CountsItsTrials) else len(protocol.plan().trials)


def _bytes_per_attempt(traits: Traits) -> float:
    """The size of an attempt that runs to its time limit."""
    if (rig := traits.episodes) is None:
        return _BYTES_WITHOUT_VIDEO
    per_tick = sum(
        camera.width * camera.height * (_COLOUR_BYTES_PER_PIXEL + camera.depth * _DEPTH_BYTES_PER_PIXEL)
        for camera in rig.cameras.values()
    )
    return _BYTES_WITHOUT_VIDEO + per_tick * rig.fps * traits.attempt_s
