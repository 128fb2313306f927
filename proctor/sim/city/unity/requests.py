"""Parses Unity's lines into requests, and its `act` requests into observations."""

import base64

from pydantic import ValidationError

from proctor.core.chat import Picture
from proctor.core.limits import PICTURE_PIXELS
from proctor.core.navigation import NavObservation
from proctor.sim.city import wire
from proctor.sim.city.actions import FRONT, MAP


class BadRequestError(Exception):
    """A line from Unity that cannot be used. The message is sent back as the reply's `error`."""


def read_request(line: bytes | None) -> wire.Request:
    if line is None:
        raise BadRequestError("line_too_long")
    try:
        return wire.REQUEST.validate_json(line.decode(errors="ignore"))
    except ValidationError as error:
        kind = error.errors(include_input=False)[0]["type"]
        raise BadRequestError("unknown_type" if kind.startswith("union_tag") else "invalid_json") from None


def observation_of(act: wire.Act, *, show_map: bool) -> NavObservation:
    if not act.image_b64:
        raise BadRequestError("missing_image_b64")
    encoded = {FRONT: act.image_b64, MAP: act.map_image_b64 if show_map else ""}
    return NavObservation(act.place, {name: _png(text) for name, text in encoded.items() if text})


def _png(text: str) -> Picture:
    """Decodes base64 and verifies the PNG's checksums.

    Decoding its pixels would outlast the rest of a step.
    """
    try:
        picture = Picture(base64.b64decode(text, validate=True), "png")
        image = picture.image()
        PICTURE_PIXELS.check(image.width * image.height, "It")
        image.verify()
    except Exception:  # Pillow reports damage with half a dozen unrelated types.
        raise BadRequestError("invalid_image") from None
    return picture
