"""The review page's server, in a thread of the test's own process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import proctor
from tests.waiting import until


@contextmanager
def reviewing(dataset):
    """Yields the page's address."""
    urls, stop = [], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        served = pool.submit(proctor.review, dataset, port=0, on_ready=urls.append, stop=stop)
        try:
            until(lambda: urls or served.done())
            if urls:
                yield urls[0]
        finally:
            stop.set()
        served.result()
