"""`proctor export`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.api.releasing import write_release
from proctor.core.errors import ProctorError
from proctor.core.progress import OnCounts, OnProgress, Progress, as_on_progress
from proctor.datasets.tools.output import new_folder
from proctor.engine.overrides import resolve
from proctor.engine.protocol import Exportable, ExportedTrial, open_protocol
from proctor.study.folder import Study
from proctor.study.pictures import stored_pictures
from proctor.study.records import Trial

FORMAT_VERSION = 1
_LINES, _IMAGES = "trials.jsonl", "images"


@dataclass(frozen=True)
class Export:
    """What `export` wrote."""

    path: Path
    """The JSONL file or, for an arm's study, the dataset's folder."""
    trials: int
    images: int
    episodes: int = 0
    notes: tuple[str, ...] = ()
    """What to know before publishing a release."""


def export(
    study: str | Path, folder: str | Path, *, on_progress: OnProgress | OnCounts | None = None
) -> Export:
    """Write a study to a new folder for others to use. Nothing is uploaded.

    An arm's study becomes a LeRobot dataset with each episode's result, a dataset card and the report, and
    with no person's name, path or key. Navigation cases and questions become images and a line of JSON each,
    for which the study need only be planned.
    """
    opened = Study.open(Path(study))
    if (protocol := _exportable(opened)) is None:
        written = write_release(opened, Path(folder), as_on_progress(on_progress or (lambda _: None)))
        return Export(Path(folder), written.trials, 0, written.episodes, written.notes)
    trials, images = opened.snapshot().active_trials, 0
    with new_folder(Path(folder), ()) as draft, (draft / _LINES).open("w", encoding="utf-8") as lines:
        for done, (trial, exported) in enumerate(zip(trials, protocol.exhibits(trials), strict=True), 1):
            if trial.pictures:
                exported = replace(exported, pictures=stored_pictures(opened.root, trial.pictures))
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


def _exportable(study: Study) -> Exportable | None:
    """The study's protocol if it has pictures to export, or None for an arm's study."""
    manifest = study.manifest
    if manifest.config and manifest.origin == "planned" and not manifest.released:
        protocol = open_protocol(resolve(frozen=manifest.config))
        if isinstance(protocol, Exportable):
            return protocol
    if manifest.report.attempts != "rollouts":
        raise ProctorError(
            f"{study.root} has no pictures to export, as a study of campus_nav or campus_qa does, and no "
            "arm's episodes. Its trials are in plan.csv, and `proctor report` writes its results."
        )
    return None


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
