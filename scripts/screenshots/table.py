"""docs/images/table*.png: registering the table, and the changes to the next scene, on the twin."""

from tempfile import TemporaryDirectory

from scripts.screenshots.saving import page_of, save
from tests.arm.resets import click_marks, true_marks
from tests.console.operating import PATIENT_PAGE, at, press, sign_in, start

STUDY = ["judge=operator", "+rig.mat=true", "protocol.tasks=[object_state]", "protocol.fraction=0.2"]


def main() -> None:
    command = ["run", "cups", "--policy", "still", *STUDY, "protocol.time_limit_s=1", *PATIENT_PAGE]
    with TemporaryDirectory() as folder, page_of(folder, *command) as page:
        sign_in(page)
        press(page, "m", "Register the table")
        click_marks(page, true_marks()[:2])
        save(page, "table-registering")
        click_marks(page, true_marks()[2:])
        page.locator(".overlay .place").first.wait_for()
        while not page.locator(".steps .remove").count():
            start(page)
            at(page, "verdict")
            press(page, "s", "Success")
            at(page, "set_up")
            page.wait_for_timeout(1500)
        save(page, "table")


if __name__ == "__main__":
    main()
