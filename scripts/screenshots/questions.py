"""docs/images/session-questions.png: the screen before the first attempt, on the emulated arm."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

from scripts.screenshots.saving import page_at, save
from tests.console.checkpoint_session import REST, compare_to_the_ranking
from tests.emulators.so101 import EmulatedArm


class _SavedError(Exception):
    """Ends the session once its picture is taken."""


def save_and_end(page: Page) -> None:
    save(page, "session-questions")
    raise _SavedError


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        EmulatedArm(Path(folder, "servos")) as servos,
        page_at("about:blank") as page,
    ):
        os.environ["XDG_CONFIG_HOME"] = folder  # Or this rig would replace the one that is remembered.
        servos.set_pose(REST)
        with suppress(_SavedError):
            compare_to_the_ranking(Path(folder), servos, lambda url: page, save_and_end)


if __name__ == "__main__":
    main()
