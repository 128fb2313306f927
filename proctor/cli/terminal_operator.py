"""A person at the terminal: they build each scene, watch the arm and give the verdict."""

import getpass
import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.progress import Progress
from rich.prompt import Prompt

from proctor.cli.output import console, say
from proctor.core.errors import ProctorError
from proctor.eval_protocols.operator import Controls
from proctor.study.folder import Study
from proctor.study.records import Recording, Trial, Verdict, Void

_POLL_S = 0.05


class TerminalOperator:
    def __init__(self, root: Path, bar: Progress) -> None:
        self._root, self._bar = root, bar

    def set_up(self, trial: Trial) -> None:
        say(f"\nBuild the scene of {trial.id}: {trial.tags.get('scene', '')}")
        say(f"The policy will be told: {trial.instruction}")
        self._ask("Press Enter when your hands are clear", "The arm was not started.")

    @contextmanager
    def watching(self, controls: Controls) -> Iterator[None]:
        if not sys.stdin.isatty():
            yield
            return
        say("Space stops the arm." + (" Enter ends the rollout early." if controls.end else ""))
        keyboard, over = sys.stdin.fileno(), threading.Event()
        before = termios.tcgetattr(keyboard)
        tty.setcbreak(keyboard)  # This also discards what was typed ahead.
        listener = threading.Thread(target=_listen, args=(keyboard, controls, over))
        listener.start()
        try:
            yield
        finally:
            over.set()
            listener.join()
            with suppress(termios.error):  # The terminal may have hung up.
                termios.tcsetattr(keyboard, termios.TCSAFLUSH, before)

    def judge(self, trial: Trial, recording: Recording) -> Verdict | Void:
        say(f"\n{trial.id}: {trial.instruction}")
        if answer := trial.tags.get("answer"):
            say(f"Expected: {answer}")
        for camera, video in recording.videos.items():
            say(f"{camera}: {self._root / video}")
        if recording.stopped:
            say("The arm was stopped. If the policy made that necessary, it is a failure and not a void.")
        unanswered = "No verdict was typed. The rollout is saved."
        choice = self._ask("Success, failure or void", unanswered, ["s", "f", "v"])
        if choice == "v":
            return Void(cause="operator", reason=self._ask("Reason", unanswered) or "No reason was given.")
        modes = [mode.id for mode in Study.open(self._root).manifest.report.vocabulary.failure_modes]
        mode = self._ask("Failure mode, or Enter to skip", unanswered, [*modes, ""]) if choice == "f" else ""
        return Verdict(
            success=choice == "s", author=getpass.getuser(), author_kind="person", failure_mode=mode
        )

    def _ask(self, question: str, unanswered: str, choices: list[str] | None = None) -> str:
        self._bar.stop()
        try:
            return Prompt.ask(question, console=console, choices=choices, case_sensitive=False)
        except EOFError:
            raise ProctorError(f"{unanswered} Resume in a terminal.") from None
        finally:
            self._bar.start()


def _listen(keyboard: int, controls: Controls, over: threading.Event) -> None:
    while not over.is_set():
        if not select.select([keyboard], [], [], _POLL_S)[0]:
            continue
        keys = b""
        with suppress(OSError):
            keys = os.read(keyboard, 64)
        # No keys means that the terminal has gone, and with it the means of stopping.
        if not keys or b" " in keys:
            controls.stop()
            return
        if b"\n" in keys and controls.end:
            controls.end()
