"""The page at which a person takes a model's place: it shows each prompt, and waits for their reply."""

import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from queue import Empty, SimpleQueue
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import ValidationError

from proctor.agents.human import LONGEST_TYPED_TEXT, PersonChoice, ReplyForm, ResumedPerson, steps_played
from proctor.agents.loop import prompt_parts
from proctor.arm.operator import Leave
from proctor.console.channel import Channel, Command
from proctor.console.server import Address, serve
from proctor.core.chat import Model, Picture, Prompt, Reply
from proctor.core.errors import ModelClosedError, ProctorError
from proctor.engine.protocol import Commit, Job, Queued, StopRule
from proctor.study.folder import Study
from proctor.study.records import Attempt

_POLL_S = 0.1
_SILENCE_S = 10
LEFT = "The person left during a trial. The same command takes it up from that step."


class PlayPage(StopRule):
    """A person's page. As a stop rule it waits for them between trials, and ends the run when they leave.

    The program holds all of the state and waits for as long as it takes, so a lost page changes nothing.
    The page is sent the prompt and no more: never a pose, a trial's id or a verdict.
    """

    _form: ReplyForm

    def __init__(self, study: Study, attempts: Sequence[Attempt]) -> None:
        self._study, self._attempts = study, list(attempts)
        self._commands: SimpleQueue[Command] = SimpleQueue()
        self._channel = Channel(self._commands.put, lambda: None, _SILENCE_S)
        self._closed = threading.Event()
        self._heading: dict[str, Any] = {"title": study.manifest.report.title}
        self._pictures: list[dict[str, Picture]] = [{}, {}]
        self._waits_for_start, self._notice = True, ""
        self.has_left = False
        self.router = APIRouter()
        self.router.include_router(self._channel.router)
        self.router.add_api_route("/pictures/{name}", self._picture)
        self._show("loading")

    def choose_person(self, names: Sequence[str]) -> str:
        """Asks who is playing, if several have trials left. May raise `Leave`."""
        name = names[0] if len(names) == 1 else ""
        while name not in names:
            name = str(self._wait(self._show("who", names=names), ("choose",)).get("name"))
        self._heading["person"] = name
        self._show("loading")
        return name

    def show_progress(self, played: int, total: int) -> None:
        self._heading |= {"played": played, "total": total}

    def next_allowed(self, queue: Sequence[Queued], running: Sequence[Job]) -> int:
        if self._waits_for_start:
            self._wait(self._show("ready", notice=self._notice), ("start",))
        self._show("loading")
        return 0

    def observe(self, job: Job, commit: Commit) -> None:
        if self.has_left:
            raise Leave
        self._notice = commit.void_reason and f"The last trial was interrupted. {commit.void_reason}"
        if void := commit.outcome.void:
            self._waits_for_start = True
            self._attempts.append(
                Attempt(job.attempt, job.policy, job.trial.id, "", commit.outcome.recording, void)
            )

    def begin(self, job: Job, form: ReplyForm) -> Model:
        self._form, self._waits_for_start = form, not form.is_question
        earlier = steps_played(self._study.root, self._attempts, job)
        return ResumedPerson(self, earlier)

    def ask(self, prompt: Prompt) -> Reply:
        """Shows the prompt, and waits for a reply that can be parsed."""
        form = self._form
        # A slow page may still be asking for the last step's pictures.
        self._pictures = [{picture.name: picture for picture in prompt.pictures}, self._pictures[0]]
        step = self._show(
            "playing",
            prompt=[part for part in prompt_parts(prompt) if part.text or part.picture],
            task=form.task if form.task in prompt.text else "",
            keys=[asdict(key) for key in form.keys],
            longest_text=LONGEST_TYPED_TEXT,
            **{name: getattr(form, name) for name in ("sizes", "top_row", "has_memory", "is_question")},
        )
        began_s, refusals = time.monotonic(), 0
        while True:
            try:
                text = form.reply_to(PersonChoice.model_validate(self._wait(step, ("reply",))))
            except Leave:
                raise ModelClosedError(LEFT) from None
            except (ProctorError, ValidationError) as error:
                refusals += 1
                refusal = str(error) if isinstance(error, ProctorError) else "That reply cannot be read."
                self._channel.update(refusal=refusal, refusals=refusals)
            else:
                thought_s = time.monotonic() - began_s
                return Reply(text=text, latency_s=thought_s, model="a person", by_person=True)

    def close(self) -> None:
        """Fails the reply that is awaited, so that its attempt stores the steps played so far."""
        self._closed.set()

    def show_the_end(self, problem: str) -> None:
        self._show("closed", closed=True, study=str(self._study.root), notice=problem)
        self._channel.flush()

    def _show(self, phase: str, **details: Any) -> int:
        return self._channel.begin(self._heading | details | {"phase": phase})

    def _wait(self, step: int, accepted: Collection[str]) -> Command:
        """The next command for this step. A second press of the last step's key is dropped."""
        while not self._closed.is_set():
            with suppress(Empty):
                command = self._commands.get(timeout=_POLL_S)
                if command["do"] == "leave":
                    self.has_left = True
                    raise Leave
                if command["do"] in accepted and command["step"] == step:
                    return command
        raise ModelClosedError

    def _picture(self, name: str) -> Response:
        for pictures in self._pictures:
            if picture := pictures.get(name):
                return Response(picture.data, media_type=f"image/{picture.kind}")
        raise HTTPException(404, "That picture is no longer shown.")


@contextmanager
def open_play_page(
    study: Study, attempts: Sequence[Attempt], address: Address, tell: Callable[[str], None]
) -> Iterator[PlayPage]:
    """Serves the page for the block, which ends quietly if the person leaves."""
    page, problem = PlayPage(study, attempts), ""
    with serve("play", address, page.router) as url:
        tell(f"Play at {url}")
        try:
            with suppress(Leave):
                yield page
        except ProctorError as error:
            problem = str(error)
            raise
        finally:
            page.show_the_end(problem)
