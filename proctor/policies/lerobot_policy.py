"""Any LeRobot checkpoint, as an arm policy. Torch is imported only when it is loaded."""

import gc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from proctor.core.arm import Briefing, Chunk, Observation, RigSpec
from proctor.core.extras import require
from proctor.core.values import Frozen, parse
from proctor.policies.checkpoint import Checkpoint
from proctor.policies.training.record import TrainingRecord

if TYPE_CHECKING:
    from proctor.policies.lerobot_model import Model


class Settings(Frozen):
    path: str
    revision: str | None
    device: str | None
    actions_per_chunk: PositiveInt | None
    spare_cameras: bool


class LeRobotPolicy:
    _model: "Model"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        require("lerobot", "lerobot")
        self._settings = parse(Settings, settings, "its YAML")
        self._checkpoint = Checkpoint.find(self._settings.path, self._settings.revision)

    def fingerprint(self) -> str:
        return self._checkpoint.fingerprint()

    def training(self) -> TrainingRecord | None:
        return self._checkpoint.training

    def check(self, rig: RigSpec) -> list[str]:
        return self._checkpoint.check(rig, spare_cameras=self._settings.spare_cameras)

    def load(self, rig: RigSpec) -> None:
        from proctor.policies.lerobot_model import Model

        self._model = Model(self._checkpoint, rig, self._settings.device, self._settings.actions_per_chunk)

    def unload(self) -> None:
        if hasattr(self, "_model"):
            import torch

            del self._model
            gc.collect()
            torch.cuda.empty_cache()

    def reset(self, briefing: Briefing) -> None:
        self._model.reset(briefing)

    def act(self, observation: Observation) -> Chunk:
        return self._model.act(observation)
