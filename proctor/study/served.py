"""What each policy's server reported that it was serving, when the policy first ran."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen

_FILE = "servers.json"


class _Served(Frozen):
    format_version: Annotated[int, up_to(1, f"The study's {_FILE}")] = 1
    policies: dict[str, dict[str, Any]]


def read_served(study: Path) -> dict[str, dict[str, Any]]:
    path = study / _FILE
    try:
        return _Served.model_validate_json(path.read_bytes()).policies if path.exists() else {}
    except ValidationError:
        raise ProctorError(f"{path} is damaged. Restore it from a copy.") from None


def write_served(study: Path, policies: Mapping[str, dict[str, Any]]) -> None:
    """Save what the servers reported. The caller must hold the study's write lock."""
    durable.write_text(study / _FILE, _Served(policies=dict(policies)).model_dump_json(indent=2))
