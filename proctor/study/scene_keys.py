"""A short key for a trial's scene, by which a training episode is matched with the trials of a study."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from proctor.study.records import Trial

_PLACE = ("x_m", "y_m", "yaw_deg")
_STATE = ("closed", "upside_down", "in_bowl")


def layout_key(setup: Mapping[str, Any]) -> str:
    """The key of the objects and their places in a `Trial.setup`. Empty if it places none."""
    scene = setup.get("scene")
    placements = scene.get("placements") if isinstance(scene, Mapping) else None
    if not placements:
        return ""
    return _digest(
        sorted(
            (
                placed["item"]["id"],
                *(float(placed.get(name, 0)) + 0.0 for name in _PLACE),  # Never -0.0.
                *(bool(placed.get(name)) for name in _STATE),
            )
            for placed in placements
        )
    )


def scene_key(trial: Trial) -> str:
    """The key of its layout. A scene that a person builds from words is known by those words instead."""
    words = [trial.family or trial.id, trial.instruction, trial.tags.get("scene", "")]
    return layout_key(trial.setup) or _digest(words)


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
