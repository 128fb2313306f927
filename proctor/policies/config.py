"""The settings that every arm policy has, and the check of its contract against a rig."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PrivateAttr

from proctor.core.arm import RigSpec, Unit
from proctor.core.errors import ProctorError, unknown
from proctor.core.values import Frozen
from proctor.policies.rtc import RtcSettings


class Smoothing(Frozen):
    """A low-pass filter on targets. At every tick, sent = weight x predicted + (1 - weight) x last sent."""

    weight: Annotated[float, Field(gt=0, le=1)]
    skip: tuple[str, ...] = ("gripper.pos",)


class ArmPolicyConfig(Frozen):
    """The settings that every arm policy has. Keys beyond these belong to the policy's kind."""

    model_config = ConfigDict(extra="allow")

    privileged: bool = False
    joints: tuple[str, ...] | None = None
    units: Unit | tuple[Unit, ...] | None = None
    """One per joint, or one for all but a gripper that the rig measures in percent."""
    fps: PositiveFloat | None = None
    cameras: dict[str, str] | None = None
    """The rig's name for each camera that the policy sees, and the policy's. None offers all, unrenamed."""
    smoothing: Smoothing | None = None
    overlap_s: NonNegativeFloat = 0
    """Ask again while this much of a chunk is still to play. At 0 the arm holds while the policy thinks."""
    deadline_s: PositiveFloat = 5
    """On a live rig, a reply that takes longer is never executed, and voids the attempt."""
    warm_up_s: PositiveFloat = 900
    # Not a key of its own, since a plug-in may use the same name for something else.
    _rtc: RtcSettings | None = PrivateAttr(None)

    @property
    def real_time_chunking(self) -> RtcSettings | None:
        return self._rtc

    def with_real_time_chunking(self, rtc: RtcSettings | None) -> Self:
        config = self.model_copy()
        config._rtc = rtc
        return config

    @property
    def own_settings(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def completed(self, contract: Mapping[str, Any]) -> Self:
        """With what it leaves undeclared taken from a checkpoint's own contract."""
        missing = {key: value for key, value in contract.items() if getattr(self, key) is None}
        return self.model_copy(update=missing)

    def camera_names(self, rig: RigSpec) -> dict[str, str]:
        return {name: name for name in rig.cameras} if self.cameras is None else self.cameras

    def check(self, rig: RigSpec) -> None:
        """Refuse a rig that the policy was not made for."""
        if self.privileged and not rig.has_truth:
            raise ProctorError("It reads the simulator's state, which a live rig lacks. Use rig=twin.")
        if not rig.simulated and (self.units is None or self.fps is None):
            raise ProctorError(
                "A real rig needs to know the units and rate that it was trained in. "
                "Give the policy as a YAML file with, say, `units: degrees` and `fps: 30`. "
                "`proctor doctor --policy SPEC` drafts one."
            )
        if self.joints is not None and self.joints != rig.joint_names:
            raise ProctorError(
                f"Its joints are {', '.join(self.joints)}, but the rig's are {', '.join(rig.joint_names)}. "
                "Use the rig that it was trained on or, if only the names differ, list the rig's as `joints`."
            )
        self._check_units(rig)
        if self.fps is not None and self.fps > rig.fps:
            raise ProctorError(
                f"It acts at {self.fps:g} Hz, faster than the rig's {rig.fps}. Raise rig.spec.fps."
            )
        if self._rtc:
            self._check_real_time_chunking(rig)
        for camera in self.cameras or ():
            if camera not in rig.cameras:
                raise unknown("camera", camera, rig.cameras)
        if self.cameras and len(set(self.cameras.values())) < len(self.cameras):
            raise ProctorError("Two cameras are mapped to one name. Give each its own.")
        for joint in self.smoothing.skip if self.smoothing else ():
            if joint not in rig.joint_names:
                raise unknown("joint in smoothing.skip", joint, rig.joint_names)

    def _check_real_time_chunking(self, rig: RigSpec) -> None:
        if self.overlap_s:
            raise ProctorError(
                f"It runs with real-time chunking, which decides when to ask, so overlap_s cannot be "
                f"{self.overlap_s:g}. Remove it, or set `rtc: false`."
            )
        if self.fps and not math.isclose(ticks := rig.fps / self.fps, round(ticks)):
            raise ProctorError(
                f"Real-time chunking needs the rig's {rig.fps} Hz to be a multiple of its {self.fps:g} Hz. "
                "Change rig.spec.fps, or set `rtc: false`."
            )

    def _check_units(self, rig: RigSpec) -> None:
        rig_units = tuple(joint.unit for joint in rig.joints)
        declared = self.units or rig_units
        if isinstance(declared, str):
            declared = tuple(unit if unit == "percent" else declared for unit in rig_units)
        if declared != rig_units:
            raise ProctorError(
                f"Its units are {', '.join(declared)}, but the rig's are {', '.join(rig_units)}. "
                "Use a rig in the units that it was trained in. For an SO arm, --robot.use_degrees=false "
                "chooses normalised joints."
            )
