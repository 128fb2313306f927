"""VLA-0's HTTP service: JSON, with each image a base64 `.npy` file."""

from base64 import b64encode

import httpx
from pydantic_core import from_json

from proctor.core.arm import RigSpec
from proctor.core.errors import ProctorError, unknown
from proctor.core.limits import SERVER_REPLY_BYTES
from proctor.policies.config import ArmPolicyConfig
from proctor.policies.remote.arrays import npy_bytes, plain
from proctor.policies.remote.images import resized
from proctor.policies.remote.policy import RemotePolicy
from proctor.policies.remote.settings import KeyedSettings
from proctor.policies.remote.transport import (
    ActionRequest,
    Deadline,
    Description,
    MismatchError,
    Transport,
    raise_for_status,
    too_large,
)


class Vla0Settings(KeyedSettings):
    """The settings of a `vla0` policy."""

    camera_order: tuple[str, ...]


class Vla0Policy(RemotePolicy[Vla0Settings]):
    """An `ArmPolicy` behind VLA-0's HTTP service."""

    settings_type = Vla0Settings

    def make_transport(self, rig: RigSpec, config: ArmPolicyConfig) -> Transport:
        for camera in self.settings.camera_order:
            if camera not in rig.cameras:
                raise unknown("camera in camera_order", camera, rig.cameras)
        sizes = {(rig.cameras[name].width, rig.cameras[name].height) for name in self.settings.camera_order}
        if len(sizes) > 1 and self.settings.image_size is None:
            raise ProctorError("It stacks its images, and these cameras differ in size. Set `image_size`.")
        return _HttpTransport(self.settings)


class _HttpTransport:
    _health: Description

    def __init__(self, settings: Vla0Settings) -> None:
        self._settings = settings
        self._client: httpx.Client | None = None

    def open(self, deadline: Deadline) -> Description:
        key = self._settings.api_key()
        self._client = httpx.Client(
            base_url=f"http://{self._settings.server}",
            headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            trust_env=False,  # A proxy cannot reach the lab's own network, and must not see the key.
            # The server closes an idle connection when it likes, perhaps just as a request goes out.
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self._health = self._check_health(deadline)
        return self._health

    def begin(self, deadline: Deadline) -> None:
        """Compare the server's health page.

        No connection is kept, so nothing else would show a new server.
        """
        if self._check_health(deadline) != self._health:
            raise ConnectionError("it has changed")

    def infer(self, request: ActionRequest, deadline: Deadline) -> object:
        settings = self._settings
        images = (
            resized(request.images[n], settings.image_size, settings.resize) for n in settings.camera_order
        )
        payload = {
            "base64_rgb": [b64encode(npy_bytes(image)).decode() for image in images],
            "state": request.joints.tolist(),
            "instr": request.instruction,
        }
        return _parsed(self._exchange("POST", "/predict_base64", payload, deadline))

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _check_health(self, deadline: Deadline) -> Description:
        try:
            health = from_json(self._exchange("GET", "/health", None, deadline))
        except ValueError:
            return {}
        said = self._settings.without_volatile(plain(health)) if isinstance(health, dict) else {}
        return {key: value for key, value in said.items() if key != "status"}

    def _exchange(self, method: str, path: str, payload: object, deadline: Deadline) -> bytes:
        assert self._client
        body = bytearray()
        try:
            with self._client.stream(method, path, json=payload, timeout=deadline.left_s()) as response:
                for piece in response.iter_raw():
                    body += piece
                    deadline.left_s()
                    if len(body) > SERVER_REPLY_BYTES.most:
                        raise too_large()
        except httpx.TimeoutException:
            raise TimeoutError from None
        except httpx.HTTPError as error:
            raise ConnectionError(str(error)) from None
        raise_for_status(response.status_code, body.decode(errors="replace"))
        return bytes(body)


def _parsed(body: bytes) -> object:
    try:
        return from_json(body)
    except ValueError:
        raise MismatchError("Its reply is not JSON. Check the kind of server, and its port.") from None
