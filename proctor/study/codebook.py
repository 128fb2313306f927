"""How failures are named: each mode's key and meaning, and which mode wins when several apply."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from proctor.core.errors import unknown
from proctor.core.values import Frozen

MODE_KEYS = tuple("1234567890xyjkqw")
"""The keyboard keys that pages reserve for failure modes."""


class CodebookRules(Frozen):
    """A codebook's version, and its rules for choosing between failure modes."""

    version: str = ""
    precedence: tuple[str, ...] = ()
    """Which mode to choose when several apply, as sentences. The strongest rule comes first."""
    mode_of_condition: dict[str, str] = {}
    """Conditions with a fixed failure mode.

    Every failure in one has that mode, and no failure elsewhere does.
    """


class CodebookMode(Frozen):
    """A failure mode as a rater sees it, with its keyboard key."""

    id: str
    title: str
    key: str
    """Empty if there are more modes than keys."""
    meaning: str


class ModeAndFlags(NamedTuple):
    """A failure's primary mode and its secondary modes."""

    mode: str
    flags: tuple[str, ...]


class Codebook(CodebookRules):
    """The failure modes that a rater can choose from, with the rules for choosing."""

    modes: tuple[CodebookMode, ...]

    @property
    def edition(self) -> str:
        """The version and a digest, which differs if a lab changed the codebook and kept its version."""
        digest = hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()
        return f"{self.version or 'unversioned'} ({digest[:6]})"

    def offered(self, condition: str) -> tuple[CodebookMode, ...]:
        """The modes to choose from, without those that belong to other conditions."""
        elsewhere = set(self.mode_of_condition.values()) - {self.mode_of_condition.get(condition)}
        return tuple(mode for mode in self.modes if mode.id not in elsewhere)

    def apply(self, condition: str, mode: str, flags: Iterable[str] = ()) -> ModeAndFlags:
        """The mode and flags to store for a failure.

        If the condition fixes the mode, the chosen mode becomes a flag.
        """
        offered = [code.id for code in self.offered(condition)]
        named = [name for name in dict.fromkeys([mode, *flags]) if name]
        for name in named:
            if name not in offered:
                raise unknown("failure mode for this trial:", name, offered)
        primary = self.mode_of_condition.get(condition, mode)
        return ModeAndFlags(primary, tuple(name for name in named if name != primary))
