"""From a model's settings to something that can be asked, whoever registered it."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Protocol, cast, runtime_checkable

from proctor.core import registry
from proctor.core.chat import Model, Prompt, Reply
from proctor.core.errors import ModelClosedError, ProctorError
from proctor.core.errors import ModelUnusableError as ModelUnusableError
from proctor.policies.api_keys import Credentials
from proctor.policies.model_kinds import Prices, prices_of
from proctor.policies.user_code import PYTHON_MODEL, object_of


@runtime_checkable
class Connects(Protocol):
    """A model that needs a key or a library. Making it needs neither, so a study can be planned without."""

    def connect(self, credentials: Credentials) -> None: ...


@runtime_checkable
class PricesPictures(Protocol):
    """A model that knows how many tokens a picture costs."""

    def picture_tokens(self, width: int, height: int) -> float: ...


def make_model(kind: str, settings: Mapping[str, Any]) -> Model:
    """Checks the settings, and touches no server."""
    factory = _left_open if kind == PYTHON_MODEL else registry.factory("policy", kind)
    if factory is None:
        raise ProctorError(f"The config of {kind!r} has no {registry.TARGET}. Add one.")
    prices_of(settings)
    model: Model = factory({key: value for key, value in settings.items() if key != "prices"})
    return model


def open_model(kind: str, settings: Mapping[str, Any], credentials: Credentials) -> Model:
    model = make_model(kind, settings)
    if isinstance(model, Connects):
        model.connect(credentials)
    return _Metered(model, prices_of(settings))


def _left_open(settings: Mapping[str, Any]) -> Model:
    """The user's own object, which they may use again, and so which Proctor never closes."""
    model = object_of(settings)
    optional = {"picture_tokens": model.picture_tokens} if isinstance(model, PricesPictures) else {}
    return cast(Model, SimpleNamespace(ask=model.ask, close=lambda: None, **optional))


class _Metered:
    def __init__(self, model: Model, prices: Prices | None) -> None:
        self._model, self._prices = model, prices
        self._closed = False

    def ask(self, prompt: Prompt) -> Reply:
        if self._closed:
            raise ModelClosedError()
        reply = self._model.ask(prompt)
        if self._prices is None:
            return reply
        return reply.model_copy(update={"cost": self._prices.of(reply.input_tokens, reply.output_tokens)})

    def close(self) -> None:
        self._closed = True
        self._model.close()
