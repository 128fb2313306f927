"""`proctor export`."""

import json
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnCounts, OnProgress, Progress, as_on_progress
from proctor.datasets.tools.output import new_folder
from proctor.engine.overrides import resolve
from proctor.engine.protocol import Exportable, ExportedTrial, open_protocol
from proctor.study.folder import Study
from proctor.study.records import Trial

FORMAT_VERSION = 1
_LINES, _IMAGES = "trials.jsonl", "images"


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    path: Path
    """The JSONL file."""
    trials: int
    images: int


def export(
    study: str | Path, folder: str | Path, *, on_progress: OnProgress | OnCounts | None = None
) -> Export:
    """Write a study's cases or questions to a new folder, as images and a line of JSON each.

    The study need only be planned.
    """
    opened = Study.open(Path(study))
    trials, protocol = opened.snapshot().active_trials, _exportable(opened)
    images = 0
    with new_folder(Path(folder), ()) as draft, (draft / _LINES).open("w", encoding="utf-8") as lines:
        for done, (trial, exported) in enumerate(zip(trials, protocol.exhibits(trials), strict=True), 1):
            line = {
                "format_version": FORMAT_VERSION,
                "protocol": opened.manifest.config["protocol"]["name"],
                "trial": trial.id,
                **trial.model_dump(include={"task", "condition", "family", "paired_with", "instruction"}),
                "images": _write_pictures(draft, trial, exported),
                **exported.fields,
            }
            print(json.dumps(line, allow_nan=False), file=lines)
            images += len(exported.pictures)
            if on_progress:
                as_on_progress(on_progress)(Progress(done, len(trials)))
    return Export(Path(folder) / _LINES, len(trials), images)


def _exportable(study: Study) -> Exportable:
    if study.manifest.origin == "imported":
        raise ProctorError(f"{study.root} holds imported results, and has no cases or questions to export.")
    protocol = open_protocol(resolve(frozen=study.manifest.config))
    if not isinstance(protocol, Exportable):
        raise ProctorError(
            f"{study.root} is a study of {protocol.config.protocol.name}, which has no pictures to export, "
            "as campus_nav and campus_qa do. Its trials are in plan.csv. For recorded episodes, "
            "use `proctor dataset export`."
        )
    return protocol


def _write_pictures(root: Path, trial: Trial, exported: ExportedTrial) -> dict[str, str]:
    paths = {}
    for name, picture in exported.pictures.items():
        paths[name] = f"{_IMAGES}/{trial.id}/{name}.{picture.kind}"
        path = root / paths[name]
        # A study may come from anyone, and its ids must not choose where files go.
        if path.resolve().parent.parent != root / _IMAGES:
            raise ProctorError(f"{trial.id!r} cannot name a folder of images. Plan the study again.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.data)
    return paths
