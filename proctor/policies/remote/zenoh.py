"""`lerobot-policy-server`, through LeRobot's own client. Torch is imported only when it connects."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal
from uuid import uuid4

import numpy as np

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.remote.images import resized
from proctor.policies.remote.policy import RemotePolicy
from proctor.policies.remote.settings import ImageSize, ServerSettings
from proctor.policies.remote.transport import (
    ActionRequest,
    Deadline,
    Description,
    MismatchError,
    ServerError,
    Transport,
)

_STATE, _IMAGES = "observation.state", "observation.images."
# The server refuses to send such actions, and only its message tells this from other execution errors.
_NON_FINITE = re.compile(r"must return finite floating actions|returned non-finite")


class ZenohSettings(ServerSettings):
    """The settings of a `zenoh` policy."""

    deployment: str | None
    semantics: str | None
    encoding: Literal["raw", "jpeg"]


class ZenohPolicy(RemotePolicy[ZenohSettings]):
    """An `ArmPolicy` behind `lerobot-policy-server`."""

    settings_type = ZenohSettings

    def make_transport(self, rig: RigSpec, config: ArmPolicyConfig) -> Transport:
        require("lerobot", "lerobot", "zenoh")
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,127}", self.settings.deployment or "", re.ASCII):
            raise ProctorError(
                "It needs the name that its server was given as `deployment`. "
                "Write zenoh://HOST:PORT/DEPLOYMENT, or `deployment:` in its YAML."
            )
        return _ZenohTransport(self.settings, rig, config.fps or rig.fps)

    def prepare(self) -> None:
        import lerobot.remote_inference  # noqa: F401


class _ZenohTransport:
    def __init__(self, settings: ZenohSettings, rig: RigSpec, fps: float) -> None:
        self._settings, self._rig, self._fps = settings, rig, fps
        self._client: Any = None
        self._was_admitted = False
        self._went_non_finite = False

    def open(self, deadline: Deadline) -> Description:
        with self._translated():
            self._admit(deadline, None)
        return {"artifact": self._client.artifact_identity}

    def begin(self, deadline: Deadline) -> None:
        with self._translated():
            if self._went_non_finite:  # The server has ended that session.
                artifact = self._client.artifact_identity
                self.close()
                self._admit(deadline, artifact)
            self._client.control("reset", self._client.generation + 1)

    def infer(self, request: ActionRequest, deadline: Deadline) -> object:
        client = self._client
        if not self._went_non_finite:
            client.config.action_timeout_s = deadline.left_s()
            try:
                with self._translated():
                    chunk = client.infer(self._chunk_request(request), cancelled=lambda: not client.present)
                return chunk.canonical_actions.numpy()
            except ServerError as error:
                if not _NON_FINITE.search(str(error)):
                    raise
        # The guard refuses NaN, as it does from any other policy.
        self._went_non_finite = True
        return np.full((client.capabilities.execution_steps, len(self._rig.joints)), np.nan)

    def close(self) -> None:
        client, self._client, self._went_non_finite = self._client, None, False
        if client is not None:
            with suppress(OSError, ServerError, MismatchError), self._translated():
                client.close()

    def _admit(self, deadline: Deadline, artifact: str | None) -> None:
        from lerobot.inference import RemoteInferenceConfig
        from lerobot.remote_inference import RemoteClient

        config = RemoteInferenceConfig(
            endpoint=f"tcp/{self._settings.server}",
            deployment=self._settings.deployment,
            expected_artifact=artifact,
            semantics="stated on admission",
            chunk_merge="append",
            encoding=self._settings.encoding,
            handshake_timeout_s=deadline.left_s(),
        )
        self._client = client = RemoteClient.connect(config)
        served = client.capabilities
        self._check_inputs(served)
        client.admit(
            features=served.features,
            action_feature=served.action_feature,
            semantics=self._settings.semantics or client.descriptor["semantics"],
            action_interval=served.action_interval,
            mode="chunk",
        )
        self._was_admitted = True

    def _check_inputs(self, served: Any) -> None:
        joints = self._rig.joint_names
        vectors = [served.action_feature]
        for feature in served.features:
            if feature.name == _STATE:
                vectors.append(feature)
            elif feature.kind != "rgb" or feature.name.removeprefix(_IMAGES) not in self._rig.cameras:
                raise MismatchError(
                    f"It wants {feature.name!r}, and is offered the joints and the cameras "
                    f"{list(self._rig.cameras)}. Set `cameras` in its YAML."
                )
        for vector in vectors:
            if vector.shape != (len(joints),) or vector.names not in ((), joints):
                raise MismatchError(
                    f"Its {vector.name!r} has shape {vector.shape} and names {list(vector.names)}, but the "
                    f"rig's joints are {list(joints)}. Check that it was trained for this rig."
                )
        if not math.isclose(served.action_interval * self._fps, 1, rel_tol=1e-6):
            raise MismatchError(
                f"It acts at {1 / served.action_interval:g} Hz, not {self._fps:g}. Set `fps` in its YAML."
            )

    def _chunk_request(self, request: ActionRequest) -> Any:
        from lerobot.inference import ChunkRequest, ExecutionMode, ObservationSnapshot
        from lerobot.policies import QueueSnapshot

        values: dict[str, Any] = {}
        for feature in self._client.capabilities.features:
            if feature.name == _STATE:
                values[_STATE] = request.joints.astype(feature.dtype)
            else:
                size = ImageSize(height=feature.shape[0], width=feature.shape[1])
                pixels = request.images[feature.name.removeprefix(_IMAGES)]
                values[feature.name] = resized(pixels, size, self._settings.resize)
        now_s, name, generation = time.monotonic(), uuid4().hex, self._client.generation
        observation = ObservationSnapshot(values, now_s, request.instruction, observation_id=name)
        nothing_queued = QueueSnapshot(generation, 0, 0, None, None, ())
        return ChunkRequest(observation, nothing_queued, name, generation, ExecutionMode.CHUNK, 0, now_s)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        import zenoh
        from lerobot.remote_inference import ProtocolError, RequestCancelled
        from lerobot.transport import TransportError

        try:
            yield
        except (RequestCancelled, TransportError, zenoh.ZError) as error:
            raise ConnectionError(str(error) or "it went away") from None
        except ProtocolError as error:
            taken = (error.details or {}).get("admission_blocker") == "active_session"
            if taken and not self._was_admitted:
                raise MismatchError(
                    "It serves one client at a time, and has one. Stop that client, and drop any --workers."
                ) from None
            if error.code in ("busy", "stale", "timeout"):
                raise ConnectionError(str(error)) from None
            if error.code == "execution":
                raise ServerError(str(error)) from None
            raise MismatchError(f"{error}. Compare the server's config with the policy's YAML.") from None
