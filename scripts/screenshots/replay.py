"""docs/images/replay.jpg: a replay in the report of a small study on the campus."""

from pathlib import Path
from tempfile import TemporaryDirectory

import proctor
from scripts.screenshots.saving import IMAGES, page_at

WALKS = [
    "protocol=campus_nav",
    "protocol.cases.count=2",
    "protocol.cases.matched=1",
    "protocol.refining.similarity_model=null",
]


def main() -> None:
    with TemporaryDirectory() as folder:
        study = Path(folder, "walk")
        proctor.run(study, ["oracle"], WALKS)
        with page_at(proctor.report(study).index.as_uri()) as page:
            page.locator("#section-settings td a").first.click()
            page.get_by_label("Step", exact=True).press("ArrowRight")
            page.wait_for_timeout(1500)  # For the pictures to arrive.
            page.get_by_role("dialog").screenshot(path=IMAGES / "replay.jpg", quality=85)


if __name__ == "__main__":
    main()
