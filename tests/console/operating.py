"""What an operator does at the trial session's page."""

import re

from playwright.sync_api import expect

QUIET_MS = 700
PATIENT_PAGE = ["runtime.page_silence_s=120"]
"""Under this override a busy machine never passes for a lost page."""

PRESS_AT_THE_NEXT = """([phase, key]) => {
  const second = new KeyboardEvent("keydown", { key, bubbles: true });
  const follow = ({ timeStamp }) => Object.defineProperty(second, "timeStamp", { value: timeStamp + 300 });
  addEventListener("keydown", follow, { capture: true, once: true });
  new MutationObserver((_, observer) => {
    if ((document.body.dataset.phase ?? document.body.dataset.stage) !== phase) return;
    observer.disconnect();
    document.body.dispatchEvent(second);
  }).observe(document.body, { attributes: true });
}"""
"""The second half of a double press. It comes as a step appears, and is dated 0.3 s after the first half."""

PRESS_AT_ONCE = """(keys) => keys.forEach((key) =>
  document.body.dispatchEvent(new KeyboardEvent("keydown", { bubbles: true, ...key })))"""

VISIBLE_KEYS = """[...document.querySelectorAll("button[data-key]")]
  .filter((button) => button.checkVisibility()).map((button) => button.dataset.key)"""


def at(page, *phases):
    """Waits for one of these steps, and returns which it is."""
    selector = ", ".join(f"body[data-link=controlling][data-phase={phase}]" for phase in phases)
    return page.wait_for_selector(selector).get_attribute("data-phase")


def press(page, key, label):
    """Presses a key once the button that shows it is ready."""
    expect(page.locator("button[data-key]:enabled", has_text=re.compile(label)).first).to_be_visible()
    keys = page.evaluate(VISIBLE_KEYS)
    assert len(keys) == len(set(keys)), f"Two buttons share a key: {keys}"
    page.keyboard.press(key)


def press_twice(page, key, label):
    """In one go, so that a busy machine cannot make two presses of it."""
    expect(page.locator("button[data-key]:enabled", has_text=label)).to_be_visible()
    page.evaluate(PRESS_AT_ONCE, [{"key": key}] * 2)


def use_pedals(page):
    """From the header's menu."""
    page.get_by_text("Pedal: off").click()
    page.get_by_label("I use a foot pedal").check()
    page.get_by_text("Pedal: on").click()


def tap(page, label):
    """With a finger, and not so soon after the last tap that it could be the second half of a double tap."""
    page.wait_for_timeout(QUIET_MS)
    page.get_by_role("button", name=label).tap()


def fits_the_width(page):
    return page.evaluate("""[...document.querySelectorAll("body, header, header *, main, footer")]
      .every((node) => node.scrollWidth <= node.clientWidth + 1 || node.matches("select"))""")


def write(page, key, label, text):
    press(page, key, label)
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def sign_in(page, name="operator-1"):
    at(page, "sign_in")
    page.get_by_label("Your name").fill(name)
    press(page, "Enter", "Begin")


def choose_home(page):
    """Takes the suggested pose."""
    at(page, "choose_home")
    press(page, "Space", "Home is where")


def start(page):
    """Returns whether that took more than one press, as it does past a warning about the reset."""
    presses, label = 0, "Hands clear: start"
    while label:
        expect(page.locator("#keys .go:enabled", has_text=re.compile(label))).to_be_visible()
        step = page.locator("body").get_attribute("data-step")
        page.keyboard.press("Space")
        after = page.wait_for_selector(f"body:not([data-step='{step}']):not([data-phase=starting])")
        presses += 1
        assert presses < 20, page.locator("#alerts").inner_text()
        label = after.get_attribute("data-phase") == "set_up" and "Hands clear: start|Start anyway"
    return presses > 1
