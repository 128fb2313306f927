"""docs/images/tutorial-*.png and report.png: the tutorial's rehearsal, run with the page's own command."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

from scripts.screenshots.saving import page_at, save
from tests.console.operating import PATIENT_PAGE, at, press, sign_in, start
from tests.console.programs import serving
from tests.docs.pages import PAGES, ROOT, blocks

_FOUR_SECONDS_OR_MORE = re.compile(r"^([4-9]|\d\d)$")


def rehearsal() -> list[str]:
    commands = (words for block in blocks(PAGES["tutorial"]) for words in block.commands)
    return next(words[1:] for words in commands if words[:2] == ["proctor", "compare"])


def operate(page: Page) -> None:
    """`Sweep` topples the bottle from every start position, and only `Sweep` goes home."""
    sign_in(page)
    at(page, "set_up")
    save(page, "tutorial-set-up")
    verdict_is_saved = False
    while at(page, "set_up", "finish") == "set_up":
        start(page)
        page.locator("#elapsed").get_by_text(_FOUR_SECONDS_OR_MORE).wait_for()
        press(page, "Space", "End early")
        at(page, "verdict")
        toppled = page.get_by_text("Ended at home").is_visible()
        if toppled and not verdict_is_saved:
            page.wait_for_function("() => [...document.querySelectorAll('video')].some((v) => v.ended)")
            save(page, "tutorial-verdict")
            verdict_is_saved = True
        press(page, *(("3", "topple") if toppled else ("1", "reach")))
    press(page, "Enter", "Finish")


def main() -> None:
    with TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "docs/examples", Path(folder, "docs/examples"))
        command = rehearsal()
        with serving(folder, *command, *PATIENT_PAGE) as program, page_at(program.url) as page:
            operate(page)
            assert program.process.wait() == 0, program.output
            page.goto(Path(folder, command[1], "report/index.html").as_uri())
            save(page, "report")


if __name__ == "__main__":
    main()
