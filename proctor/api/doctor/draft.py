"""A policy YAML for the user to confirm. What is not known is null, which a real rig refuses."""

import textwrap
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import yaml

from proctor.api.policy_specs import PolicyRequest
from proctor.policies.units import Evidence

_HOW_TO_TELL = (
    "Write degrees if the demonstrations were recorded with use_degrees=true, which has been LeRobot's "
    "default since February 2026, and normalised if with use_degrees=false."
)
_WHERE_THE_RATE_IS = "A checkpoint does not record its rate. Write the fps in its dataset's meta/info.json."


def write_draft(
    folder: Path, request: PolicyRequest, evidence: Evidence, fps: float | None, table: Sequence[str]
) -> Path:
    """No file is overwritten. One that already says the same is used again."""
    about_units = "Confirm it." if evidence.unit else _HOW_TO_TELL
    about_fps = "From the training dataset. Confirm it." if fps else _WHERE_THE_RATE_IS
    identity = {"kind": request.kind, "name": request.name, "path": request.settings["path"]}
    text = "".join(
        [
            _comment("Drafted by `proctor doctor`. A real rig refuses it while `units` or `fps` is null."),
            yaml.safe_dump(identity, sort_keys=False, allow_unicode=True),
            "\n",
            _comment(f"{evidence.reason} {about_units}"),
            *(f"#   {row}\n" for row in table),
            yaml.safe_dump({"units": evidence.unit}),
            "\n",
            _comment(about_fps),
            yaml.safe_dump({"fps": fps}),
        ]
    )
    folder.mkdir(parents=True, exist_ok=True)
    paths = (folder / f"{request.name}{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    return next(path for path in paths if _claim(path, text.encode()))


def _claim(path: Path, content: bytes) -> bool:
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        return path.is_file() and path.read_bytes() == content
    return True


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"
