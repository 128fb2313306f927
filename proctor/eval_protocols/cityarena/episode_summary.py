"""What happened in an attempt, kept in the store so that it can be scored again without its trace."""

from typing import Annotated, Self

from proctor.core.navigation import Pose2D
from proctor.core.utils.versions import up_to
from proctor.core.values import Frozen
from proctor.study.records import Recording

ANSWER, STEP_LIMIT, STAGNATION, AWAY_FROM_GOAL = "ANSWER", "STEP_LIMIT", "STAGNATION", "AWAY_FROM_GOAL"
UNUSABLE_REPLIES = "UNUSABLE_REPLIES"
"""Upstream has no such ending, and would go on asking."""
FAULT = "FAULT"


class FinalAnswer(Frozen):
    text: str
    place: Pose2D | None = None
    is_text: bool = True
    """False for a JSON number or null, which upstream's validators cannot read."""


class EpisodeSummary(Frozen):
    format_version: Annotated[int, up_to(1, "An attempt in this study")] = 1
    status: str
    """One of the endings above. A void attempt has `FAULT`, `NO_ACTIVITY` or `IDLE_TIMEOUT`."""
    detail: str = ""
    """Why, unless the agent answered."""
    steps: int = 0
    act_requests: int = 0
    elapsed_s: float = 0
    """From the first sight."""
    final_action: str = ""
    """The agent's last token, never the one that a stop rule sent."""
    place: Pose2D | None = None
    """The last known."""
    segment: str = ""
    answer: FinalAnswer | None = None
    """Only if the status is `ANSWER`."""
    first_answer: FinalAnswer | None = None
    """The first that the corrected rules would have taken, though it was rejected or overridden."""
    flags: tuple[str, ...] = ()

    requests: int = 0
    """To the model, the failed ones included."""
    failed_requests: int = 0
    parse_errors: int = 0
    invalid_actions: int = 0
    bad_lines: int = 0
    """From the world."""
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
