"""What is left of a budget, checked before each request to a model."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from proctor.core.chat import Reply
from proctor.core.errors import BudgetSpentError

# One for all, so that an allowance can be pickled for another process.
_lock = threading.Lock()
_COST_ROUNDING = 1e-9


@dataclass
class Allowance:
    """The tokens and money that models may still use. Threads may share it."""

    tokens: float = math.inf
    cost: float = math.inf

    @property
    def is_spent(self) -> bool:
        return self.tokens <= 0 or self.cost <= _COST_ROUNDING

    def check(self) -> None:
        """Call it before a request."""
        if self.is_spent:
            raise BudgetSpentError("It reached the budget.")

    def charge(self, reply: Reply) -> None:
        with _lock:
            self.tokens -= reply.input_tokens + reply.output_tokens
            self.cost -= reply.cost or 0

    def lower_to(self, other: "Allowance") -> None:
        with _lock:
            self.tokens, self.cost = min(self.tokens, other.tokens), min(self.cost, other.cost)


_current: ContextVar[Allowance] = ContextVar("allowance")


@contextmanager
def spending(allowance: Allowance) -> Iterator[None]:
    """Around an attempt, whose runner shares its models with other attempts."""
    token = _current.set(allowance)
    try:
        yield
    finally:
        _current.reset(token)


def current_allowance() -> Allowance:
    """That of the attempt on this thread. Outside an attempt there is no limit."""
    return _current.get(Allowance())
