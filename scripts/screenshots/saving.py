"""What the screenshot scripts share."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from tests.browser import OFFLINE
from tests.console.programs import serving

IMAGES = Path(__file__).parents[2] / "docs" / "images"
_PATIENCE_MS = 300_000


@contextmanager
def page_at(url: str) -> Iterator[Page]:
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.set_default_timeout(_PATIENCE_MS)
        page.goto(url)
        yield page


@contextmanager
def page_of(folder: str, *command: str) -> Iterator[Page]:
    """Runs the command in the folder, and opens its page."""
    with serving(folder, *command) as program, page_at(program.url) as page:
        yield page


def save(page: Page, name: str) -> None:
    page.wait_for_timeout(1500)  # For the pictures to arrive.
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(IMAGES / f"{name}.png", optimize=True)
