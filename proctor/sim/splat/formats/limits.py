"""Whether a header's count of Gaussians can be believed, before anything is unpacked."""

from proctor.core import limits
from proctor.core.errors import ProctorError

# Real scenes take ten bytes a Gaussian or more, in every format.
_MIN_BYTES_EACH = 1
_ALWAYS_UNPACKED = 1_000_000


def check_count(count: int, stored_bytes: int) -> None:
    if count <= 0:
        raise ProctorError("it holds no Gaussians. Export the scene again.")
    limits.GAUSSIANS.check(count, "it")
    if count > max(_ALWAYS_UNPACKED, stored_bytes // _MIN_BYTES_EACH):
        raise damaged(f"it claims {count:,} Gaussians in only {stored_bytes:,} bytes")


def damaged(evidence: object) -> ProctorError:
    return ProctorError(f"it is cut short or damaged ({evidence}). Download or export it again.")
