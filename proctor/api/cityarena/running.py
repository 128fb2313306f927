"""`proctor cityarena run` and `proctor cityarena rescore`."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from proctor.api.cityarena.models import credentials_for, judge_of
from proctor.api.cityarena.options import JudgeOptions, Options, completed, read_options
from proctor.api.cityarena.study import OpenedRun, open_run
from proctor.api.running import run_slots
from proctor.core.errors import FaultError, ProctorError
from proctor.core.progress import Progress
from proctor.core.utils.words import counted
from proctor.engine.overrides import Overrides
from proctor.eval_protocols.cityarena.judging import UNJUDGED
from proctor.eval_protocols.cityarena.rescoring import Rescored, rescore
from proctor.eval_protocols.cityarena.upstream import results
from proctor.eval_protocols.cityarena.upstream.debug import write_debug
from proctor.eval_protocols.cityarena.upstream.launches import Launches
from proctor.eval_protocols.cityarena.upstream.metadata import Inputs, Metadata, RunStatus
from proctor.eval_protocols.cityarena.upstream.summary import RunTally, summary_lines
from proctor.policies.api_keys import JUDGE, using_credentials
from proctor.study.folder import Study
from proctor.study.snapshot import Snapshot

_FORMAT = logging.Formatter("%(asctime)s [%(levelname)s] %(message)s")

log = logging.getLogger(__name__)


class TaskLog(logging.Handler):
    """A log handler that prints events as they come, and keeps the current task's lines."""

    def __init__(self, run_id: str, level: int) -> None:
        super().__init__()
        self._run_id, self._kept_level = run_id, level
        self._lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if event := getattr(record, "event", None):
            print(json.dumps(event | {"run_id": self._run_id}, ensure_ascii=False), flush=True)
        if record.levelno >= self._kept_level:
            self._lines.append(_FORMAT.format(record) + "\n")

    def take(self) -> str:
        lines, self._lines = self._lines, []
        return "".join(lines)


