"""Tasks from the Hugging Face dataset, or from a copy of it."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BeforeValidator

from proctor.core import limits
from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.core.values import Frozen, parse
from proctor.eval_protocols.cityarena.tasks import CityTask, family_named

_REQUIRED = ("task_id", "task_type", "prompt", "initial_index", "answer")
_ROWS_AT_ONCE = 8
_PAIR = re.compile(r"x\s*:\s*(-?[\d.]+)[\s,]+y\s*:\s*(-?[\d.]+)", re.IGNORECASE)
_TEXTS = {
    "text": "prompt",
    "difficulty": "difficulty",
    "landmark": "goal_landmark",
    "directions": "directions",
    "relation": "relation",
    "counted": "counting_object",
    "area": "counting_range",
    "map_id": "map_id",
}


class HubDataset(Frozen):
    """Identifies a dataset on the Hugging Face Hub."""

    repo: str
    config: str
    split: str
    revision: Annotated[str, BeforeValidator(str)]


def download(hub: HubDataset) -> Path:
    require("hub", "huggingface_hub", otherwise="Or name a copy of the dataset with protocol.tasks=FOLDER.")
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(
                hub.repo, repo_type="dataset", revision=hub.revision, allow_patterns="*.parquet"
            )
        )
    except Exception as error:  # Its versions use different HTTP libraries, whose errors they let through.
        cause = str(error).strip().partition("\n")[0]
        raise ProctorError(
            f"Cannot fetch the dataset {hub.repo} at {hub.revision}: {cause}\n"
            "If it is private, log in with `hf auth login`. Or name a local copy with protocol.tasks=FOLDER."
        ) from None


def parquet_files(copy: Path, hub: HubDataset) -> list[Path]:
    """The Parquet files of the config and the split, in the layouts that `datasets` writes."""
    if copy.is_file():
        return [copy] if copy.suffix == ".parquet" else []
    files = sorted(path for depth in range(3) for path in copy.glob("*/" * depth + "*.parquet"))
    folders = {hub.config, *(("data", hub.split, "") if hub.config == "default" else ())}
    return [
        path
        for path in files
        if "".join(path.relative_to(copy).parent.parts[:1]) in folders
        and hub.split in (path.parent.name, re.split(r"[-.]", path.name)[0])
    ]


def read_rows(files: list[Path]) -> Iterator[tuple[CityTask, str, bytes | None]]:
    """Each task, where it was found, and the reference image that its row holds."""
    for path in files:
        for number, row in enumerate(_rows(path), 1):
            where, image = f"{path}, row {number}", row.get("reference_image")
            content = image.get("bytes") if isinstance(image, dict) else image
            yield _task(row, where), where, content if isinstance(content, bytes) else None


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from proctor.datasets.tools.source import unpacked_bytes

    try:
        with pq.ParquetFile(path.absolute()) as file:
            if missing := [column for column in _REQUIRED if column not in file.schema_arrow.names]:
                raise ProctorError(f"{path} has no column {missing[0]}. It needs: {', '.join(_REQUIRED)}.")
            limits.TASK_ROWS.check(file.metadata.num_rows, path)
            limits.TASK_BYTES.check(unpacked_bytes(file), path)
            seen_bytes = 0  # The footer counts a repeated value only once.
            for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                seen_bytes += batch.nbytes
                limits.TASK_BYTES.check(seen_bytes, path)
                yield from batch.to_pylist()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise ProctorError(f"Cannot read {path}: {error}\nFetch the dataset again.") from None


def _task(row: dict[str, Any], where: str) -> CityTask:
    def text(column: str) -> str:
        return "" if row.get(column) is None else str(row[column]).strip()

    if empty := [column for column in _REQUIRED if not text(column)]:
        raise ProctorError(f"{where}: {empty[0]} is empty. Fill it in, or use another revision.")
    family, answer = family_named(text("task_type")), text("answer")
    fields: dict[str, Any] = {field: text(column) for field, column in _TEXTS.items()}
    fields |= {"id": row["task_id"], "family": family.id, "start_index": row["initial_index"]}
    pair = _PAIR.fullmatch(answer)
    if "goal" in family.needs:
        fields["goal"] = {"x_m": pair[1], "y_m": pair[2]} if pair else answer
    elif "cell" in family.needs:
        fields["cell"] = pair.groups() if pair else answer
    else:
        fields["count" if "count" in family.needs else "name"] = answer
    if "reference" in family.needs:
        fields["reference"] = _within_assets(text("reference_image_path") or f"{row['task_id']}.png", where)
    return parse(CityTask, fields, where)


def _within_assets(path: str, where: str) -> str:
    relative = PurePosixPath(path.removeprefix("benchmark/").removeprefix("assets/"))
    if relative.is_absolute() or ".." in relative.parts:
        raise ProctorError(f"{where}: the image {path!r} lies outside the assets. Use another revision.")
    return str(relative)
