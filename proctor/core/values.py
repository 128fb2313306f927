"""Frozen values that validate on construction."""

from pydantic import BaseModel, ConfigDict, ValidationError

from proctor.core.errors import ProctorError


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
