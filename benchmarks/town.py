"""Whole steps in the town with an instant agent, drawn and recorded, against Unity's floor of 2 s a step."""

import tempfile
import time
from pathlib import Path

import proctor
from proctor.sim.city.town.env import FRAME_PX, TownEnv
from proctor.sim.city.town.planning import plan_town
from proctor.study.folder import Study

UNITY_STEP_S = 2.0
# In these the oracle moves at every step but the last, so nearly every step draws a new frame.
FAMILIES = "[landmark_search_language,landmark_search_image,language_guided_navigation,map_navigation]"


def step_s(study: Path, width: int, height: int) -> float:
    moments_s = []
    town = {"width": width, "height": height, "tasks_per_family": 6}
    status = proctor.run(
        study,
        ["oracle"],
        ["protocol=cityarena", f"protocol.families={FAMILIES}"]
        + [f"protocol.town.{key}={value}" for key, value in town.items()],
        on_progress=lambda _: moments_s.append(time.perf_counter()),
    )
    attempts = Study.open(study).snapshot().attempts
    steps = sum(attempt.recording.frames for attempt in attempts if attempt.recording)
    # Notes come first, then one call as the first attempt starts and one as each ends.
    return (moments_s[-1] - moments_s[-1 - status.total.scored]) / steps


def main() -> None:
    began_s = time.perf_counter()
    TownEnv(plan_town(0), 0, FRAME_PX).reset()
    print(f"Building the town, once for a run: {time.perf_counter() - began_s:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        for width, height in (FRAME_PX, (1280, 720)):
            taken_s = step_s(Path(folder, str(width)), width, height)
            print(
                f"{width}x{height}: {1000 * taken_s:.0f} ms a step, "
                f"{UNITY_STEP_S / taken_s:.1f} times as fast as Unity's floor (target 10)"
            )


if __name__ == "__main__":
    main()
