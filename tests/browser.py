"""The fixtures of every test that opens a page in Chromium. Any error in the browser fails the test."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Tests end or kill a server under its open page, and Chromium logs each connection that then fails.
_SERVER_IS_GONE = (
    r"net::ERR_(CONNECTION_(REFUSED|RESET|CLOSED)|EMPTY_RESPONSE|CONTENT_LENGTH_MISMATCH|SOCKET_NOT_CONNECTED)"
    r"|Connection closed before receiving a handshake response"
)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def expected_errors():
    """A test adds a regular expression for each error that it provokes, such as a refused request."""
    return []


@pytest.fixture
def new_page(browser, expected_errors):
    """Opens pages that share nothing, as on separate devices."""
    contexts, errors = [], []

    def hear(line):
        if line.type in ("error", "assert") or "Content Security Policy" in line.text:
            errors.append(f"{line.text} at {line.location['url']}")

    def open_page(url, width=1280, height=720, **options):
        context = browser.new_context(viewport={"width": width, "height": height}, **options)
        contexts.append(context)
        context.on("console", hear)
        context.on("weberror", lambda thrown: errors.append(thrown.error.stack or thrown.error.message))
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("crash", lambda _: errors.append("The page crashed."))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    allowed = "|".join([_SERVER_IS_GONE, *expected_errors])
    if unexpected := dict.fromkeys(error for error in errors if not re.search(allowed, error)):
        pytest.fail("\n".join(["Errors in the browser:", *unexpected]), pytrace=False)
