"""What stopping early saves and how often it errs, on simulated studies whose truth is known.

Each study runs through the real engine, schedule and stop rule. Only the runner and the store are stand-ins:
outcomes are drawn beforehand, and records stay in memory. The peer is a fixed design with the same error rate
and power. Error rates over many scenarios need more studies than the engine can run in minutes, so those take
the engine's order of families and put many studies at once through the stop rule's own tests. The engine
repeats one study of each such batch, and must agree.
"""

import argparse
import csv
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice, product
from pathlib import Path
from typing import cast

import numpy as np
from scipy.special import ndtri
from scipy.stats import binom, ttest_1samp

from benchmarks.calibration import STRUCTURES, Families
from proctor.core.seeds import stream
from proctor.engine.early_stopping import EarlyStopping
from proctor.engine.engine import Engine, Executor
from proctor.engine.protocol import Commit, Job, Outcome
from proctor.engine.schedule import schedule_families
from proctor.scoring.intervals import ALPHA
from proctor.scoring.power import POWER
from proctor.scoring.sequential import sizing
from proctor.scoring.sequential.betting import Floats, SequentialTests, Wealth, threshold
from proctor.scoring.sequential.monitor import Monitor, StoppingPlan
from proctor.study.manifest import Manifest
from proctor.study.records import PolicyEntry, Trial, Verdict
from proctor.study.report_spec import ReportSpec
from proctor.study.snapshot import Snapshot
from proctor.study.stopping import Cutoff, Goal, Stopping
from proctor.study.store import Store

SPA_BENCH = Path(__file__).parents[2] / "shared" / "data" / "spa-bench" / "reconstructed_outcomes.csv"
PAIRING = 0.56
"""The share of an outcome's latent variable that the scene decides. Successes then correlate at 0.38."""
LOPSIDED = {"lopsided families of 8": Families((8,), interaction=(0.0, 1.0))}
MISSES: list[str] = []


