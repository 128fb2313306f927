"""Works the demonstration page's keys as a person does, going only by what its drawing shows."""

import math
import re

from playwright.sync_api import expect

from tests.waiting import until

_READ = """() => {
  const numbers = (node) => node.getAttribute("transform").match(/-?[\\d.]+(e-?\\d+)?/g).map(Number);
  const view = document.querySelector(".above"), span = view.querySelector(".span");
  const bowl = view.querySelector(".bowl");
  const items = [...view.querySelectorAll(".item")].map((shape) => [
    shape.parentNode.nextSibling.textContent,
    [...numbers(shape.parentNode.parentNode), ...numbers(shape.parentNode)],
  ]);
  return {
    hand: numbers(span.parentNode),
    opening: span.getAttribute("x2") - span.getAttribute("x1"),
    height: 10 * view.querySelector(".reading").textContent.match(/-?[\\d.]+/)[0],
    holding: view.querySelector(".held") !== null,
    places: { bowl: bowl && numbers(bowl), ...Object.fromEntries(items) },
  };
}"""


def stage(page, name):
    expect(page.locator("body")).to_have_attribute("data-stage", name)
    expect(page.locator("body")).to_have_attribute("data-link", re.compile("controlling|closed"))
    expect(page.locator("button[data-guarded]:disabled")).to_have_count(0)


def look(page):
    """In millimetres and degrees, as on the screen."""
    return page.evaluate(_READ)


def hold(page, key, done):
    page.keyboard.down(key)
    until(lambda: done(look(page)))
    page.keyboard.up(key)


def steer(page, errors):
    """`errors(seen)` gives, for each pair of keys, how far there is to go in units of its tolerance."""
    down = set()

    def arrived():
        wanted = {keys[error > 0]: abs(error) for keys, error in errors(look(page)).items() if abs(error) > 1}
        far = {key for key in wanted if wanted[key] > 5}
        for key in down - far:
            page.keyboard.up(key)
        for key in far - down:
            page.keyboard.down(key)
        for key in wanted.keys() - far:
            page.keyboard.press(key)
        down.clear()
        down.update(far)
        page.wait_for_timeout(25)
        return not wanted

    # The hand trails its keys, so it has arrived only if it is still there a moment later.
    until(lambda: arrived() and (page.wait_for_timeout(200), arrived())[1])


def _towards(seen, place, tolerance_mm, behind_mm=0):
    (x, y, heading), (goal_x, goal_y, *_) = seen["hand"], seen["places"][place]
    goal_x -= behind_mm * math.cos(math.radians(heading))
    goal_y -= behind_mm * math.sin(math.radians(heading))
    return {
        ("ArrowLeft", "ArrowRight"): (goal_x - x) / tolerance_mm,
        ("ArrowUp", "ArrowDown"): (goal_y - y) / tolerance_mm,
    }


def pick_up(page, name):
    """For an object about 3 cm square."""

    def errors(seen):
        askew_deg = math.remainder(seen["places"][name][2] - seen["hand"][2], 90)
        return _towards(seen, name, 5, behind_mm=16) | {
            ("a", "d"): askew_deg / 8,
            ("s", "w"): min(max(80, seen["height"]), 120) - seen["height"] and (100 - seen["height"]) / 10,
            ("q", "e"): max(0, 60 - seen["opening"]),
        }

    steer(page, errors)
    hold(page, "s", lambda seen: seen["height"] < 14)
    hold(page, "q", lambda seen: seen["holding"])
    page.keyboard.down("q")
    hold(page, "w", lambda seen: seen["height"] > 70)
    page.keyboard.up("q")


def put_in_bowl(page):
    steer(page, lambda seen: _towards(seen, "bowl", 20))
    hold(page, "s", lambda seen: seen["height"] < 45)
    hold(page, "e", lambda seen: seen["opening"] > 55)
    page.keyboard.press("h")
