"""Reads and writes upstream's run_metadata.json, schema 3."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.files import read_json
from proctor.eval_protocols.cityarena.catalogue import HUB, sheets_folder
from proctor.eval_protocols.cityarena.hub import HubDataset, parquet_files
from proctor.eval_protocols.cityarena.settings import TOWN
from proctor.eval_protocols.cityarena.sheets import task_files
from proctor.eval_protocols.cityarena.upstream import results
from proctor.eval_protocols.cityarena.upstream.launches import Launches

FILE = "run_metadata.json"

type RunStatus = Literal["running", "completed", "failed", "interrupted"]


@dataclass(frozen=True)
class Inputs:
    """The settings, prompts and folders that a run used."""

    protocol: Mapping[str, Any]
    """The protocol's settings."""
    prompt: Mapping[str, str]
    checkout: Path | None
    unity_project: Path


class Metadata:
    """The run_metadata.json of one run, which is rewritten when the run's status changes."""

    def __init__(self, folder: Path, launches: Launches, inputs: Inputs, *, appending: bool) -> None:
        latest, limits = launches.launches[-1], inputs.protocol["limits"]
        self._path = folder / FILE
        self._fields = {
            "benchmark_name": "360CityArena",
            "result_schema_version": 3,
            **{key: "" if value is None else value for key, value in latest.labels.model_dump().items()},
            **_tasks(inputs.protocol),
            "prompt_hash": _digest({part: text.encode() for part, text in inputs.prompt.items()}),
            "python_lock_hash": "",
            "unity_version": _unity_version(inputs.unity_project),
            "git_commit": _git(inputs.checkout, "rev-parse", "HEAD"),
            "git_dirty": bool(_git(inputs.checkout, "status", "--porcelain")),
            "step_limit_default": os.environ.get("STEP_LIMIT_DEFAULT", "300"),
            "location_epsilon": str(limits["location_epsilon_m"]),
            "location_stagnant_limit": str(limits["stagnation"]),
            "goal_away_consecutive_limit": str(limits["away_from_goal"]),
            "status": "running",
            "started_at": launches.launches[0].started_at,
            "ended_at": "",
            "task_count": len(launches.task_ids),
            "task_ids": launches.task_ids,
            "output_root": folder.parent.name,
            "results_file": results.FILE,
            "save_debug_artifacts": latest.saves_debug,
            "append_results": appending,
        }

    def write(self, status: RunStatus) -> None:
        ended_at = "" if status == "running" else results.local_time(datetime.now(UTC))
        fields = self._fields | {"status": status, "ended_at": ended_at}
        durable.write_text(self._path, json.dumps(fields, indent=2, ensure_ascii=False) + "\n")


def read_metadata(folder: Path) -> dict[str, Any]:
    """The folder's metadata. Empty if the file is missing or unreadable."""
    try:
        return read_json(folder / FILE)
    except ProctorError:
        return {}


def _tasks(protocol: Mapping[str, Any]) -> dict[str, str]:
    hub, place = HubDataset(**protocol["hub"]), Path(protocol["tasks"])
    if protocol["tasks"] == HUB:
        return {"task_catalog_hash": hub.revision, **{f"dataset_{key}": value for key, value in hub}}
    if protocol["tasks"] == TOWN:
        return {"task_catalog_hash": ""}
    files = task_files(folder).values() if (folder := sheets_folder(place)) else parquet_files(place, hub)
    return {
        "task_catalog_hash": _digest({f"benchmark/tasks/{path.name}": path.read_bytes() for path in files})
    }


def _digest(contents: Mapping[str, bytes]) -> str:
    return hashlib.sha256(
        b"".join(b"%s\0%s\0" % (name.encode(), contents[name]) for name in sorted(contents))
    ).hexdigest()


def _unity_version(project: Path) -> str:
    path = project / "ProjectSettings" / "ProjectVersion.txt"
    found = path.is_file() and re.search(r"m_EditorVersion:\s*(\S+)", path.read_text(errors="replace"))
    return found[1] if found else ""


def _git(checkout: Path | None, *arguments: str) -> str:
    if checkout is None or not (checkout / ".git").exists():
        return ""
    try:
        done = subprocess.run(["git", *arguments], cwd=checkout, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
