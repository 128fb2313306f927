"""docs/images/report.png and replay.jpg: the reports of two small studies, on the twin and on the campus."""

from pathlib import Path
from tempfile import TemporaryDirectory

import proctor
from scripts.screenshots.saving import IMAGES, page_at, save

MATCHED = ["protocol.conditions=[ood,direct]", "protocol.fraction=0.3", "record=false"]
WALKS = [
    "protocol=campus_nav",
    "protocol.cases.count=2",
    "protocol.cases.matched=1",
    "protocol.refining.similarity_model=null",
]


def report_of(study: Path, policies: list[str], overrides: list[str]) -> str:
    proctor.run(study, policies, overrides)
    return proctor.report(study).index.as_uri()


def main() -> None:
    with TemporaryDirectory() as folder:
        with page_at(report_of(Path(folder, "baselines"), ["oracle", "literal"], MATCHED)) as page:
            page.locator("#conclusions").evaluate("(section) => section.scrollIntoView()")
            save(page, "report")
        with page_at(report_of(Path(folder, "walk"), ["oracle"], WALKS)) as page:
            page.locator("#section-settings td a").first.click()
            page.get_by_label("Step", exact=True).press("ArrowRight")
            page.wait_for_timeout(1500)  # For the pictures to arrive.
            page.get_by_role("dialog").screenshot(path=IMAGES / "replay.jpg", quality=85)


if __name__ == "__main__":
    main()
