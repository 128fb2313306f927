"""Serves one page from a thread, beside the loop that drives the robot."""

import ipaddress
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
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from proctor.core.errors import ProctorError
from proctor.core.limits import PAGE_MESSAGE_BYTES

_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # The next study is served from the same address, with the same file names.
    "cache-control": "no-store",
}

_STATIC = Path(__file__).parent / "static"
_TOKEN_VARIABLE = "PROCTOR_TOKEN"
_MIN_TOKEN_LENGTH = 16


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


@dataclass(frozen=True)
class AccessControl:
    """ASGI middleware that refuses other sites. Without a token it answers only to a loopback name."""

    app: ASGIApp
    host: str
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self._answerer(HTTPConnection(scope))(scope, receive, send_with_headers)

    def _answerer(self, request: HTTPConnection) -> ASGIApp:
        is_http = request.scope["type"] == "http"
        if refusal := self._refusal(request):
            return PlainTextResponse(refusal, 403) if is_http else WebSocketClose()
        if "transfer-encoding" in request.headers:
            return JSONResponse({"detail": "A request must state its length."}, 411)
        if int(request.headers.get("content-length", 0)) > PAGE_MESSAGE_BYTES.most:
            return JSONResponse({"detail": PAGE_MESSAGE_BYTES.refusal("This")}, 413)
        if is_http and self.token and "token" in request.query_params:
            # The token moves to a cookie, and so out of the address bar and any screenshot.
            redirect = RedirectResponse("/", 303)
            redirect.set_cookie(_cookie_name(request), self.token, httponly=True, samesite="lax")
            return redirect
        return self.app

    def _refusal(self, request: HTTPConnection) -> str:
        headers = request.headers
        if not self._answers_to(_host_name(headers.get("host", ""))):
            return "Proctor does not answer to this host name. Use the address that it printed."
        own_origin = f"http://{headers['host']}"
        from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        follows_a_link = headers.get("sec-fetch-dest") == "document" and request.scope["path"] == "/"
        if headers.get("origin", own_origin) != own_origin or (from_elsewhere and not follows_a_link):
            return "Proctor answers only its own page."
        offered = request.query_params.get("token") or request.cookies.get(_cookie_name(request), "")
        if self.token and not secrets.compare_digest(offered.encode(), self.token.encode()):
            return "This page needs Proctor's present token. Open the new address that it printed, whole."
        return ""

    def _answers_to(self, name: str) -> bool:
        """Any other name could be another site's, pointed at this machine."""
        if self.token is None:
            return is_loopback(name)
        machine = socket.gethostname().lower()
        own_names = ("localhost", self.host.lower(), machine, f"{machine}.local")
        return name in own_names or _ip_address(name) is not None


def _host_name(header: str) -> str:
    name, _, port = header.rpartition(":")
    return (name if port.isdigit() else header).strip("[]").lower()


def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _cookie_name(request: HTTPConnection) -> str:
    """A browser shares a host's cookies among its ports."""
    return f"proctor_{request.scope['server'][1]}"


@dataclass(frozen=True)
class Address:
    """Where a page is served."""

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
        AccessControl(_app(page, routers), address.host, token),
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
