"""Finds the dataset that a user names: a folder, a study or a Hub id."""

import re
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.extras import require
from proctor.core.utils.files import typed_path
from proctor.datasets import layout
from proctor.datasets.tools.source import Dataset

_HUB_ID = re.compile(
    r"(?:https://huggingface\.co/datasets/)?(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?/?", re.ASCII
)
_DOWNLOADED = ["meta/*", "data/*", "videos/*", "depth/*"]


def open_dataset(source: str | Path) -> Dataset:
    """Open a dataset's folder, a study's episodes, or `OWNER/NAME[@REVISION]` on the Hugging Face Hub.

    Only a string can be a Hub id, and only if `OWNER` is not a folder here. As in LeRobot, a dataset of that
    name in LeRobot's own folder comes before the Hub's.
    """
    path = typed_path(source)
    found = _HUB_ID.fullmatch(source) if isinstance(source, str) else None
    if not found or Path(path.parts[0]).exists():
        return Dataset.open(path)
    repo, revision = found.groups()
    if not revision and (layout.lerobot_home() / repo / layout.INFO).is_file():
        return Dataset.open(layout.lerobot_home() / repo)
    return Dataset.open(_download(repo, revision), f"{repo}@{revision}" if revision else repo)


def _download(repo: str, revision: str | None) -> Path:
    require("hub", "huggingface_hub", otherwise=f"{repo} is not a folder here, so it was taken for a Hub id.")
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=_DOWNLOADED)
        )
    except Exception as error:  # Its versions use different HTTP libraries, whose errors they let through.
        cause = str(error).strip().partition("\n")[0]
        raise ProctorError(
            f"{repo} is not a folder here, and the Hugging Face Hub did not give a dataset of that name: "
            f"{cause}\nCheck the spelling. If it is private, log in with `hf auth login`."
        ) from None
