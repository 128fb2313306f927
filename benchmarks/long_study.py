"""What an attempt costs Proctor itself after 500 earlier attempts, and after 5,000.

python -m benchmarks.long_study

A session's study is half done. In the city, the earlier attempts are those of other models on the same tasks.
The rollout, the operator, Unity and the model all answer at once, so all of the time is Proctor's. The two
sizes take turns, and each figure is the median of all their attempts.
"""

import contextlib
import io
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import proctor
from proctor.api.stop_rules import stop_rules
from proctor.arm.session import OperatorSession
from proctor.core.chat import Reply
from proctor.engine.opening import open_study
from proctor.engine.protocol import Outcome
from proctor.engine.staging import StudyCommitter
from proctor.eval_protocols.cityarena.upstream.launches import Launches
from proctor.study.folder import Study
from proctor.study.records import Recording, Verdict
from tests.api.cityarena.drop_in import says
from tests.sim.city.unity_client import Unity

SIZES, ROUNDS, ATTEMPTS = (500, 5000), 3, 30
CITY_TASKS = 250

type Run = Callable[[], list[float]]
"""Makes some more attempts, and returns when each ended."""


class InstantOperator:
    """The page and the runner in one."""

    def __init__(self) -> None:
        self.ended_s: list[float] = []
        self._random = Random(0)

    def verdict(self) -> Verdict:
        return Verdict(success=self._random.random() < 0.5, author="operator-1", author_kind="person")

    def judge(self, *_: object) -> Verdict:
        self.ended_s.append(time.perf_counter())
        return self.verdict()

    def attempt(self, _: object) -> Outcome:
        return Outcome(recording=Recording(duration_s=1, frames=30))

    def sign_in(self) -> str:
        return "operator-1"

    show_status = finish = close = lambda *_: None


def session(folder: Path, earlier: int, more: dict[str, object]) -> Run:
    task = {"protocol": "sheet", "protocol.instruction": "Shut the drawer.", "protocol.repeats": earlier}
    opened = open_study(folder, ["a=still", "b=still"], [task | more], None, to_run=True)
    operator = InstantOperator()
    with opened.study.writing() as store:
        order = StudyCommitter(opened.study, store, opened.protocol).remaining("ab", None)
        for policy, trial in order[:earlier]:
            with store.transaction():
                attempt = store.start_attempt(policy, trial.id)
                store.add(attempt, Recording(duration_s=1, frames=30))
            store.decide(attempt, operator.verdict())

    def run() -> list[float]:
        operator.ended_s = []
        with opened.study.writing() as store:
            committer = StudyCommitter(opened.study, store, opened.protocol)
            remaining = partial(committer.remaining, "ab", None)
            rules = stop_rules(opened, committer, remaining())
            driver = OperatorSession(committer, store, remaining, rules, attempt_s=1, limit=ATTEMPTS)
            driver.run(operator, lambda: operator, lambda progress: None)
        return operator.ended_s

    return run


class TaskTimer(logging.Handler):
    """Tells Unity the runner's port, and interrupts the run after so many tasks."""

    def __init__(self, unity: Unity, tasks: int) -> None:
        super().__init__()
        self._unity, self._tasks, self.ended_s = unity, tasks, []

    def emit(self, record: logging.LogRecord) -> None:
        if event := getattr(record, "event", None):
            self._unity.port = event["port"]
        if record.msg.startswith("[%d/%d] Task"):
            self.ended_s.append(time.perf_counter())
            if len(self.ended_s) == self._tasks:
                raise KeyboardInterrupt


@contextlib.contextmanager
def timed_tasks(tasks: int) -> Iterator[tuple[Unity, list[float]]]:
    reply = Reply(text=says("ANSWER", "3"))
    answer = mock.patch("proctor.agents.providers.model.ProviderModel.ask", return_value=reply)
    with Unity(scale=0) as unity, answer, contextlib.redirect_stdout(io.StringIO()):
        logging.getLogger("proctor").addHandler(timer := TaskTimer(unity, tasks))
        with contextlib.suppress(KeyboardInterrupt):
            yield unity, timer.ended_s
        logging.getLogger("proctor").removeHandler(timer)


def city(folder: Path, earlier: int) -> Run:
    folder.mkdir()
    rows = "".join(f"{4001 + task},1,the block,lamps,3,Easy\n" for task in range(CITY_TASKS))
    (folder / "counting.csv").write_text(f"task_id,initial_index,range,object,gt,difficulty\n{rows}")

    def run(tasks: int = ATTEMPTS) -> list[float]:
        with timed_tasks(tasks) as (unity, ended_s):
            failed = proctor.run_cityarena(
                model="instant",
                provider="openai-compatible",
                api_base="http://127.0.0.1:9/v1",
                tasks=folder,
                all=True,
                output_root=folder,
                run_id="run",
                log_level="ERROR",
                port=0,
                manage_unity=True,
                unity_url=unity.url,
                post_stop_delay=0,
                restart_delay=0,
            )
            raise RuntimeError(failed.error)
        return ended_s

    run(1)
    study = Study.open(folder / "run")
    snapshot = study.snapshot()
    [first] = snapshot.scored.values()
    launches = Launches.read(study.root)
    with study.writing() as store, store.transaction():
        for name in (f"model-{number}" for number in range(earlier // CITY_TASKS)):
            store.add_policy(snapshot.policies[0].model_copy(update={"name": name}))
            launches = launches.add(study.root, launches.launches[0].model_copy(update={"policy": name}))
            for trial in snapshot.trials:
                attempt = store.start_attempt(name, trial.id)
                store.add(attempt, first.recording)
                store.add(attempt, first.verdict)
    return run


def main() -> None:
    kinds = {
        "An operator's session": partial(session, more={}),
        "An operator's session that can stop early": partial(session, more={"stopping.gap": 2}),
        "proctor cityarena run": city,
    }
    for title, build in kinds.items():
        with TemporaryDirectory() as scratch:
            runs = [build(Path(scratch, str(size)), size) for size in SIZES]
            ended_s = np.array([[run() for run in runs] for _ in range(ROUNDS)])
        small_ms, large_ms = np.median(np.diff(ended_s), axis=(0, 2)) * 1000
        print(f"{title}: {small_ms:.1f} ms and {large_ms:.1f} ms, {large_ms / small_ms:.2f}x", flush=True)


if __name__ == "__main__":
    main()
