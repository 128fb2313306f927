"""How often the interval of a mean holds the truth, on simulated studies. The peer is Student's t."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, stdtrit

from proctor.core.seeds import stream
from proctor.eval_protocols.sheet.stages import PROGRESS_METRIC, time_metric
from proctor.scoring.means import Floats, mean_interval
from proctor.study.measures import Metric

BOUNDED = Metric(id="score", title="Score", kind="bounded")
UNBOUNDED = Metric(id="distance", title="Distance", kind="unbounded")
FAMILIES, STUDIES = (10, 25, 100, 400), 2000
LEAST_BOUNDED_COVERAGE = 0.945


@dataclass(frozen=True)
class Population:
    metric: Metric
    mean: float
    draw: Callable[[np.random.Generator, int], Floats]
    sizes: tuple[int, ...] = (1,)
    """Of the families, in turn. A family's trials all have the same value."""


def spl(success: float, sizes: tuple[int, ...] = (1,)) -> Population:
    return Population(BOUNDED, 0.8 * success, lambda r, n: (r.random(n) < success) * r.beta(8, 2, n), sizes)


def progress(*shares: float) -> Population:
    """`shares` are the chances of completing no stage, one stage, and so on up to all of them."""
    values = np.linspace(0, 1, len(shares))
    return Population(PROGRESS_METRIC, float(values @ shares), lambda r, n: r.choice(values, n, p=shares))


def time_to_success(success: float, typical_s: float) -> Population:
    """A rollout that would succeed takes a gamma-distributed time. Any other counts as the limit."""
    shape, limit_s = 9, 60
    scale_s = typical_s / shape
    in_time = gammainc(shape, limit_s / scale_s)
    capped_s = typical_s * gammainc(shape + 1, limit_s / scale_s) + limit_s * (1 - in_time)
    return Population(
        time_metric(limit_s),
        success * capped_s + (1 - success) * limit_s,
        lambda r, n: np.where(
            r.random(n) < success, np.minimum(r.gamma(shape, scale_s, n), limit_s), limit_s
        ),
    )


POPULATIONS = {
    "SPL, 3% success": spl(0.03),
    "SPL, 15% success": spl(0.15),
    "SPL, 95% success": spl(0.95),
    "SPL, 15%, families of 1 to 4": spl(0.15, (1, 4, 2)),
    "Similarity, bell-shaped": Population(BOUNDED, 0.6, lambda r, n: r.beta(12, 8, n)),
    "Progress, early checkpoint": progress(0.7, 0.2, 0.06, 0.03, 0.01),
    "Progress, evenly spread": progress(0.2, 0.2, 0.2, 0.2, 0.2),
    "Progress, stuck at one stage": progress(0.03, 0.02, 0.9, 0.02, 0.03),
    "Progress, all or nothing": progress(0.5, 0, 0, 0, 0.5),
    "Progress, 90% success": progress(0.04, 0.02, 0.02, 0.02, 0.9),
    "Time, 10% success": time_to_success(0.1, 20),
    "Time, 50% success": time_to_success(0.5, 40),
    "Time, 95% success": time_to_success(0.95, 10),
    "Normal": Population(UNBOUNDED, 0, lambda r, n: r.normal(size=n)),
    "Exponential": Population(UNBOUNDED, 1, lambda r, n: r.exponential(size=n)),
    "Log-normal": Population(UNBOUNDED, np.exp(0.5), lambda r, n: r.lognormal(size=n)),
    "85% zero, else exponential": Population(
        UNBOUNDED, 0.15, lambda r, n: (r.random(n) < 0.15) * r.exponential(size=n)
    ),
}


def coverage(name: str, families: int, studies: int) -> tuple[float, float, float]:
    """Ours, t's, and our width over t's, in the studies that get an interval."""
    population, random = POPULATIONS[name], stream("coverage", name, families)
    family = np.repeat(np.arange(families), np.resize(population.sizes, families))
    found = []
    for _ in range(studies):
        values = population.draw(random, families)[family]
        low, high = mean_interval(values, family, np.ones(len(values)), population.metric)
        half = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
        if np.isfinite(low):
            held = (low <= population.mean <= high, abs(values.mean() - population.mean) <= half)
            found.append((*held, high - low, 2 * half))
    ours, theirs, width, their_width = np.mean(found, axis=0)
    return float(ours), float(theirs), float(width / their_width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prefixes", nargs="*", default=[""], help="only the populations that start with these"
    )
    prefixes = tuple(parser.parse_args().prefixes)
    print(f"Coverage (t's coverage, width over t's) with {', '.join(map(str, FAMILIES))} families")
    worst = 1.0
    for name, population in POPULATIONS.items():
        if not name.startswith(prefixes):
            continue
        found = [coverage(name, families, STUDIES) for families in FAMILIES]
        print(f"{name:30}", *(f"{ours:6.1%} ({theirs:5.1%}, {width:.1f}x)" for ours, theirs, width in found))
        if population.metric.kind == "bounded":
            worst = min(worst, *(ours for ours, _, _ in found))
    if worst < LEAST_BOUNDED_COVERAGE:
        raise SystemExit(f"A bounded metric's coverage fell to {worst:.1%}.")


if __name__ == "__main__":
    main()
