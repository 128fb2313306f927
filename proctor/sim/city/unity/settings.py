"""Unity's address and timeouts. These settings may change after a study is planned."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from proctor.core.values import Frozen
from proctor.sim.city import wire


class UnitySettings(Frozen):
    """The settings under `protocol.unity`."""

    host: str = wire.HOST
    port: int = Field(wire.PORT, ge=0, le=65535)
    activity_timeout_s: NonNegativeFloat = 120
    """The wait for a task's first observation. 0 means no limit."""
    idle_timeout_s: NonNegativeFloat = 240
    """The wait for each later observation, not counting the model's time. 0 means no limit."""
    keep_alive_s: float = Field(150, gt=0, lt=wire.REPLY_LIMIT_S)
    """A request that has waited this long for the model is answered with a token that does nothing."""
    step_gap_s: NonNegativeFloat = 2
    """The least time that Unity waits after reading a reply."""
    closing_timeout_s: NonNegativeFloat = 10
    """The wait for Unity to read `ANSWER` and disconnect."""
    max_line_bytes: PositiveInt = 32 * 2**20
    max_bad_lines: PositiveInt = 30
    """How many bad lines in a row void the attempt."""
    progress_interval: NonNegativeInt = 10
    """Every Nth observation is logged. 0 logs none."""

    manage: bool = False
    """Enter and leave Play mode through the Editor. Otherwise a person presses Play for each task."""
    stop_first: bool = False
    """Leave Play mode before the first task, in case a run that was killed left it on."""
    url: str = Field("http://127.0.0.1:5005", pattern=r"^https?://[^/\s]+\S*$")
    editor: str | None = None
    """The program to start if no Editor answers."""
    project: str = "unity"
    editor_arguments: tuple[str, ...] = ()
    quit_editor: bool = False
    """Quit the Editor at the end, but only if Proctor started it."""
    startup_delay_s: NonNegativeFloat = 8
    request_timeout_s: PositiveFloat = 5
    max_attempts: PositiveInt = 10
    retry_base_delay_s: NonNegativeFloat = 2
    retry_max_delay_s: NonNegativeFloat = 15
    post_stop_delay_s: NonNegativeFloat = 1.5
    restart_delay_s: NonNegativeFloat = 3
    quit_timeout_s: NonNegativeFloat = 20
