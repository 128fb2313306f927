"""Refusing what a later Proctor stored, before any of it is misread."""

from numbers import Integral

from pydantic import BeforeValidator

from proctor.core.errors import ProctorError


def refuse_newer(found: object, known: int, holder: object) -> None:
    """A version that is no number is left for the reader's own checks."""
    if isinstance(found, Integral) and int(found) > known:
        raise ProctorError(
            f"{holder} has format version {found}, and this Proctor reads up to {known}. "
            "Upgrade Proctor to open it."
        )


def up_to(known: int, holder: str) -> BeforeValidator:
    """For the `format_version` of a record that has no file of its own."""

    def checked(found: object) -> object:
        refuse_newer(found, known, holder)
        return found

    return BeforeValidator(checked)
