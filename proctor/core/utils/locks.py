"""A file lock that allows one writer at a time."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from proctor.core.errors import ProctorError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def sole_writer(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold the write lock.

    A second writer is refused at once, with the message `refusal`. The lock is released when its process
    ends.
    """
    try:
        lock = FileLock(lock_file).acquire(blocking=False)
    except Timeout:
        raise ProctorError(refusal) from None
    except OSError as error:
        raise ProctorError(
            f"Cannot write to {lock_file.parent}: {error.strerror}. Check its permissions and the disk's "
            "free space, or work on a copy."
        ) from error
    with lock:
        try:
            yield
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise ProctorError(
                f"Cannot write to {lock_file.parent}: {error.strerror}. Check the disk's free space, then "
                "run the command again. What was saved is safe."
            ) from error
