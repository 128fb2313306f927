"""docs/images/play.jpg and label-replay.jpg: a step of campus navigation, and that failure being labelled."""

import io
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page

from scripts.screenshots.saving import IMAGES, page_of
from tests.console.test_play import press, ready

STUDY = [
    "protocol=campus_nav",
    "protocol.cases.count=10",
    "protocol.cases.matched=0",
    "protocol.refining.similarity_model=null",
    "protocol.refining.optimise_pose=false",
]


def save(page: Page, name: str) -> None:
    page.wait_for_timeout(1500)  # For the pictures to arrive.
    Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(IMAGES / f"{name}.jpg", quality=80)


def main() -> None:
    with TemporaryDirectory() as folder:
        with page_of(folder, "run", "walk", *STUDY, "--policy", "human") as page:
            ready(page, "ready")
            for keys in (["Space"], ["3", "a"], ["w"]):
                press(page, *keys)
            save(page, "play")
            for key in "wwdw":
                press(page, key)
            press(page, "x", "Enter", then="ready")
        with page_of(folder, "label", "walk") as page:
            page.get_by_label("Your name").fill("rater-a")
            page.keyboard.press("Enter")
            page.get_by_label("Step", exact=True).fill("3")
            save(page, "label-replay")


if __name__ == "__main__":
    main()
