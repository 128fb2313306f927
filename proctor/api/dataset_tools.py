"""The `proctor dataset` commands, except `audit`.

No function changes its input, and `out` is either complete or absent.

Each dataset is the folder of a LeRobot dataset (v3.0, v2.1 or v2.0), the folder of a study, which stands for
its episodes, or a Hub id as a string. What is written is always v3.0.
`on_progress` is given a `Progress` after each episode or, if it takes two arguments, `done` and `total`.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.progress import OnCounts, OnProgress, Progress, as_on_progress
from proctor.core.utils.files import typed_path
from proctor.datasets.decisions import read_decisions
from proctor.datasets.tools import selection
from proctor.datasets.tools.copying import corrected
from proctor.datasets.tools.exporting import export
from proctor.datasets.tools.findings import DatasetFinding
from proctor.datasets.tools.hdf5_importing import import_files
from proctor.datasets.tools.merge import merge
from proctor.datasets.tools.opening import open_dataset
from proctor.datasets.tools.output import Written
from proctor.datasets.tools.relabel import relabel
from proctor.datasets.tools.source import DamageError
from proctor.datasets.tools.trim import trim
from proctor.datasets.tools.verify import Verification, verify


def _silent(progress: Progress) -> None:
    """The default for `on_progress`."""


def verify_dataset(
    dataset: str | Path, *, decode: bool = False, on_progress: OnProgress | OnCounts = _silent
) -> Verification:
    """Check files, counts, counters, video against rows, timing and statistics, and name each bad episode.

    Training should not start while there are `errors`. `decode` also decodes every frame, which is slow.
    """
    try:
        opened = open_dataset(dataset)
    except DamageError as error:  # A v2 dataset's list of episodes is read on opening.
        return Verification(0, 0, (DatasetFinding(error.fault),), ())
    return verify(opened, decode, as_on_progress(on_progress))


def trim_dataset(
    dataset: str | Path,
    out: str | Path,
    *,
    threshold: float | None = None,
    keep: int = 5,
    on_progress: OnProgress | OnCounts = _silent,
) -> Written:
    """Write a copy in which each episode starts `keep` frames before it first moves. Nothing is re-encoded.

    It moves once some joint's action stays at least `threshold` (2.0 by default) from its start for 5 frames.
    """
    return trim(open_dataset(dataset), Path(out), threshold, keep, as_on_progress(on_progress))


def relabel_dataset(
    dataset: str | Path, out: str | Path, *, sheet: str | Path, on_progress: OnProgress | OnCounts = _silent
) -> Written:
    """Write a copy with a sheet's `new_instruction` for each `episode` or `old_instruction` that it names."""
    return relabel(open_dataset(dataset), Path(out), Path(sheet), as_on_progress(on_progress))


def merge_datasets(
    datasets: Sequence[str | Path],
    out: str | Path,
    *,
    episodes: selection.Episodes | None = None,
    drop: selection.Episodes | None = None,
    cameras: Sequence[str] = (),
    successes: bool = False,
    policies: Sequence[str] = (),
    units: Sequence[str] = (),
    on_progress: OnProgress | OnCounts = _silent,
) -> Written:
    """Write one dataset from several of the same rig, packed into few files. Nothing is re-encoded.

    `episodes` and `drop` number those of a single dataset, as integers or as text such as `0-9,12`.
    A study gives its scored attempts, which `successes` and `policies` narrow. Other datasets give all.
    `units` has one for each joint, for datasets that declare none. What `review` dropped is left out, and the
    prompts that it corrected are used.
    """
    opened = [open_dataset(root) for root in ([datasets] if isinstance(datasets, str | Path) else datasets)]
    if len(opened) > 1 and (episodes is not None or drop is not None):
        raise ProctorError(
            "--episodes and --drop number the episodes of one dataset. Choose from each first."
        )
    if (successes or policies) and not any(dataset.study for dataset in opened):
        raise ProctorError("Only a study knows its episodes' results and policies. Give the study's folder.")
    selection.require_policies(opened, policies)
    decisions, sources = [read_decisions(dataset) for dataset in opened], []
    for dataset, decided in zip(opened, decisions, strict=True):
        chosen = selection.by_number(dataset, episodes, drop) - decided.dropped
        if dataset.study:
            chosen &= selection.by_result(dataset, successes, policies)
        sources.append((dataset, chosen))
    written = merge(
        sources,
        Path(out),
        cameras,
        units,
        as_on_progress(on_progress),
        edit=lambda source, episode, whole: [corrected(whole, episode, decisions[source])],
    )
    notes = (
        note for each, decided in zip(opened, decisions, strict=True) for note in decided.notes(each.root)
    )
    return replace(written, notes=(*written.notes, *notes))


def export_hdf5(
    dataset: str | Path,
    out: str | Path,
    *,
    compress: bool = False,
    on_progress: OnProgress | OnCounts = _silent,
) -> Written:
    """Write `episode_N.hdf5` files in the ALOHA/ACT layout. `compress` stores JPEGs, as Mobile ALOHA does."""
    return export(open_dataset(dataset), Path(out), compress, as_on_progress(on_progress))


def import_hdf5(
    source: str | Path,
    out: str | Path,
    *,
    fps: int | None = None,
    instruction: str | None = None,
    on_progress: OnProgress | OnCounts = _silent,
) -> Written:
    """Write a dataset from an HDF5 file, or a folder of them, in ALOHA's layout or in robomimic's.

    `fps` and `instruction` are needed for files that do not state them, as ALOHA's own do not. LIBERO,
    RoboCasa and Isaac Lab write robomimic's layout.
    """
    return import_files(typed_path(source), Path(out), fps, instruction, as_on_progress(on_progress))
