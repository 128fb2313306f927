"""Who may reach a page. It can move a robot, so no other site that the browser has open may."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from proctor.core.limits import PAGE_MESSAGE_BYTES

_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # The next study is served from the same address, with the same file names.
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


@dataclass(frozen=True)
class Gate:
    """ASGI middleware. Without a token it answers only to a loopback name."""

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
            return "This page needs its token. Open the whole address that Proctor printed."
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
