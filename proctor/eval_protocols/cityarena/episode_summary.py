"""What happened in an attempt, kept in the store so that it can be scored again without its trace."""

from typing import Annotated, Self

from proctor.core.navigation import Pose2D
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen
from proctor.study.records import Recording

ANSWER, STEP_LIMIT, STAGNATION, AWAY_FROM_GOAL = "ANSWER", "STEP_LIMIT", "STAGNATION", "AWAY_FROM_GOAL"
UNUSABLE_REPLIES = "UNUSABLE_REPLIES"
"""Proctor's own ending. Upstream would keep asking the model."""
FAULT = "FAULT"


class FinalAnswer(Frozen):
    """An agent's answer to a task, and where it stood when it answered."""

    text: str
    place: Pose2D | None = None
    is_text: bool = True
    """False for a JSON number or null, which upstream's validators cannot read."""


class EpisodeSummary(Frozen):
    """How an episode ended, with its answer and its counts of steps, requests and errors."""

    format_version: Annotated[int, up_to(1, "An attempt in this study")] = 1
    status: str
    """One of the endings above. A void attempt has `FAULT`, `NO_ACTIVITY` or `IDLE_TIMEOUT`."""
    detail: str = ""
    """Why the episode ended. Empty if the agent answered."""
    steps: int = 0
    act_requests: int = 0
    elapsed_s: float = 0
    """Measured from the first observation."""
    final_action: str = ""
    """The agent's last action, never the one that a stop rule sent in its place."""
    place: Pose2D | None = None
    """The last known position."""
    segment: str = ""
    answer: FinalAnswer | None = None
    """Set only if the status is `ANSWER`."""
    first_answer: FinalAnswer | None = None
    """The first answer that the corrected rules would accept, even if it was rejected or overridden."""
    flags: tuple[str, ...] = ()

    requests: int = 0
    """Requests to the model, including those that failed."""
    failed_requests: int = 0
    parse_errors: int = 0
    invalid_actions: int = 0
    bad_lines: int = 0
    """Unusable lines received from Unity."""
    latency_s: float = 0
    last_finish_reason: str = ""
    last_model: str = ""
    last_error_type: str = ""
    last_error_message: str = ""

    def kept_in(self, recording: Recording) -> Recording:
        return recording.model_copy(update={"details": self.model_dump(mode="json")})

    @classmethod
    def of(cls, recording: Recording | None) -> Self | None:
        return cls.model_validate(recording.details) if recording and recording.details else None
