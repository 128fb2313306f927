"""What several pages are sent: JSON that a browser can parse, and a trial's expected answer."""

import json
import re

import numpy as np
from fastapi.responses import JSONResponse
from pydantic_core import to_jsonable_python

from proctor.core import mat
from proctor.study.records import Trial

_PLANNED_PLACE = re.compile(r"\((-?\d+\.\d), (-?\d+\.\d)\) cm")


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


def expected_answer(trial: Trial) -> str:
    """A plan gives places in centimetres, and a person goes by the mat. A lab's own words stay as typed."""
    answer = trial.tags.get("answer", "")
    if "goal" not in trial.setup:
        return answer
    return _PLANNED_PLACE.sub(lambda place: mat.cell((float(place[1]) / 100, float(place[2]) / 100)), answer)
