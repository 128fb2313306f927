"""Entering and leaving Play mode through the Unity Editor's HTTP endpoint, and starting the Editor."""

import logging
import os
import re
import subprocess
import time
from pathlib import Path

import httpx

from proctor.core.errors import FaultError, ProctorError
from proctor.sim.city.unity.settings import UnitySettings

log = logging.getLogger(__name__)

_SECRET_VARIABLE = re.compile(r"(?!UNITY_).*_(KEY|TOKEN)|LLM_EXTRA_HEADERS")


class UnityEditor:
    """Controls the Unity Editor's Play mode over HTTP, and launches the Editor if none answers."""

    def __init__(self, settings: UnitySettings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None
        self._answering = False
        self._ready_at_s = 0.0
        # Its listener goes down with every reload of scripts, and a proxy could not reach it at all.
        self._client = httpx.Client(
            timeout=settings.request_timeout_s, trust_env=False, headers={"Connection": "close"}
        )

    def wait_after_stop(self) -> None:
        """Wait out what is left of the pause that follows a stop."""
        time.sleep(max(self._ready_at_s - time.monotonic(), 0))

    def play(self) -> None:
        if self._settings.stop_first and not self._answering and not self._post("stop"):
            self._answering = True
            self._start_pause()
        self.wait_after_stop()
        for attempt in range(self._settings.max_attempts):
            self._pause_before(attempt)
            if not (problem := self._post("play")):
                self._answering = True
                return
            if self._is_absent():
                self._launch(problem)
        self._answering = False
        raise FaultError(f"The Unity Editor at {self._settings.url} would not enter Play mode: {problem}.")

    def stop(self, *, retry: bool = True) -> None:
        """Leaves Play mode. A failure is only logged, because a leftover run is ended at its next request."""
        if not self._answering:
            return
        for attempt in range(self._settings.max_attempts if retry else 1):
            self._pause_before(attempt)
            if not (problem := self._post("stop")):
                break
        else:
            log.warning("The Unity Editor would not leave Play mode: %s.", problem)
        self._start_pause()

    def close(self) -> None:
        self._client.close()
        if self._process and self._settings.quit_editor:
            self._process.terminate()
            try:
                self._process.wait(self._settings.quit_timeout_s)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def _start_pause(self) -> None:
        pause_s = self._settings.post_stop_delay_s + self._settings.restart_delay_s
        self._ready_at_s = time.monotonic() + pause_s

    def _post(self, command: str) -> str:
        """Returns what went wrong, if anything."""
        try:
            status = self._client.post(f"{self._settings.url.rstrip('/')}/{command}").status_code
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return str(error) or type(error).__name__
        return "" if status == httpx.codes.OK else f"HTTP {status}"

    def _pause_before(self, attempt: int) -> None:
        if attempt:
            doubled_s = self._settings.retry_base_delay_s * 2 ** min(attempt - 1, 32)
            time.sleep(min(doubled_s, self._settings.retry_max_delay_s))

    def _is_absent(self) -> bool:
        """Whether the Editor must be launched. One that has answered before is assumed to be reloading."""
        if self._process is None:
            return not self._answering
        if (code := self._process.poll()) is not None and not self._answering:
            # A launcher script may leave the Editor running and return at once.
            if code:
                raise ProctorError(
                    f"The Unity Editor quit with status {code} before it answered. Open "
                    f"{self._settings.project} in it by hand to see why."
                )
            return False
        return bool(code)

    def _launch(self, problem: str) -> None:
        settings = self._settings
        if not settings.editor:
            raise ProctorError(
                f"No Unity Editor answers at {settings.url}: {problem}. Open the 360CityArena project in "
                "the Editor, or give the Editor's path (--unity-path) so that Proctor can start it."
            )
        project = Path(settings.project).resolve()
        if not project.is_dir():
            raise ProctorError(
                f"There is no Unity project at {project}. Give its path (--unity-project-path)."
            )
        log.info("Starting the Unity Editor on %s.", project)
        try:
            self._process = subprocess.Popen(
                [settings.editor, "-projectPath", project, *settings.editor_arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={name: text for name, text in os.environ.items() if not _SECRET_VARIABLE.fullmatch(name)},
                start_new_session=True,  # Ctrl-C is meant for the run.
            )
        except OSError as error:
            raise ProctorError(
                f"Cannot start the Unity Editor {settings.editor}: {error.strerror}. Check its path."
            ) from None
        self._answering = False
        time.sleep(settings.startup_delay_s)
