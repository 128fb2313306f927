"""How often the interval of a mean holds the truth, on simulated studies. The peer is Student's t."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from proctor.core.seeds import stream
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


POPULATIONS = {
    "SPL, 3% success": spl(0.03),
    "SPL, 15% success": spl(0.15),
    "SPL, 95% success": spl(0.95),
    "SPL, 15%, families of 1 to 4": spl(0.15, (1, 4, 2)),
    "Similarity, bell-shaped": Population(BOUNDED, 0.6, lambda r, n: r.beta(12, 8, n)),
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
    print(f"Coverage (t's coverage, width over t's) with {', '.join(map(str, FAMILIES))} families")
    worst = 1.0
    for name, population in POPULATIONS.items():
        found = [coverage(name, families, STUDIES) for families in FAMILIES]
        print(f"{name:30}", *(f"{ours:6.1%} ({theirs:5.1%}, {width:.1f}x)" for ours, theirs, width in found))
        if population.metric is BOUNDED:
            worst = min(worst, *(ours for ours, _, _ in found))
    if worst < LEAST_BOUNDED_COVERAGE:
        raise SystemExit(f"A bounded metric's coverage fell to {worst:.1%}.")


if __name__ == "__main__":
    main()