@contextmanager
def run_log(options: Options, folder: Path) -> Iterator[TaskLog]:
    level = logging.getLevelNamesMapping()[options.log_level]
    console = logging.StreamHandler()
    console.addFilter(lambda record: getattr(record, "on_console", True))
    outputs: list[logging.Handler] = [] if options.runner_log_file else [console]
    if name := options.runner_log_file or (options.save_debug_artifacts and "runner.log"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        outputs.append(logging.FileHandler(folder / name, encoding="utf-8"))
    for output in outputs:
        output.setLevel(level)
        output.setFormatter(_FORMAT)
    logger, task_log = logging.getLogger("proctor"), TaskLog(folder.name, level)
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(min(level, logging.INFO))
        for handler in (*outputs, task_log):
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        yield task_log


@dataclass(frozen=True)
class CityRun:
    """The folder and the scores of a run of 360CityArena."""

    folder: Path
    """Also a study."""
    official_score: float
    """The mean `evaluation_score` of the selected tasks, where one with no result counts 0."""
    scored_success: float
    """The share of them that were answered correctly."""
    error: str
    """Why the run failed. Empty if it completed, whatever its scores."""


def run_cityarena(overrides: Overrides = (), **options: Any) -> CityRun:
    """Run 360CityArena's tasks in its Unity project, as its own runner does, or resume such a run.

    The options are the flags of `proctor cityarena run`, as in `task_id="5001-5010"`, and read the same
    environment variables. A mistake in them raises `ProctorError`. The events and summary are printed.
    """
    chosen, now = read_options(options), datetime.now()
    opened = open_run(chosen, overrides, now)
    with run_log(chosen, opened.opened_study.study.root) as task_log, using_credentials(opened.credentials):
        return _CityRunDriver(opened, chosen, task_log).carry_out()


def rescore_cityarena(study: str | Path, *, everything: bool = False, **judge: Any) -> Rescored:
    """Judge the relational answers that a judge failed on, or all of them, with no Unity and no agent.

    `validation_model`, `validation_provider` and `validation_pretrained` name a judge other than the study's.
    """
    opened, options = Study.open(Path(study)), completed(JudgeOptions, judge)
    if bool(options.validation_model) != bool(options.validation_provider):
        raise ProctorError("Give both --validation-model and --validation-provider, or neither.")
    agents = [policy.kind for policy in opened.snapshot().policies]
    other = judge_of(options, agents)
    own = opened.manifest.config.get("protocol", {}).get("judge")
    keys = other.credentials if other else credentials_for(own, agents)
    try:
        with using_credentials({JUDGE: keys}):
            return rescore(opened, {"kind": other.kind, **other.settings} if other else None, everything)
    finally:
        # Another writer keeps results.csv up to date itself.
        if (launches := Launches.read(opened.root)).launches:
            with suppress(ProctorError), opened.writing():
                results.ResultsFile(opened.root, launches).update(opened.snapshot())


class _CityRunDriver:
    def __init__(self, opened: OpenedRun, options: Options, task_log: TaskLog) -> None:
        self._opened, self._options, self._task_log = opened, options, task_log
        self._study, self._policy = opened.opened_study.study, opened.launch.policy
        [self._entry] = [policy for policy in opened.opened_study.policies if policy.name == self._policy]
        with self._study.writing():
            self._launches = Launches.read(self._study.root).add(self._study.root, opened.launch)
        self._results = results.ResultsFile(self._study.root, self._launches)
        self._last_told = opened.launch.first_attempt - 1

    def carry_out(self) -> CityRun:
        opened, options = self._opened, self._options
        settings = opened.opened_study.protocol.config.protocol.settings
        inputs = Inputs(settings, self._entry.config["prompt"], options.checkout, options.unity_project)
        metadata = Metadata(self._study.root, self._launches, inputs, appending=options.append_results)
        metadata.write("running")
        log.info("run_started output_dir=%s task_count=%d", self._study.root, len(opened.trials))
        for note in opened.notes:
            log.warning("%s", note)
        status: RunStatus = "failed"
        error = ""
        try:
            run_slots(opened.opened_study, [(self._policy, trial.id) for trial in opened.trials], self._show)
            status = "completed"
        except (ProctorError, FaultError, OSError) as failure:
            error = str(failure)
            log.error("%s", error, extra={"on_console": False})
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            metadata.write(status)
            self._summarise(status)
        tally = RunTally(opened.trials, self._rows)
        return CityRun(self._study.root, tally.score, tally.count("scored_success") / tally.scheduled, error)

    def _show(self, progress: Progress, snapshot: Snapshot) -> None:
        """Called before the first attempt, and after each is stored."""
        self._results.update(snapshot)
        if progress.notice:
            log.warning("%s", progress.notice)
        for attempt in snapshot.attempts[self._last_told :]:
            self._last_told = attempt.id
            if attempt.scored:
                row = self._results.rows[attempt.policy, attempt.trial]
                outcome = " ".join(f"{key}={row[key]}" for key in ("status", "steps", "evaluation_score"))
                log.info("[%d/%d] Task %s finished %s", progress.done, progress.total, attempt.trial, outcome)
            lines = self._task_log.take()
            if self._options.save_debug_artifacts:
                write_debug(self._study.root, attempt, Path(self._options.log_file).name, lines)

    @property
    def _rows(self) -> dict[str, results.Row]:
        return {trial: row for (policy, trial), row in self._results.rows.items() if policy == self._policy}

    def _summarise(self, status: RunStatus) -> None:
        snapshot, folder = self._study.snapshot(), self._study.root
        self._results.update(snapshot)
        log.info("run_finished run_id=%s status=%s", folder.name, status)
        for line in summary_lines(folder / results.FILE, self._opened.trials, snapshot.trials, self._rows):
            print(line, flush=True)
            log.info("%s", line, extra={"on_console": False})
        print(f"Prompts: {self._entry.config['prompt_source']}")
        for caveat in snapshot.manifest.report.caveats:
            print(f"Note: {caveat}")
        unfinished = [t for t in self._opened.trials if (self._policy, t.id) not in snapshot.scored]
        if unfinished:
            left = counted(len(unfinished), "task")
            print(f"With no result, so counted as 0: {left}. To resume, add --run-id {folder.name}.")
        verdicts = (attempt.verdict for attempt in snapshot.scored.values())
        if unjudged := sum(bool(verdict and UNJUDGED in verdict.flags) for verdict in verdicts):
            print(
                f"The judge failed on {counted(unjudged, 'answer')}. Run: proctor cityarena rescore {folder}"
            )
        print(f"For intervals, corrected scores and replays, run: proctor report {folder}", flush=True)
