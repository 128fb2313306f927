"""study.yaml: the design as it was frozen."""

import hashlib
import json
from collections.abc import Iterable
from operator import not_
from typing import Any, Literal

from pydantic import Field, model_validator

from proctor.core.values import Frozen
from proctor.study.records import Trial
from proctor.study.report_spec import ReportSpec
from proctor.study.stopping import Stopping

FORMAT_VERSION = 4
"""The newest that this release reads.

Version 2 added stages and computed metrics, 3 early stopping, and 4 a main table.
"""


class Manifest(Frozen):
    """The contents of study.yaml: a study's frozen design and its report specification."""

    format_version: int = 1
    """The lowest version that can hold the study, so that an earlier release opens it if it can."""
    origin: Literal["planned", "imported"]
    """An imported study has no frozen plan: its trials are those of the files read into it."""
    released: bool = Field(False, exclude_if=not_)
    """Whether it is the copy that `proctor export` made: it has no names or traces, and is not run."""
    created_at: str = ""
    versions: dict[str, str] = {}
    plan_hash: str = ""
    seed: int = 0
    simulated: bool = False
    judged_blind: bool = False
    max_retries: int = 2
    stopping: Stopping | None = Field(None, exclude_if=not_)
    plan_notes: tuple[str, ...] = ()
    """The protocol's notes from planning, such as tasks that it left out."""
    config: dict[str, Any] = {}
    report: ReportSpec

    @model_validator(mode="before")
    @classmethod
    def _with_the_version_it_needs(cls, fields: Any) -> Any:
        report = fields.get("report") if isinstance(fields, dict) else None
        if isinstance(report, ReportSpec) and report.has_a_main_table:
            return {"format_version": 4} | fields
        if isinstance(report, ReportSpec) and fields.get("stopping"):
            return {"format_version": 3} | fields
        if isinstance(report, ReportSpec) and not report.fits_first_format:
            return {"format_version": 2} | fields
        return fields


def plan_hash(trials: Iterable[Trial]) -> str:
    # Defaults are left out so that a field added to Trial later does not change the hash.
    plan = [trial.model_dump(mode="json", exclude_defaults=True) for trial in trials]
    return hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()
