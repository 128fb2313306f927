"""The `eval_info.json` that `lerobot-eval` writes, read as a sheet.

LeRobot has written three layouts: one task's `per_episode`; `per_task`, with a list for each metric; and
`per_task` with each task's `per_episode` too. The second has no seeds.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ValidationError, model_validator

from proctor.core.errors import ProctorError
from proctor.core.utils.files import read_json
from proctor.core.utils.spreadsheets import Row, Sheet

FILE = "eval_info.json"
_INSTRUCTIONS = "task_descriptions.json"
_CURE = "Give the file as lerobot-eval wrote it."

type _Success = Annotated[
    bool | None, BeforeValidator(lambda v: None if isinstance(v, float) and math.isnan(v) else v)
]


class _Episode(BaseModel):
    success: _Success
    episode_ix: int | None = None
    seed: int | None = None
    sum_reward: float | None = None
    max_reward: float | None = None


class _Metrics(BaseModel):
    successes: list[_Success]
    sum_rewards: list[float | None] = []
    max_rewards: list[float | None] = []
    per_episode: list[_Episode] = []

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        if self.per_episode and [episode.success for episode in self.per_episode] != self.successes:
            raise ValueError("`successes` and `per_episode` disagree")
        return self

    def episodes(self) -> list[_Episode]:
        if self.per_episode:
            return self.per_episode
        sums, highest = dict(enumerate(self.sum_rewards)), dict(enumerate(self.max_rewards))
        return [
            _Episode(success=success, sum_reward=sums.get(index), max_reward=highest.get(index))
            for index, success in enumerate(self.successes)
        ]


class _Task(BaseModel):
    task_group: str
    task_id: int | str
    metrics: _Metrics


class _EvalInfo(BaseModel):
    per_task: list[_Task] = []
    per_episode: list[_Episode] = []

    def episodes(self) -> Iterator[tuple[str, int, _Episode]]:
        """Each episode with its task, which the earliest layout does not name, and its number in it."""
        tasks = [(f"{task.task_group}_{task.task_id}", task.metrics.episodes()) for task in self.per_task]
        for name, episodes in tasks or [("", self.per_episode)]:
            for index, episode in enumerate(episodes):
                yield name, index if episode.episode_ix is None else episode.episode_ix, episode


def read_eval_info(path: Path) -> Sheet:
    """A row for each episode. Where there are seeds, they number the trials, so that policies share them."""
    try:
        episodes = list(_EvalInfo.model_validate(read_json(path, _CURE)).episodes())
    except ValidationError as error:
        problem = error.errors()[0]
        fault = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise ProctorError(f"{path} is JSON, but not as lerobot-eval writes it ({fault}). {_CURE}") from None
    if not episodes:
        raise ProctorError(
            f"{path} is JSON, but lists no episodes under `per_task` or `per_episode`, as the {FILE} of "
            "lerobot-eval does. Give that file, or a CSV or xlsx sheet."
        )
    beside = path.with_name(_INSTRUCTIONS)
    instructions = read_json(beside, _CURE) if beside.is_file() else {}
    seeded = all(episode.seed is not None for _, _, episode in episodes)
    rows = [
        {
            "task": task,
            "seed" if seeded else "episode": str(episode.seed if seeded else index),
            "success": "" if episode.success is None else str(episode.success),
            "prompt": str(instructions.get(task) or ""),
            "judge": "simulator",
            "sum_reward": _text(episode.sum_reward),
            "max_reward": _text(episode.max_reward),
        }
        for task, index, episode in episodes
    ]
    return Sheet(path, "", {name: name for name in rows[0]}, [Row(*row) for row in enumerate(rows, start=1)])


def _text(value: float | None) -> str:
    return f"{value:.12f}" if value is not None and math.isfinite(value) else ""
