"""Two workers against one process, on the twin without video. They take turns, as the machine drifts."""

import statistics
import tempfile
import time
from pathlib import Path

import proctor

ROUNDS = 3


def whole_run_s(workers: int) -> float:
    """The whole plan, from a frozen study to its end: starting the workers counts."""
    with tempfile.TemporaryDirectory() as folder:
        proctor.plan(Path(folder), ["oracle"], ["record=false"])
        began_s = time.perf_counter()
        assert proctor.run(Path(folder), workers=workers).complete
        return time.perf_counter() - began_s


def main() -> None:
    ratios = []
    for _ in range(ROUNDS):
        one_s, two_s = whole_run_s(1), whole_run_s(2)
        ratios.append(one_s / two_s)
        print(f"900 attempts: {one_s:.1f} s in one process, {two_s:.1f} s with two workers: {ratios[-1]:.2f}")
    print(f"Two workers are a median of {statistics.median(ratios):.2f} times as fast (target 1.7)")


if __name__ == "__main__":
    main()
