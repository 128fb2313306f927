"""What a user would see of the commands that read a study."""

import json
import re
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import httpx
import pytest

import proctor
from proctor import ProctorError

EXPORTED = ("campus_nav", "campus_qa")


def refused(words):
    return pytest.raises(ProctorError, match=f"(?s){words}")


@contextmanager
def labelling(study):
    """The page's server, as a client of it."""
    ready, stop, found = threading.Event(), threading.Event(), []

    def serve():
        try:
            proctor.label(study, port=0, on_ready=lambda url: (found.append(url), ready.set()), stop=stop)
        finally:
            ready.set()

    (thread := threading.Thread(target=serve)).start()
    try:
        ready.wait()
        with httpx.Client(base_url=found[0], trust_env=False, timeout=120, verify=False) as client:
            yield client
    finally:
        stop.set()
        thread.join()


def handles(page):
    return [handle for handle, _ in page.get("/queue?rater=rater-a&queue=all").json()["rollouts"]]


def save_a_label(page):
    handle = handles(page)[0]
    mode = page.get(f"/rollouts/{handle}?rater=rater-a").json()["offered"][0]
    return page.post("/labels", json={"handle": handle, "rater": "rater-a", "failure_mode": mode})


def linked_files(report):
    """Each video and replay that the page leads to."""
    page = report.index.read_text()
    videos = [unquote(json.loads(link)) for link in re.findall(r'"\./[^"]+\.mp4"', page)]
    replays = [f"replays/{key}.js" for key in re.findall(r'"replay":"([^"]+)"', page)]
    return [(report.index.parent / link).resolve() for link in (*videos, *replays)]
