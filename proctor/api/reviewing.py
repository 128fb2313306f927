"""`proctor review`."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from proctor.console.review.routes import ReviewRoutes
from proctor.console.review.service import ReviewService
from proctor.console.server import Address, serve
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.datasets.tools.opening import open_dataset


def review(
    dataset: str | Path,
    *,
    port: int = DEFAULT_PORT,
    host: str = DEFAULT_HOST,
    on_ready: Callable[[str], None] = print,
    stop: threading.Event | None = None,
) -> None:
    """Serve the page that shows a dataset's episodes, most suspect first, until Ctrl-C or `stop` is set.

    `dataset` is a LeRobot dataset's folder or Hub id, or a study's folder. `on_ready` is given the page's
    address. Each decision is saved as it is made, and `train` and `merge_datasets` honour it.
    """
    opened = open_dataset(dataset)
    if opened.study and opened.study.snapshot().blind:
        raise ProctorError(
            f"{opened.study.root} is still blind, and its episodes in order could show whose they are. "
            "Complete the study first, or label its rollouts blind with `proctor label`."
        )
    service = ReviewService(opened)
    service.log.read()
    service.log.require_writable()
    with (
        suppress(KeyboardInterrupt),
        service.measuring(),
        TemporaryDirectory(prefix="proctor-review-") as scratch,
        serve("review", Address(host, port), ReviewRoutes(service, Path(scratch)).router) as url,
    ):
        on_ready(url)
        (stop or threading.Event()).wait()
