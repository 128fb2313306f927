"""docs/images/review.png: demonstrations on the twin, some of them spoiled, with the one that pauses."""

from pathlib import Path
from tempfile import TemporaryDirectory

import proctor
from proctor.engine.config import rig_spec
from proctor.engine.overrides import resolve
from scripts.screenshots.saving import page_of, save
from tests.datasets.spoiling import spoil

TASK = ["protocol=pick_place", "rig=twin_small", "protocol.demonstrations=16"]
TASK += ["rig.spec.cameras.wrist.width=320", "rig.spec.cameras.wrist.height=240"]


def main() -> None:
    with TemporaryDirectory() as folder:
        proctor.collect(Path(folder, "sound"), TASK, policy="oracle")
        spoil(Path(folder, "sound"), Path(folder, "demos"), rig_spec(resolve(TASK)), count=5, seed=0)
        with page_of(folder, "review", "demos") as page:
            page.get_by_text("16 episodes").wait_for()
            page.get_by_role("button", name="Drop").click()
            page.get_by_text("Saved: dropped").wait_for()
            page.get_by_role("button", name="It is idle").first.click()
            page.locator(".reasons", has_text="It is idle").wait_for()
            scrubber = page.get_by_label("Frame", exact=True)
            scrubber.fill("25")
            scrubber.blur()
            save(page, "review")


if __name__ == "__main__":
    main()
