"""The websocket between a page and a robot's loop: state goes out, and one page's commands come in."""

import asyncio
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, WebSocket, WebSocketDisconnect
from pydantic import TypeAdapter, ValidationError

from proctor.console.page_data import as_json

type Command = dict[str, Any]
"""What a page sent. Its `do` names the command."""

_COMMAND = TypeAdapter(dict[str, Any])
_PING_S = 0.25
_FLUSH_POLL_S = 0.01


@dataclass(eq=False)
class _Page:
    name: str | None
    """Its own choice, which it also sends with each request."""
    silent_s: float = 0.0
    told_step: int = 0
    hidden: bool = False
    wake: asyncio.Event = field(default_factory=asyncio.Event)


class Channel:
    """The websocket that a session's pages share.

    The first page to connect has control. Others watch, and can only stop the arm or take control.
    The callbacks run on the server's thread and must not block. `on_lost` is called whenever the page in
    control closes, is hidden, hands over or is silent for `silence_s`.
    """

    def __init__(
        self, on_command: Callable[[Command], None], on_lost: Callable[[], None], silence_s: float = 1.5
    ) -> None:
        self._on_command, self._on_lost, self._silence_s = on_command, on_lost, silence_s
        self._lock = threading.Lock()
        self._state: dict[str, Any] = {}
        # Starts from the time, so that no key meant for the last run lands in this one.
        self._step = time.time_ns() // 1_000_000
        self._pages: list[_Page] = []
        self._controller: _Page | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self.router = APIRouter()
        self.router.add_api_websocket_route("/link", self._serve)

    @property
    def attended(self) -> bool:
        """A page in view has control, and so a stop key."""
        page = self._controller
        return page is not None and not page.hidden

    def refuse_a_watcher(self, proctor_page: Annotated[str, Header()] = "") -> None:
        """A dependency for the routes that only the page in control may use."""
        page = self._controller
        if page is None or page.name != proctor_page:
            raise HTTPException(403, "This page only watches. Take control first.")

    def begin(self, state: Mapping[str, Any]) -> int:
        """Replace the state, and return its number. Commands for an earlier one are dropped, but `stop`."""
        with self._lock:
            self._state, self._step = dict(state), self._step + 1
        self._wake_pages()
        return self._step

    def update(self, **changes: Any) -> None:
        with self._lock:
            self._state = self._state | changes
        self._wake_pages()

    def flush(self) -> None:
        """Wait until every page has been sent this step, or is lost. A closing server would not."""
        while any(page.told_step != self._step for page in tuple(self._pages)):
            time.sleep(_FLUSH_POLL_S)

    def _wake_pages(self) -> None:
        for page in tuple(self._pages):
            if self._loop:
                with suppress(RuntimeError):  # The server has just shut down.
                    self._loop.call_soon_threadsafe(page.wake.set)

    async def _serve(self, socket: WebSocket) -> None:
        await socket.accept()
        self._loop, page = asyncio.get_running_loop(), _Page(socket.query_params.get("page"))
        self._pages.append(page)
        self._controller = self._controller or page
        tasks = [
            asyncio.create_task(job)
            for job in (self._speak(socket, page), self._listen(socket, page), self._until_silent(page))
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            self._pages.remove(page)
            if self._controller is page:
                self._give_control(None)
        for task in done:
            with suppress(WebSocketDisconnect):
                task.result()

    async def _speak(self, socket: WebSocket, page: _Page) -> None:
        """A browser slows a hidden page's timers but not its messages, so the page answers ours."""
        told = ""
        while True:
            page.wake.clear()
            with self._lock:
                news: dict[str, Any] = {
                    "step": self._step,
                    "state": self._state,
                    "controlling": self._controller is page,
                }
            text = as_json(news)
            await socket.send_text("{}" if text == told else text)
            told, page.told_step = text, news["step"]
            with suppress(TimeoutError):
                await asyncio.wait_for(page.wake.wait(), _PING_S)

    async def _listen(self, socket: WebSocket, page: _Page) -> None:
        """Ends at a message that is no command, and so the arm holds as for any lost page."""
        while command_text := (await socket.receive()).get("text"):
            page.silent_s = 0.0
            try:
                command = _COMMAND.validate_json(command_text)
            except ValidationError:
                return
            if not isinstance(action := command.get("do"), str | None):
                return
            was_hidden, page.hidden = page.hidden, action == "away"
            if page.hidden:
                if self._controller is page and not was_hidden:
                    self._on_lost()
            elif action == "take_control" and self._controller is not page:
                self._give_control(page)
            elif action == "stop" or (
                action and self._controller is page and command.get("step") == self._step
            ):
                self._on_command(command)

    async def _until_silent(self, page: _Page) -> None:
        """Counts pings and not the clock, so that a pause of our own is not blamed on the page."""
        while page.silent_s < self._silence_s:
            page.silent_s += _PING_S
            await asyncio.sleep(_PING_S)

    def _give_control(self, page: _Page | None) -> None:
        before, self._controller = self._controller, page
        if before is not None:
            self._on_lost()
        self._wake_pages()
