"""study.yaml: the design as it was frozen."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, Literal

from proctor.core.values import Frozen
from proctor.study.records import Trial
from proctor.study.report_spec import ReportSpec

FORMAT_VERSION = 1


class Manifest(Frozen):
    """The contents of study.yaml: a study's frozen design and its report specification."""

    format_version: int = FORMAT_VERSION
    origin: Literal["planned", "imported"]
    """An imported study has no frozen plan: its trials are those of the files read into it."""
    created_at: str = ""
    versions: dict[str, str] = {}
    plan_hash: str = ""
    seed: int = 0
    simulated: bool = False
    judged_blind: bool = False
    max_retries: int = 2
    plan_notes: tuple[str, ...] = ()
    """The protocol's notes from planning, such as tasks that it left out."""
    config: dict[str, Any] = {}
    report: ReportSpec


def plan_hash(trials: Iterable[Trial]) -> str:
    # Defaults are left out so that a field added to Trial later does not change the hash.
    plan = [trial.model_dump(mode="json", exclude_defaults=True) for trial in trials]
    return hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()
