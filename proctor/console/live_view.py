"""The cameras' newest frames, as JPEGs that a page pulls at its own pace."""

from collections.abc import Mapping

from fastapi import APIRouter, Response

from proctor.core.arm import Frame
from proctor.core.utils.pictures import as_jpeg

_JPEG_QUALITY = 75


class LiveView:
    """The newest frame of each camera. It is encoded on request, and not on the control loop's thread."""

    def __init__(self) -> None:
        self._frames: dict[str, Frame] = {}
        self._encoded: dict[str, tuple[Frame, bytes]] = {}
        self.router = APIRouter()
        self.router.add_api_route("/live", self._picture)

    def offer(self, frames: Mapping[str, Frame]) -> None:
        self._frames = self._frames | dict(frames)

    def newest(self, camera: str) -> Frame | None:
        return self._frames.get(camera)

    def _picture(self, camera: str) -> Response:
        frame = self.newest(camera)
        if frame is None:
            return Response(status_code=204)
        encoded = self._encoded.get(camera)
        if encoded is None or encoded[0] is not frame:
            encoded = self._encoded[camera] = (frame, as_jpeg(frame.pixels, quality=_JPEG_QUALITY))
        return Response(encoded[1], media_type="image/jpeg")
