"""Registering the table, in Chromium, on the twin's pictures."""

import json
from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
from fastapi import APIRouter, Response
from playwright.sync_api import expect

from proctor.arm.reset_check.changes import changes
from proctor.arm.reset_check.overlay import MAT, item_figure
from proctor.console.channel import Channel
from proctor.console.server import Address, serve
from proctor.console.table import table_router
from proctor.core.tabletop import Scene
from proctor.eval_protocols.sheet.positions import layouts
from proctor.eval_protocols.sheet.regions import parse_regions
from tests.arm.resets import (
    SIZE,
    Photographer,
    Stand,
    click_marks,
    on_screen,
    planned_scenes,
    true_marks,
    true_pixels,
)
from tests.waiting import PATIENCE_S

pytestmark = pytest.mark.slow

_HOST_PAGE = """<!doctype html><link rel="stylesheet" href="/static/console.css">
<main></main><script type="module" src="/host.js"></script>"""
_HOST_SCRIPT = """import { connect } from "/static/link.js";
import { tablePanel } from "/static/table/panel.js";
connect(() => {});
document.querySelector("main").append(tablePanel());"""
_COVERED = """async (states) => {
  const { drawing, SIDES } = await import("/static/table/drawing.js");
  const box = (node) => node.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return states.flatMap((state) => Object.keys(SIDES).flatMap((side) => {
    const plan = document.body.appendChild(drawing(state, side));
    const bodies = [...plan.querySelectorAll(".body")].map(box);
    const names = [...plan.querySelectorAll(".name")];
    const covering = names.filter((name) => bodies.some((body) => meet(box(name), body)));
    plan.remove();
    return covering.map((name) => name.textContent);
  }));
}"""
_POST = """async ([path, body]) =>
  (await import("/static/dom.js")).request(path, body).catch((error) => error.message)"""


def host():
    router = APIRouter()
    router.add_api_route("/host", lambda: Response(_HOST_PAGE, media_type="text/html"))
    router.add_api_route("/host.js", lambda: Response(_HOST_SCRIPT, media_type="text/javascript"))
    return router


def test_an_operator_registers_the_table_and_is_warned_of_a_wrong_reset_and_a_bump(
    tmp_path, new_page, expected_errors
):
    expected_errors += ["status of 400.*/table/registration", "status of 403.*/table/"]
    rng, planned = np.random.default_rng(0), planned_scenes(0, "protocol.tasks=[ordinal_position]")
    scene = next(scene for scene in planned if len(scene.placements) == 3)
    first = scene.placements[0]
    marked_up = first.model_copy(update={"item": first.item.model_copy(update={"name": "<i>lot</i>"})})
    scene = scene.model_copy(update={"placements": (marked_up, *scene.placements[1:])})
    without_first = scene.model_copy(update={"placements": scene.placements[1:]})
    stand = Stand(tmp_path)
    channel = Channel(lambda command: None, lambda: None, PATIENCE_S)
    routers = channel.router, table_router(stand.table, channel), stand.live.router, host()
    with closing(Photographer()) as camera, serve("table", Address("127.0.0.1", 0), *routers) as url:
        stand.show(scene, camera.photograph(scene, rng))
        page = new_page(url + "host")
        expect(page.locator("body")).to_have_attribute("data-link", "controlling")
        status = page.get_by_role("status")
        expect(page.locator(".steps li").first).to_contain_text("Add <i>lot</i> at")

        page.keyboard.press("m")
        click_marks(page, np.roll(true_marks(), -2, axis=0))
        expect(status).to_contain_text("The first click seems to be on mark 3")
        click_marks(page, true_marks() + rng.uniform(-5, 5, (4, 2)))
        expect(page.locator(".overlay .place")).to_have_count(3)
        page.reload()
        expect(page.locator(".overlay .place")).to_have_count(3)
        for placed, outline in zip(scene.placements, page.locator(".overlay .place").all(), strict=True):
            box = outline.bounding_box()
            (truly,) = on_screen(page, true_pixels([(placed.x_m, placed.y_m, 0)]))
            assert (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) == pytest.approx(truly, abs=3)

        def first_item_is_right_of_the_robot():
            item, robot = (page.locator(f".plan {part}").first.bounding_box() for part in (".body", ".base"))
            return item["x"] + item["width"] / 2 > robot["x"] + robot["width"] / 2

        assert first_item_is_right_of_the_robot() == (first.y_m > 0)
        page.keyboard.type("vv")
        expect(page.get_by_role("button", name="You are behind the robot")).to_be_visible()
        assert first_item_is_right_of_the_robot() == (first.y_m < 0)

        stand.table.start()
        stand.show(scene, camera.photograph(without_first, rng))
        expect(status).to_contain_text("differs from the first photograph at the <i>lot</i>")
        expect(page.locator(".overlay .patch")).to_have_count(1)
        expect(page.locator(".photograph")).to_have_js_property("naturalWidth", SIZE[0])
        page.keyboard.press("p")
        page.get_by_role("button", name="Again, if the table is right").click()
        expect(status).to_contain_text("Matches the first photograph")

        stand.see(camera.photograph(without_first, rng, turn_deg=(0, 1, 0)))
        expect(status).to_contain_text("The camera or the mat has moved")

        page.keyboard.press("m")
        other = new_page(url + "host")
        other.get_by_role("button", name="Take control").click()
        expect(page.locator(".tools button")).to_have_text(["VYou are behind the robot", "OOverlay"])
        for path, body in (("registration", {"clicks_px": None}), ("photograph", {"showing": 2})):
            assert (
                page.evaluate(_POST, [f"/table/{path}", body])
                == "This page only watches. Take control first."
            )
        other.close()
        page.get_by_role("button", name="Take control").click()
        page.get_by_role("button", name="Register again").click()
        page.keyboard.press("p")
        expect(status).to_contain_text("The mat's marks are in view")

        stand.see(rng.integers(0, 256, (*SIZE[::-1], 3), np.uint8))
        page.keyboard.press("p")
        expect(status).to_contain_text("A new scene")
        expect(page.get_by_role("button", name="Register the table")).to_be_visible()

        # An own task, with no registration: a ruler is enough, also when the same scene comes again.
        layout = next(layouts(parse_regions("<i>sock: F7, 8x5 cm, turn 30"), 0, "trials"))
        own = Scene(table=scene.table, placements=layout, has_bowl=False)
        for verb in ("Add", "Check"):
            stand.table.show(own, words="Shut the drawer.")
            expect(page.locator(".steps li").last).to_have_text(
                f"{verb} <i>sock in F7: 22.5 cm ahead, 7.5 cm right, 30° anticlockwise"
            )
            stand.table.start()
        expect(page.locator(".steps li").first).to_have_text("Shut the drawer.")
        expect(page.locator(".plan .bowl")).to_have_count(0)

        # The most crowded drawings, which also show what is to be removed.
        crowded = sorted(planned_scenes(0, "protocol.fraction=0.2"), key=lambda s: -len(s.placements))[:30]
        steps = (changes(before.placements, after.placements) for before, after in pairwise(crowded))
        states = [{"mat": MAT, "items": [item_figure(step, None) for step in each]} for each in steps]
        assert page.evaluate(_COVERED, json.loads(json.dumps(states))) == []
