"""Serves one page from a thread, beside the loop that drives the robot."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles

from proctor.console.access import Gate, is_loopback
from proctor.core.errors import ProctorError
from proctor.core.limits import PAGE_MESSAGE_BYTES

_STATIC = Path(__file__).parent / "static"
_TOKEN_VARIABLE = "PROCTOR_TOKEN"
_MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    """0 takes any free one."""


@contextmanager
def serve(page: str, address: Address, *routers: APIRouter) -> Iterator[str]:
    """Serve `static/PAGE/index.html` and the routes behind it. Yields the address to open.

    A route that raises `ProctorError` answers 400, with the message as `detail`.
    """
    token = None if is_loopback(address.host) else _token()
    config = uvicorn.Config(
        Gate(_app(page, routers), address.host, token),
        log_config=None,
        log_level="error",
        lifespan="off",
        proxy_headers=False,
        ws="websockets-sansio",
        ws_max_size=PAGE_MESSAGE_BYTES.most,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    with _listen(address) as listener:
        # Connections inherit this. Without it each small reply, such as the stop key's, waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), name="console", daemon=True)
        url = _url(address.host, listener.getsockname()[1], token)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def file_within(root: Path, relative: str) -> FileResponse:
    """A study from elsewhere may name, or link to, a file outside itself."""
    path = (root / relative).resolve()
    if not path.is_relative_to(root.resolve()) or not path.is_file():
        raise HTTPException(404, "The study has no such file.")
    return FileResponse(path)


def _app(page: str, routers: tuple[APIRouter, ...]) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/")
    def index() -> FileResponse:
        return FileResponse(_STATIC / page / "index.html")

    @app.get("/favicon.ico")
    def no_icon() -> Response:
        return Response(status_code=204)

    @app.exception_handler(ProctorError)
    def refuse(request: Request, error: ProctorError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    for router in routers:
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


def _token() -> str:
    token = os.environ.get(_TOKEN_VARIABLE) or secrets.token_urlsafe(_MIN_TOKEN_LENGTH)
    if len(token) < _MIN_TOKEN_LENGTH:
        raise ProctorError(
            f"{_TOKEN_VARIABLE} is too short. Use {_MIN_TOKEN_LENGTH} characters or more, or unset it."
        )
    return token


def _listen(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except (OSError, OverflowError) as error:
        raise ProctorError(
            f"Cannot serve the page on {address.host}, port {address.port}: {error}. "
            "Choose another --port or --host."
        ) from None


def _url(host: str, port: int, token: str | None) -> str:
    name = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}/" + (f"?{urlencode({'token': token})}" if token else "")
