"""The options of each launch of a run, as the user typed them. results.csv repeats them on every row."""

from pathlib import Path
from typing import Annotated

from proctor.core.errors import ProctorError
from proctor.core.utils import durable
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen
from proctor.study.records import Attempt

FORMAT_VERSION = 1
_FILE = "launches.json"


class Labels(Frozen):
    """The run, model and judge that a row of results.csv names."""

    run_id: str
    experiment_id: str = ""
    model: str
    provider: str
    pretrained: str = ""
    max_tokens: int | None = None
    temperature: float | None = None
    validation_model: str = ""
    validation_provider: str = ""
    validation_pretrained: str = ""


class Launch(Frozen):
    """One invocation of `proctor cityarena run`."""

    started_at: str
    policy: str
    first_attempt: int
    labels: Labels
    judge: str = ""
    """The author named in its judge's verdicts."""
    task_ids: tuple[int, ...]
    saves_debug: bool = False


class Launches(Frozen):
    """All the launches of one run, as stored in launches.json."""

    format_version: Annotated[int, up_to(FORMAT_VERSION, f"The run's {_FILE}")] = FORMAT_VERSION
    launches: tuple[Launch, ...] = ()

    @classmethod
    def read(cls, folder: Path) -> "Launches":
        path = folder / _FILE
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except ValueError:
            raise ProctorError(f"{path} is damaged. Restore it from a copy.") from None

    def add(self, folder: Path, launch: Launch) -> "Launches":
        longer = Launches(launches=(*self.launches, launch))
        durable.write_text(folder / _FILE, longer.model_dump_json(indent=2) + "\n")
        return longer

    def behind(self, attempt: Attempt) -> Launch | None:
        """The launch that ran an attempt.

        None for a policy added only by `proctor run` or `proctor import`.
        """
        own = [launch for launch in self.launches if launch.policy == attempt.policy]
        earlier = [launch for launch in own if launch.first_attempt <= attempt.id]
        return earlier[-1] if earlier else next(iter(own), None)

    @property
    def task_ids(self) -> list[int]:
        return list(dict.fromkeys(task for launch in self.launches for task in launch.task_ids))
