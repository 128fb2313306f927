"""How much faster than real time a study runs on the twin, in one process, resets and saving included."""

import tempfile
import time
from pathlib import Path

import proctor
from proctor.study.folder import Study


def times_real_time(study: Path, attempts: int, *overrides: str) -> float:
    moments_s = []
    proctor.run(
        study,
        ["oracle"],
        ["protocol.fraction=0.2", *overrides],
        limit=attempts,
        on_progress=lambda _: moments_s.append(time.perf_counter()),
    )
    simulated_s = sum(attempt.recording.duration_s for attempt in Study.open(study).snapshot().attempts)
    # Notes come first, then one call as the first attempt starts and one as each ends.
    return simulated_s / (moments_s[-1] - moments_s[-1 - attempts])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        without = times_real_time(Path(folder, "without"), 150, "record=false")
        print(f"Twin without video, 150 attempts: {without:.1f} times real time (target 30)")
        with_video = times_real_time(Path(folder, "with"), 20)
        print(f"Twin with two 640x480 cameras, 20 attempts: {with_video:.2f} times real time (target 2)")


if __name__ == "__main__":
    main()
