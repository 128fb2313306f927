"""Refusing files from a later release of Proctor, before any part of them is misread."""

from numbers import Integral

from pydantic import BeforeValidator

from proctor.core.errors import ProctorError


class NewerFormatError(ProctorError):
    """A file from a later release. It is not damaged, so nothing may mend it."""


def refuse_newer(found: object, known: int, holder: object) -> None:
    """Refuse a format version above `known`. One that is not a number is left to the reader's own checks."""
    if isinstance(found, Integral) and int(found) > known:
        raise NewerFormatError(
            f"{holder} has format version {found}, and this Proctor reads up to {known}. "
            "Upgrade Proctor to open it."
        )


def up_to(known: int, holder: str) -> BeforeValidator:
    """A validator for the `format_version` of a record that has no file of its own."""

    def checked(found: object) -> object:
        refuse_newer(found, known, holder)
        return found

    return BeforeValidator(checked)
