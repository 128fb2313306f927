"""Frozen values that validate on construction."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from proctor.core.errors import ProctorError
from proctor.core.limits import MOST_PLANNED


class Frozen(BaseModel):
    """The base of immutable, validated values. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


type Planned = Annotated[int, Field(gt=0, le=MOST_PLANNED)]
"""A number of trials. It is capped, since planning a mistyped billion would never end."""


def _without_nulls(mapping: object) -> object:
    return (
        {key: value for key, value in mapping.items() if value is not None}
        if isinstance(mapping, dict)
        else mapping
    )


type Removable[Value] = Annotated[dict[str, Value], BeforeValidator(_without_nulls)]
"""A mapping in which `null` drops an entry.

A lab's YAML is merged over the defaults, so it has no other way to drop one.
"""


def parse[Model: BaseModel](model: type[Model], data: object, source: str) -> Model:
    """Validate what a user wrote; `source` names the file or config key in the message."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [
            f"  {'.'.join(map(str, problem['loc'])) or 'value'}: {problem['msg']}"
            + (f" (got {problem['input']!r})" if isinstance(problem["input"], str | int | float) else "")
            for problem in error.errors()
        ]
        raise ProctorError("\n".join([f"Correct these settings in {source}:", *problems])) from None
