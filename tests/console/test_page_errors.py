"""The fixtures fail a page test at any traceback in the server or error in the browser."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

COMPLAINTS = {
    "test_browser[exception]": "nothing is not defined",
    "test_browser[rejection]": "Nobody waits for this",
    "test_browser[logged_error]": "Something is wrong",
    "test_browser[missing_file]": "missing.js",
    "test_browser[inline_style]": "Content Security Policy",
    "test_route": "ZeroDivisionError",
    "test_websocket": "ZeroDivisionError",
    "test_program": "ZeroDivisionError",
}


def test_each_kind_of_error_fails_a_test_that_would_otherwise_pass(tmp_path):
    tests, results = Path(__file__).with_name("broken_pages.py"), tmp_path / "results.xml"
    options = [f"--junitxml={results}", f"--basetemp={tmp_path / 'inner'}", "-p", "no:cacheprovider"]
    done = subprocess.run([sys.executable, "-m", "pytest", tests, *options], capture_output=True, text=True)
    said = {
        case.get("name"): " ".join(problem.text for problem in case)
        for case in ElementTree.parse(results).iter("testcase")
    }
    passed = {name for name, words in said.items() if not words}
    assert passed == {"test_expected_error", "test_server_that_has_ended"}, done.stdout
    for name, words in COMPLAINTS.items():
        assert words in said[name]
