import socket
from contextlib import ExitStack

import pytest

from tests.emulators.fixtures import servos

__all__ = ["servos"]


@pytest.fixture
def start():
    """Starts a server, and stops it when the test ends."""
    with ExitStack() as stack:

        def start(kind, *arguments, **options):
            server = kind(*arguments, **options)
            stack.callback(server.close)
            return server

        yield start


@pytest.fixture
def nobody():
    """An address that is held for the test, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
