"""`proctor label`."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from proctor.console.label.replays import replay_router
from proctor.console.label.routes import Routes
from proctor.console.label.service import LabelService
from proctor.console.server import Address, serve
from proctor.core.address import DEFAULT_HOST, DEFAULT_PORT
from proctor.core.errors import ProctorError
from proctor.study.folder import Study


def label(
    study: str | Path,
    *,
    port: int = DEFAULT_PORT,
    host: str = DEFAULT_HOST,
    on_ready: Callable[[str], None] = print,
    stop: threading.Event | None = None,
) -> None:
    """Serve the page on which raters label a study's failures, until Ctrl-C or until `stop` is set.

    `on_ready` is given the page's address. Each label is saved as it is made.
    """
    service = LabelService(Study.open(Path(study)))
    if not service.view().rollouts and service.study.manifest.report.attempts == "journeys":
        raise ProctorError(
            f"{study} has no failed attempt with a replay, so there is nothing to label. "
            "Only attempts that `proctor run` made have one."
        )
    if not service.view().rollouts:
        raise ProctorError(
            f"{study} has no rollout with a video to label. Run it with record=true, or bring in a LeRobot "
            "dataset with `proctor import STUDY DATASET --policy NAME`."
        )
    if not service.codebook.modes:
        raise ProctorError(
            f"The protocol of {study} names no failure modes. List some under `vocabulary.failure_modes`, "
            "in a new study."
        )
    routers = Routes(service).router, replay_router(service)
    with suppress(KeyboardInterrupt), serve("label", Address(host, port), *routers) as url:
        on_ready(url)
        (stop or threading.Event()).wait()
