"""A person's verdicts, asked for at the terminal."""

import getpass
from pathlib import Path

from rich.progress import Progress
from rich.prompt import Prompt

from proctor.cli.output import console, say
from proctor.core.errors import ProctorError
from proctor.study.folder import Study
from proctor.study.records import Recording, Trial, Verdict, Void


class TerminalJudge:
    def __init__(self, root: Path, bar: Progress) -> None:
        self._root, self._bar = root, bar

    def judge(self, trial: Trial, recording: Recording) -> Verdict | Void:
        self._bar.stop()
        say(f"\n{trial.id}: {trial.instruction}")
        if answer := trial.tags.get("answer"):
            say(f"Expected: {answer}")
        for camera, video in recording.videos.items():
            say(f"{camera}: {self._root / video}")
        try:
            return self._ask()
        except EOFError:
            raise ProctorError(
                "No verdict was typed. The rollout is saved: resume in a terminal to judge it."
            ) from None
        finally:
            self._bar.start()

    def _ask(self) -> Verdict | Void:
        choice = _prompt("Success, failure or void", choices=["s", "f", "v"])
        if choice == "v":
            return Void(cause="operator", reason=_prompt("Reason") or "No reason was given.")
        modes = [mode.id for mode in Study.open(self._root).manifest.report.vocabulary.failure_modes]
        mode = _prompt("Failure mode, or Enter to skip", choices=[*modes, ""]) if choice == "f" else ""
        return Verdict(
            success=choice == "s", author=getpass.getuser(), author_kind="person", failure_mode=mode
        )


def _prompt(question: str, choices: list[str] | None = None) -> str:
    return Prompt.ask(question, console=console, choices=choices, case_sensitive=False)
