"""The errors, typed by who is at fault: the user, the rig or the policy."""

import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_LONGEST_ERROR_SHOWN, _MOST_CHOICES_SHOWN = 400, 100
_LIBRARIES = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


class ProctorError(Exception):
    """A mistake that the user can put right. The message names the cause and the cure."""


class PolicyError(ProctorError):
    """A mistake in one policy's settings, weights or server. It names the policy, so it can unblind."""

    def __init__(self, policy: str, details: str) -> None:
        super().__init__(policy, details)
        self.policy, self.details = policy, details

    def __str__(self) -> str:
        return f"Policy {self.policy}: {self.details}"


class UnfitPolicyError(ProctorError):
    """A policy that cannot go on. It ends the run, and costs the trial neither a failure nor a retry.

    Only `details` can give the policy away.
    """

    def __init__(self, summary: str, details: str) -> None:
        super().__init__(summary, details)
        self.summary, self.details = summary, details

    def __str__(self) -> str:
        return (
            f"{self.summary} No trial was charged for it. "
            "Run the same command to resume: it first tries each policy, and says what is to be done."
        )

    def naming(self, policy: str) -> str:
        return (
            f"Policy {policy}: {self.details}\nNo trial was charged for it. Run the same command to resume."
        )


class AttemptError(Exception):
    """Something that ends an attempt or a movement early, while the run may go on."""


class FaultError(AttemptError):
    """A breakdown of a rig, a server or a provider. The attempt is void, and its trial is run again."""


class PolicyFaultError(FaultError):
    """A fault on the policy's side. Its words could name the model, so a blind operator never sees them."""


class OutageError(FaultError):
    """A service or a device that is not available, whatever the trial. The attempt uses no retry."""


class PolicyOutageError(OutageError, PolicyFaultError):
    """An outage on the policy's side, such as a provider's rate limit."""


class ModelUnusableError(PolicyOutageError):
    """A fault that asking again cannot cure, such as a bad key. It ends the run, and uses up no retry."""


class ModelClosedError(ModelUnusableError):
    """A request that was abandoned because the run is ending."""

    def __init__(self, message: str = "Proctor was stopped.") -> None:
        super().__init__(message)


class BudgetSpentError(FaultError):
    """A request that was not sent, because the budget is spent. The attempt uses no retry."""


class UnsafeActionError(AttemptError):
    """An unsafe action of the policy's, or a servo that it overloaded. The attempt is its failure."""


class StoppedError(AttemptError):
    """A stop that a person gave. The arm holds its position until the operator chooses to go on."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> ProctorError:
    """The error for a name that is not among the valid ones, with the nearest as a hint."""
    valid = sorted(choices)
    hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), valid, n=1))
    more = f", and {len(valid) - _MOST_CHOICES_SHOWN:,} more" if valid[_MOST_CHOICES_SHOWN:] else ""
    shown = ", ".join(valid[:_MOST_CHOICES_SHOWN]) or "none"
    return ProctorError(f"Unknown {kind} {name!r}.{hint} Choose from: {shown}{more}.")


@contextmanager
def about_policy(name: str) -> Iterator[None]:
    """Any `ProctorError` in the block is this policy's `PolicyError`."""
    try:
        yield
    except PolicyError:
        raise
    except ProctorError as error:
        raise PolicyError(name, str(error)) from error


@contextmanager
def as_policy_fault() -> Iterator[None]:
    """Around a call to a policy's own code. Whatever breaks in it, even by `sys.exit`, is its fault."""
    try:
        yield
    except OutageError as outage:
        if isinstance(outage, PolicyOutageError):
            raise
        raise PolicyOutageError(str(outage)) from outage
    except (PolicyFaultError, BudgetSpentError):
        raise
    except FaultError as fault:
        raise PolicyFaultError(str(fault)) from fault
    except (ProctorError, AttemptError):
        raise
    except (Exception, SystemExit) as error:
        raise PolicyFaultError(f"The policy raised {described(error)}.") from error


def described(error: BaseException) -> str:
    """An error of someone else's code, in a line that is fit to store and print, with where it was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)] or frames
    where = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    words = "".join(c if c.isprintable() else " " for c in str(error)[:_LONGEST_ERROR_SHOWN]).rstrip(". ")
    return f"{type(error).__name__}{where}{': ' if words else ''}{words}"


@contextmanager
def as_unfit(summary: str) -> Iterator[None]:
    """In mid-run, an error that names its policy would tell an operator whose attempt is next."""
    try:
        yield
    except UnfitPolicyError:
        raise
    except ProctorError as error:
        raise UnfitPolicyError(
            summary, error.details if isinstance(error, PolicyError) else str(error)
        ) from None
