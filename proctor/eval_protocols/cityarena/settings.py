"""The settings of `protocol=cityarena`, and what is read from the files that they name."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from proctor.agents.admission import admit_judge
from proctor.agents.prompts import frozen_prompt_config
from proctor.core.utils.files import typed_path
from proctor.core.values import Frozen
from proctor.eval_protocols.cityarena.catalogue import HUB, CatalogueContents
from proctor.eval_protocols.cityarena.hub import HubDataset
from proctor.eval_protocols.cityarena.prompts import require_placeholders, shipped
from proctor.eval_protocols.cityarena.stop_rules import CityLimits
from proctor.sim.city.unity import UnitySettings

TOWN = "town"
INCIDENTAL = ("tasks", "assets", "judge", "unity")

_OneOrMore = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class CitySettings(Frozen):
    """All the settings of `protocol=cityarena`."""

    world: Literal["town", "unity"]
    tasks: str | None
    assets: Path | None
    hub: HubDataset
    ids: Annotated[tuple[int | str, ...], _OneOrMore]
    families: Annotated[tuple[str, ...], _OneOrMore]
    rules: Literal["official", "corrected"]
    limits: CityLimits
    repeat_history: bool
    judge: str | dict[str, Any] | None
    judge_prompt: Path | dict[str, Any] | None
    town: dict[str, Any]
    unity: UnitySettings
    read: CatalogueContents | None
    report: dict[str, Any]

    @model_validator(mode="after")
    def _the_town_has_its_own_tasks(self) -> Self:
        if self.world == TOWN and self.tasks not in (None, TOWN):
            raise ValueError("the town makes its own tasks: add protocol.world=unity, or drop protocol.tasks")
        return self

    @property
    def corrected(self) -> bool:
        return self.rules == "corrected"

    @property
    def has_town_tasks(self) -> bool:
        return TOWN in (self.world, self.tasks)

    @property
    def in_town(self) -> bool:
        """Whether the world is the town, including a town that is served remotely with exported tasks."""
        return self.has_town_tasks or bool(self.read and self.read.world)

    @property
    def condition(self) -> str:
        """The trials' condition. It keeps results from different worlds or rules apart."""
        return (TOWN if self.in_town else "unity") + ("_corrected" if self.corrected else "")

    @property
    def judge_prompt_config(self) -> dict[str, Any]:
        """The judge's `prompt`, and the `prompt_source` that says where it came from."""
        given = self.judge_prompt
        prompt_config = frozen_prompt_config(
            {"prompt_file": given} if isinstance(given, Path) else given or {}, shipped("judge")
        )
        require_placeholders(prompt_config["prompt"], "answers", ("expected", "answer"), "The judge")
        return {key: prompt_config[key] for key in ("prompt", "prompt_source")}

    def resolved(self) -> Self:
        """The settings with absolute paths and full texts, so that nothing depends on the working folder."""
        is_path = self.tasks not in (None, TOWN, HUB)
        return self.model_copy(
            update={
                "tasks": str(typed_path(str(self.tasks)).resolve()) if is_path else self.tasks,
                "assets": self.assets and typed_path(self.assets).resolve(),
                "judge": admit_judge(self.judge) if self.judge else None,
                "judge_prompt": self.judge_prompt_config,
            }
        )
