"""The size limit of each kind of input. docs/reference/formats.md lists them."""

from dataclasses import dataclass
from functools import cached_property

from proctor.core.errors import ProctorError

_BYTES = {"KiB": 2**10, "MB": 10**6, "MiB": 2**20, "GB": 10**9, "GiB": 2**30}


@dataclass(frozen=True)
class Limit:
    """The size limit of one kind of input, with the advice to give when it is exceeded."""

    number: int
    unit: str
    """A unit of bytes, or else the thing that is counted."""
    kind: str
    cure: str

    @cached_property
    def most(self) -> int:
        return self.number * _BYTES.get(self.unit, 1)

    def __str__(self) -> str:
        return f"{self.number:,} {self.unit}"

    def refusal(self, source: object) -> str:
        verb = "is" if self.unit in _BYTES else "has"
        return f"{source} {verb} over {self}, the limit for {self.kind}. {self.cure}"

    def check(self, amount: int, source: object) -> None:
        if amount > self.most:
            raise ProctorError(self.refusal(source))


_WRONG_FILE = "Check that it is the file that you mean."
_CROP = "Crop or thin the scene in an editor such as SuperSplat."

SHEET_BYTES = Limit(50, "MB", "a sheet", "Split it.")
SHEET_CELLS = Limit(10_000_000, "cells", "a sheet", "Delete its unused rows and columns, or split it.")
WORKBOOK_BYTES = Limit(200, "MB", "a workbook once unpacked", "Save the worksheet that you need as CSV.")

# A study's own YAML holds every row of its sheet of prompts.
YAML_BYTES = Limit(100, "MB", "YAML, with its aliases written out", _WRONG_FILE)
YAML_VALUES = Limit(2_000_000, "values", "YAML, with its aliases written out", _WRONG_FILE)
YAML_LEVELS = Limit(50, "levels", "nesting in YAML", "Check its brackets and indentation.")
OVERRIDE_LEVELS = Limit(20, "levels", "nesting in an override", "Put it in a file, and give --config.")
JSON_BYTES = Limit(100, "MB", "a JSON file", _WRONG_FILE)
PROMPT_BYTES = Limit(1, "MB", "a prompt", _WRONG_FILE)

PICTURE_BYTES = Limit(250, "MB", "a picture", "Save it as a PNG or a JPEG.")
PICTURE_PIXELS = Limit(80_000_000, "pixels", "a picture", "Scale it down.")

TASK_ROWS = Limit(100_000, "rows", "a Parquet file of tasks", _WRONG_FILE)
TASK_BYTES = Limit(2, "GB", "a Parquet file of tasks once unpacked", "Split it.")

DATASET_EPISODES = Limit(10_000_000, "episodes", "a dataset", "Check the count, or split the dataset.")
DATASET_TASKS = Limit(10_000_000, "instructions", "a dataset", "Split it.")
FEATURE_VALUES = Limit(100_000, "values", "one axis of a feature", "Correct its shape.")
EPISODE_ROWS = Limit(1_000_000, "rows", "an episode", "Cut it into shorter ones.")
ARRAY_BYTES = Limit(1, "GB", "an HDF5 array, or one picture of it, once unpacked", "Cut the episode short.")

MOST_PLANNED = 100_000
"""The most trials of any one kind that a setting may ask for."""

SPLAT_BYTES = Limit(16, "GiB", "a splat file", _CROP)
GAUSSIANS = Limit(60_000_000, "Gaussians", "a scene", _CROP)

SERVER_REPLY_BYTES = Limit(16, "MiB", "a policy server's reply", "Have it return actions alone.")
SERVER_LEVELS = Limit(50, "levels", "nesting in what a server says of itself", "Have it say less.")
MODEL_REPLY_BYTES = Limit(32, "MiB", "a model's reply once unpacked", "Lower `max_tokens`.")
PAGE_MESSAGE_BYTES = Limit(64, "KiB", "a message from a page", "Shorten its text.")
PYTHON_FILE_BYTES = Limit(10, "MB", "a Python file", "Keep its data in another file.")
