"""setup.json: the units, rate and cameras that were worked out or answered for a study's checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import NonNegativeInt, ValidationError

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen

FILE = "setup.json"


class PolicySetup(Frozen):
    """The settings that one checkpoint runs with, beyond those that it was given."""

    fingerprint: str
    settings: dict[Literal["units", "fps", "cameras", "spare_cameras"], Any]
    answers: dict[str, str] = {}
    """What a person said, by each question's key. The other settings were worked out."""
    rollouts_before: NonNegativeInt = 0
    """How many rollouts the study had by then. The next one makes this final."""

    def described(self) -> str:
        """For the report: each setting, and where it came from."""
        asked = {key.partition(":")[0] for key in self.answers}
        units, fps, cameras = (self.settings.get(key) for key in ("units", "fps", "cameras"))
        words = {
            "units": units if isinstance(units, str) else " and ".join(dict.fromkeys(units or ())),
            "fps": f"{fps:g} Hz" if fps else "",
            "camera": ", ".join(f"camera {ours} as {theirs}" for ours, theirs in (cameras or {}).items())
            or ("an unfilled camera input" if self.settings.get("spare_cameras") else ""),
        }
        return "; ".join(
            f"{text} ({'says the operator' if key in asked else 'from its files'})"
            for key, text in words.items()
            if text
        )


class _SetupFile(Frozen):
    format_version: Annotated[int, up_to(1, f"The study's {FILE}")] = 1
    policies: dict[str, PolicySetup]


def read_setup(study: Path) -> dict[str, PolicySetup]:
    path = study / FILE
    try:
        return _SetupFile.model_validate_json(path.read_bytes()).policies if path.exists() else {}
    except ValidationError:
        raise ProctorError(f"{path} is damaged. Restore it from a copy.") from None


def write_setup(study: Path, policies: Mapping[str, PolicySetup]) -> None:
    """The caller must hold the study's write lock."""
    durable.write_text(study / FILE, _SetupFile(policies=dict(policies)).model_dump_json(indent=2))
