"""Any LeRobot checkpoint, as an arm policy. Torch is imported only when it is loaded."""

import gc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from proctor.core.arm import Chunk, EpisodeContext, Observation, RigSpec
from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.core.values import Frozen, parse
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.policies.lerobot.files import adapter_files, weight_files
from proctor.policies.lerobot.normalisation import check_saved_statistics
from proctor.policies.rtc import RtcSettings
from proctor.policies.training_data import TrainingPoses, training_poses
from proctor.policies.training_record import TrainingRecord

if TYPE_CHECKING:
    from proctor.policies.lerobot.model import LeRobotModel


class LeRobotSettings(Frozen):
    """The settings of a `lerobot` policy."""

    path: str
    revision: str | None
    device: str | None
    actions_per_chunk: PositiveInt | None
    spare_cameras: bool
    # These defaults are for a study that was frozen before the settings existed. The YAML has today's.
    rtc: Literal["auto"] | bool | dict[str, Any] = False
    fingerprint_version: Literal[1, 2] = 1


class LeRobotPolicy:
    """An `ArmPolicy` that runs a LeRobot checkpoint."""

    _model: "LeRobotModel"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        require("lerobot", "lerobot")
        self._settings = parse(LeRobotSettings, settings, "its YAML")
        self._checkpoint = Checkpoint.find(self._settings.path, self._settings.revision)
        self._rtc = self._choose_rtc()

    def fingerprint(self) -> str:
        checkpoint = self._checkpoint
        return checkpoint.fingerprint(checkpoint.base() if self._settings.fingerprint_version > 1 else None)

    def real_time_chunking(self) -> RtcSettings | None:
        return self._rtc

    def training(self) -> TrainingRecord | None:
        return self._checkpoint.training

    def training_poses(self, joints: int) -> TrainingPoses:
        return training_poses(self._checkpoint.folder, joints)

    def check(self, rig: RigSpec) -> list[str]:
        checkpoint = self._checkpoint
        notes = checkpoint.check(rig, spare_cameras=self._settings.spare_cameras)
        if base := checkpoint.base():
            adapter_files(checkpoint.folder)
        weight_files(base or checkpoint.folder)
        return [*notes, *check_saved_statistics(checkpoint.folder), *self._check_rtc()]

    def load(self, rig: RigSpec) -> None:
        from proctor.policies.lerobot.model import LeRobotModel

        settings = self._settings
        self._model = LeRobotModel(
            self._checkpoint, rig, settings.device, settings.actions_per_chunk, self._rtc
        )

    def unload(self) -> None:
        if hasattr(self, "_model"):
            import torch

            del self._model
            gc.collect()
            torch.cuda.empty_cache()

    def reset(self, briefing: EpisodeContext) -> None:
        self._model.reset(briefing)

    def act(self, observation: Observation) -> Chunk:
        return self._model.act(observation)

    @property
    def _asks_for_rtc(self) -> bool:
        saved = self._checkpoint.config.rtc_config
        return saved is not None and bool(saved.get("enabled", True))

    def _choose_rtc(self) -> RtcSettings | None:
        """The RTC settings. The YAML's override the checkpoint's, which override LeRobot's defaults."""
        wanted, saved = self._settings.rtc, self._checkpoint.config.rtc_config or {}
        if wanted is False or (wanted == "auto" and not self._asks_for_rtc):
            return None
        if self._settings.actions_per_chunk:
            raise ProctorError(
                "It runs with real-time chunking, which decides when to ask, so actions_per_chunk cannot be "
                f"{self._settings.actions_per_chunk}. Remove it, or set `rtc: false`."
            )
        own = {key: value for key, value in saved.items() if key in RtcSettings.model_fields}
        return parse(RtcSettings, own | (wanted if isinstance(wanted, dict) else {}), "its `rtc`")

    def _check_rtc(self) -> list[str]:
        if rtc := self._rtc:
            from proctor.policies.lerobot.model import check_rtc

            check_rtc(self._checkpoint, rtc)
            return [f"it runs with {rtc.mode} real-time chunking, over {rtc.execution_horizon} actions."]
        if self._asks_for_rtc:
            return ["its config asks for real-time chunking, which is off."]
        if self._checkpoint.config.rtc_training_max_delay:
            return [
                "it was trained for real-time chunking, which is off. `rtc: {mode: trained}` turns it on."
            ]
        return []
