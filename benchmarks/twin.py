"""How much faster than real time a study runs on the twin, and how much faster again with two workers."""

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


def whole_run_s(study: Path, workers: int) -> float:
    """The whole plan, from a frozen study to its end: starting the workers counts."""
    proctor.plan(study, ["oracle"], ["record=false"])
    began_s = time.perf_counter()
    assert proctor.run(study, workers=workers).complete
    return time.perf_counter() - began_s


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        without = times_real_time(Path(folder, "without"), 150, "record=false")
        print(f"Twin without video, 150 attempts: {without:.1f} times real time (target 30)")
        with_video = times_real_time(Path(folder, "with"), 20)
        print(f"Twin with two 640x480 cameras, 20 attempts: {with_video:.2f} times real time (target 2)")
        one_s, two_s = (whole_run_s(Path(folder, f"workers-{count}"), count) for count in (1, 2))
        print(f"900 attempts without video: {one_s:.1f} s in one process, {two_s:.1f} s with two workers")
        print(f"  Two workers are {one_s / two_s:.2f} times as fast (target 1.7)")


if __name__ == "__main__":
    main()
