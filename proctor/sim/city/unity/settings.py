"""Where Unity is and how long to wait for it. None of this is part of a study's design."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.values import Frozen
from proctor.sim.city import wire


class UnitySettings(Frozen):
    host: str = wire.HOST
    port: int = Field(wire.PORT, ge=0, le=65535)
    activity_timeout_s: NonNegativeFloat = 120
    """For a task's first observation. 0 waits for ever."""
    idle_timeout_s: NonNegativeFloat = 240
    """For each later one, so the model's time is not counted. 0 waits for ever."""
    keep_alive_s: float = Field(150, gt=0, lt=wire.REPLY_LIMIT_S)
    """A request that has waited this long for the model is answered with a token that does nothing."""
    step_gap_s: NonNegativeFloat = 2
    """The least that Unity waits after a reply that it has read."""
    closing_timeout_s: NonNegativeFloat = 10
    """For Unity to take `ANSWER` and hang up."""
    max_line_bytes: PositiveInt = 32 * 2**20
    max_bad_lines: PositiveInt = 30
    """In a row."""
    progress_interval: NonNegativeInt = 10
    """One observation in so many is logged. 0 logs none."""

    manage: bool = False
    """Enter and leave Play mode through the Editor. Otherwise a person presses Play for each task."""
    stop_first: bool = False
    """Leave Play mode before the first task, as a run that was killed will not have."""
    url: str = Field("http://127.0.0.1:5005", pattern=r"^https?://[^/\s]+\S*$")
    editor: str | None = None
    """The program to start if no Editor answers."""
    project: str = "unity"
    editor_arguments: tuple[str, ...] = ()
    quit_editor: bool = False
    """Only one that Proctor started."""
    startup_delay_s: NonNegativeFloat = 8
    request_timeout_s: PositiveFloat = 5
    max_attempts: PositiveInt = 10
    retry_base_delay_s: NonNegativeFloat = 2
    retry_max_delay_s: NonNegativeFloat = 15
    post_stop_delay_s: NonNegativeFloat = 1.5
    restart_delay_s: NonNegativeFloat = 3
    quit_timeout_s: NonNegativeFloat = 20
