"""Encodes what a page is sent as JSON that a browser can parse."""

import json

import numpy as np
from fastapi.responses import JSONResponse
from pydantic_core import to_jsonable_python


def as_json(value: object) -> str:
    """NumPy's scalars and arrays become plain values, and a number that is not finite becomes null."""
    return json.dumps(to_jsonable_python(value, inf_nan_mode="null", fallback=_plain), separators=(",", ":"))


class PageResponse(JSONResponse):
    """A route's answer, encoded by `as_json`."""

    def render(self, content: object) -> bytes:
        return as_json(content).encode()


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent to a page.")