class InMemory(Executor):
    """The executor, the committer and the store of a study whose outcomes are already drawn."""

    runs_in_background, capacity = False, 1

    def __init__(self, outcome: Callable[[str, str], Outcome]) -> None:
        self._outcome, self._attempts, self._folder = outcome, count(1), Path()
        self._cutoffs: list[Cutoff] = []

    def start(self, policy: str, trial: Trial) -> Job:
        return Job(next(self._attempts), policy, trial, 0, self._folder)

    def submit(self, job: Job) -> Callable[[], Outcome]:
        return partial(self._outcome, job.policy, job.trial.id)

    def commit(self, job: Job, outcome: Outcome) -> Commit:
        return Commit(outcome)

    def set_cutoffs(self, cutoffs: Sequence[Cutoff]) -> bool:
        before, self._cutoffs = self._cutoffs, list(cutoffs)
        return before != self._cutoffs

    def recover(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Design:
    """A plan, for policies that are named by their column in a table of outcomes."""

    trials: list[Trial]
    rule: Stopping
    policies: int = 2
    stages: int = 1
    comparisons: bool = False
    """Whether each policy's direct trials are compared with their OOD partners."""

    def snapshot(self, seed: int) -> Snapshot:
        entries = [PolicyEntry(name=str(column), kind="drawn") for column in range(self.policies)]
        manifest = Manifest(origin="planned", seed=seed, stopping=self.rule, report=self._report())
        return Snapshot(manifest, self.trials, entries, [], [])

    def _report(self) -> ReportSpec:
        conditions = [{"id": name, "title": name} for name in ("ood", "direct")]
        progress = {"id": "progress", "title": "Progress", "kind": "bounded", "computed": "progress"}
        return ReportSpec.model_validate(
            {
                "title": "Simulated",
                "vocabulary": {"tasks": [], "conditions": conditions, "failure_modes": []},
                "comparisons": [{"id": "drop", "title": "Drop", "first": "direct", "second": "ood"}],
                "metrics": [progress],
                "stages": {"task": [str(stage) for stage in range(self.stages)]},
                "primary": {
                    "condition": "ood",
                    "comparisons": ["drop"] * self.comparisons,
                    "metric": "progress" if self.stages > 1 else "success",
                },
            }
        )

    def run(self, table: Floats, seed: int) -> tuple[int, Monitor]:
        """`table` has a row for each trial and a column for each policy. Returns the number of rollouts."""
        ends = [
            Outcome(
                verdict=Verdict(
                    success=n == self.stages, author="", author_kind="simulator", stages_completed=n
                )
            )
            for n in range(self.stages + 1)
        ]
        rows = dict(
            zip((t.id for t in self.trials), np.rint(table * self.stages).astype(int).tolist(), strict=True)
        )
        study = InMemory(lambda policy, trial: ends[rows[trial][int(policy)]])
        rule = EarlyStopping(self.snapshot(seed), cast(Store, study))
        engine = Engine(study, schedule_families(rule.plan.families, rule.plan.policies, seed, 1), [rule])
        engine.run(study)
        return engine.done, rule.monitor


def singles(size: int, gap: float, goal: Goal = "compare", policies: int = 2, stages: int = 1) -> Design:
    trials = [Trial(id=str(number), task="task", condition="ood") for number in range(size)]
    return Design(trials, Stopping(gap=gap, goal=goal), policies, stages)


def draw(means: Sequence[float], size: int, studies: int, stages: int, pairing: float) -> Floats:
    """By study, trial and policy. The seed is not the one that the plans are sized with."""
    return np.stack(list(islice(sizing.outcomes(means, stages, pairing, studies, "benchmark"), size)), axis=1)


def either_side(gap: float) -> list[float]:
    return [0.5 + gap / 200, 0.5 - gap / 200]


def expect(holds: bool, target: str) -> None:
    if not holds:
        MISSES.append(target)


def fixed_pairs(gap: float, stages: int, pairing: float) -> int:
    """The fewest with 80% power: by McNemar's exact test, or a paired t test of progress."""
    tables = draw(either_side(gap), 150, 10_000, stages, pairing)
    differences = tables[..., 0] - tables[..., 1]
    wins, losses = (differences > 0).cumsum(axis=1), (differences < 0).cumsum(axis=1)
    for size in range(15, 150):
        if stages > 1:
            p = ttest_1samp(differences[:, :size], 0, axis=1).pvalue
        else:
            p = 2 * binom.cdf(losses[:, size - 1], wins[:, size - 1] + losses[:, size - 1], 0.5)
        if np.mean(p < ALPHA) >= POWER:
            return size
    raise ValueError(f"No size up to 150 has the power for a gap of {gap}.")


def savings(title: str, stages: int, pairing: float, studies: int, targets: dict[int, float]) -> None:
    size = sizing.families_needed(20, stages=stages, correlation=pairing)
    design, fixed = singles(size, 20, stages=stages), 2 * fixed_pairs(20, stages, pairing)
    print(f"\n{title}, planned for 20 points. Fixed: {fixed}. At most: {2 * size} ({2 * size / fixed:.0%}).")
    expect(not targets or 2 * size <= 1.3 * fixed, f"{title}: the worst case")
    for gap in (0, 10, 20, 30, 50):
        tables = draw(either_side(gap), size, studies * (4 if gap in (0, 20) else 1), stages, pairing)
        runs = [design.run(table, seed) for seed, table in enumerate(tables)]
        mean, concluded = np.mean([(rollouts, abs(m.tests.sign[0])) for rollouts, m in runs], axis=0)
        print(
            f"  gap {gap:2}: {mean:5.0f} rollouts, {1 - mean / fixed:4.0%} fewer, {concluded:6.1%} concluded"
        )
        expect(1 - mean / fixed >= targets.get(gap, -math.inf), f"{title}: the saving at a gap of {gap}")


def best_of_five(studies: int) -> None:
    size, hardest = sizing.families_needed(15, "best", 5, correlation=PAIRING), [0.425] * 4 + [0.575]
    totals = draw(hardest, size, 10_000, 1, PAIRING).cumsum(axis=1)
    tied = totals == totals.max(axis=2, keepdims=True)
    fixed = 5 * (1 + int(np.argmax((tied[..., -1] / tied.sum(axis=2)).mean(axis=0) >= 1 - ALPHA)))
    print(f"\nThe best of five, planned for 15 points. Fixed: {fixed}. At most: {5 * size}.")
    design = singles(size, 15, "best", 5)
    for title, means, repeats in [
        ("one leads by 15", hardest, 5),
        ("30, 40, 50, 60, 70", [0.3, 0.4, 0.5, 0.6, 0.7], 1),
        ("all equal", [0.5] * 5, 0.5),
    ]:
        rollouts, right = [], []
        is_near = np.array(means) > max(means) - 0.149
        for seed, table in enumerate(draw(means, size, int(studies * repeats), 1, PAIRING)):
            done, monitor = design.run(table, seed)
            rollouts.append(done)
            right.append(is_near[monitor.selection.leaders].mean())
        mean, share = np.mean(rollouts), np.mean(right)
        print(f"  {title:19}: {mean:4.0f} rollouts ({mean / fixed:.0%}), picked within the gap {share:.1%}")
        expect(share >= 1 - ALPHA, f"the pick when {title}")
        expect(means[0] != 0.3 or mean <= 0.55 * fixed, "the cost of five spread checkpoints")


def spa_bench(studies: int) -> None:
    if not SPA_BENCH.exists():
        print("\nSpa-Bench's outcomes are not here, so its replay is left out.")
        return
    with SPA_BENCH.open(newline="") as file:
        rows = list(csv.DictReader(file))
    names, table = list(rows[0])[4:], np.array([list(row.values())[4:] for row in rows], dtype=float)
    trials = [
        Trial(
            id=f"{row['task']}-{row['episode']}",
            task=row["task"],
            condition=row["condition"],
            paired_with=row["paired_with"] and f"{row['task']}-{row['paired_with']}",
        )
        for row in rows
    ]
    row_of, direct = (
        {t.id: row for row, t in enumerate(trials)},
        [t for t in trials if t.condition == "direct"],
    )
    print(f"\nSpa-Bench, direct against OOD, planned for 20 points. Fixed: {2 * len(direct)}.")
    for column, name in enumerate(names):
        pairs = table[[[row_of[t.id], row_of[t.paired_with]] for t in direct], column]
        runs = [singles(len(direct), 20).run(pairs, seed) for seed in range(studies)]
        mean, concluded = np.mean([(rollouts, m.tests.sign[0] > 0) for rollouts, m in runs], axis=0)
        print(f"  {name:17}: {mean:4.0f} rollouts, {concluded:6.1%} concluded")
        expect(mean <= 2 * len(direct) / 3, f"Spa-Bench's contrast for {name}")
    for gap in (20, 10):
        whole = Design(trials, Stopping(gap=gap), len(names), comparisons=True)
        runs = [whole.run(table, seed) for seed in range(max(studies // 10, 5))]
        shares = np.mean([monitor.tests.sign != 0 for _, monitor in runs], axis=0)
        print(f"  Whole, planned for {gap}: {np.mean([n for n, _ in runs]):.0f} of {table.size} rollouts")
        for question, share in zip(runs[0][1].plan.questions, shares, strict=True):
            against = names[int(question.against)] if isinstance(question.against, str) else "its OOD trials"
            print(f"    {names[int(question.policy)]} against {against}: {share:.0%} concluded")


@dataclass(frozen=True)
class Scenario:
    structure: Families
    family: np.ndarray
    task: np.ndarray
    rates: Floats
    """Of each trial and each of the two policies."""

    def design(self) -> Design:
        trials = [
            Trial(id=str(number), task=f"task{task}", condition="ood", family=f"f{family}")
            for number, (task, family) in enumerate(zip(self.task, self.family, strict=True))
        ]
        return Design(trials, Stopping(gap=10))

    def draw(self, rng: np.random.Generator, studies: int) -> Floats:
        shared, own = self.structure.shared, np.array(self.structure.interaction)
        by_family = rng.standard_normal((studies, self.family[-1] + 1, 3))[:, self.family]
        noise = rng.standard_normal((studies, *self.rates.shape)) * np.sqrt(1 - shared - own)
        latent = np.sqrt(shared) * by_family[..., :1] + np.sqrt(own) * by_family[..., 1:] + noise
        return np.asarray(1.0 * (latent < ndtri(self.rates)))


def scenarios() -> Iterator[tuple[str, Scenario]]:
    rates = [(0.5, 0.5), (0.85, 0.85), (0.95, 0.95), (0.6, 0.5), (0.8, 0.4), (0.95, 0.5)]
    for (name, structure), pairs in product((STRUCTURES | LOPSIDED).items(), (30, 120, 300)):
        family = np.repeat(np.arange(pairs), np.resize(structure.sizes, pairs))[:pairs]
        task = np.unique(family * 6 // (family[-1] + 1), return_inverse=True)[1]
        for pair in np.array(rates):
            by_task = np.minimum(pair, 1 - pair) * 0.6 * np.linspace(-1, 1, task[-1] + 1)[task, None]
            yield name, Scenario(structure, family, task, pair + by_task)
    for gap, pairs, tasks in product((0.3, 0.8), (48, 288), (2, 6)):
        task = np.arange(pairs) * tasks // pairs
        opposite = 0.5 + gap / 2 * np.where(task[:, None] % 2, [1, -1], [-1, 1])
        alone = Scenario(Families((1,)), np.arange(pairs), task, opposite)
        yield "tasks whose gaps cancel", alone
        # The mean over families is then far from zero, and the mean over trials is zero.
        family = np.unique(
            np.where(task % 2, np.arange(pairs) // 4 * 4, np.arange(pairs)), return_inverse=True
        )[1]
        yield "the same, with families of 1 and 4", replace(alone, family=family)


def errors(scenario: Scenario, studies: int, orders: int = 4) -> tuple[float, float]:
    """The shares of studies that conclude, and that never reject the true difference."""
    design, truth = scenario.design(), float(np.mean(scenario.rates @ [1, -1]))
    rng, concluded, covered = stream("stopping benchmark", repr(scenario)), [], []
    for seed in rng.integers(2**31, size=orders).tolist():
        plan, tables = StoppingPlan(design.snapshot(seed)), scenario.draw(rng, studies // orders)
        differences = (tables @ [1, -1]) / plan.sizes.max()
        tests = SequentialTests(plan.weights, design.rule.share, studies=len(tables))
        at_the_truth = Wealth(plan.weights, threshold(1), np.full((2, len(tables), 1), truth))
        sign, missed = np.zeros((len(tables), 1)), np.zeros((len(tables), 1), dtype=bool)
        for family, weight in zip(plan.families, plan.weights, strict=True):
            going = ~tests.decided
            sums = differences[:, [int(trial.id) for trial in family]].sum(axis=1, keepdims=True)
            tests.add(sums, weight)
            at_the_truth.add(sums, weight)
            sign = np.where(going, tests.sign, sign)
            missed |= going & (at_the_truth.peak > at_the_truth.threshold).any(axis=0)
        checked = int(np.argmax(sign != 0))
        if design.run(tables[checked], seed)[1].tests.sign[0] != sign[checked, 0]:
            raise SystemExit("The engine and the batch of tests disagree.")
        concluded.append(np.mean(sign != 0))
        covered.append(1 - np.mean(missed | (sign * truth < -1e-9)))
    return float(np.mean(concluded)) if abs(truth) < 1e-9 else 0.0, float(np.mean(covered))


def calibration(studies: int) -> None:
    found = defaultdict(list)
    for name, scenario in scenarios():
        result = errors(scenario, studies)
        # A figure near a limit is measured again, with more studies and orders.
        is_near = result[0] > 0.04 or result[1] < 0.945
        found[name].append(errors(scenario, 10 * studies, orders=40) if is_near else result)
    print(f"\nThe worst of {sum(map(len, found.values()))} scenarios, by structure")
    for name, results in found.items():
        false, coverage = max(result[0] for result in results), min(result[1] for result in results)
        print(f"  {name:36} false conclusions {false:5.1%}, coverage {coverage:6.1%}")
        expect(false <= ALPHA and coverage > 0.93, f"the error rates with {name}")


def cost_of_an_attempt() -> None:
    costs = []
    for size in (300, 10_000):
        table, started = draw([0.5, 0.5], size, 1, 1, 0)[0], time.process_time()
        rollouts, _ = singles(size, 1.1).run(table, 0)
        costs.append((time.process_time() - started) / rollouts)
    print(f"\nCPU an attempt: {costs[0] * 1e6:.0f} µs with 300 trials, {costs[1] * 1e6:.0f} µs with 10,000.")
    expect(costs[1] < 2 * costs[0], "a cost that does not grow with the study")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=250)
    studies = parser.parse_args().studies
    savings("Success", 1, PAIRING, studies, {0: 0.2, 20: 0.2, 30: 0.45, 50: 0.65})
    best_of_five(studies)
    spa_bench(studies)
    calibration(4 * studies)
    savings("Progress in four stages", 4, PAIRING, studies // 2, {})
    savings("Success with no help from pairing", 1, 0, studies // 2, {})
    cost_of_an_attempt()
    if MISSES:
        raise SystemExit(f"Missed: {'; '.join(MISSES)}.")


if __name__ == "__main__":
    main()
