"""`proctor train`."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from proctor.api.auditing import audit_dataset
from proctor.api.dataset_tools import verify_dataset
from proctor.api.wandb_runs import wandb_run
from proctor.collection.dataset import read_plan
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.extras import require
from proctor.core.utils.nested import differences, listed
from proctor.core.utils.words import counted
from proctor.datasets.tools.source import Dataset
from proctor.engine.overrides import Overrides
from proctor.policies.training_record import TrainingData, TrainingRecord
from proctor.training.data import describe
from proctor.training.launch import launch
from proctor.training.messages import Forecast, TrainingEvent, TrainingJob
from proctor.training.recipe import Recipe, Schedule, lerobot_config, resolve_recipe
from proctor.training.run_folder import RunFolder

_AUDITS = {
    "clean": "clean, with no withheld cell or evaluation paraphrase in its prompts",
    "leak": "LEAKED, since its prompts hold a withheld cell or an evaluation paraphrase",
    "unproven": "unproven, since no leak was found but there are warnings",
    "unrelated": "nothing proved, since no prompt was read as a task with withheld cells",
}
_WITHOUT_SPA_BENCH = {
    "unrelated": "nothing proved, since no study was named",
    "unproven": "unproven, since no study was named, though no leak was found",
}
"""What is recorded of the audit of a dataset that is not known to be Spa-Bench's."""
_LINES_OF_LOSS = 10


@dataclass(frozen=True)
class Trained:
    """The result of `train`: where the run is, and how many updates are done and left."""

    path: Path
    """The run's folder."""
    checkpoint: Path
    """Its newest weights, for `lerobot:PATH`."""
    updates: int
    remaining: int


def train(
    dataset: str | Path,
    overrides: Overrides = (),
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    study: str | Path | None = None,
    limit: int | None = None,
    wandb: str | None = None,
    on_progress: OnProgress = lambda progress: None,
) -> Trained:
    """Verify and audit a LeRobot v3.0 dataset, then train a policy on it, or resume doing so.

    Each override is Hydra's `KEY=VALUE`, such as `recipe=smolvla`, and `config` is a lab's own YAML of the
    same keys. The run goes in `out`, or `outputs/DATASET-RECIPE`. The audit is against the design of
    `study`, if one is given. `limit` saves and stops after that many more optimiser updates. `wandb` is the
    `[ENTITY/]PROJECT` to log to.
    """
    if limit is not None and limit < 1:
        raise ProctorError("The limit must be at least 1.")
    require("lerobot", "lerobot", "accelerate")
    source, lab = Dataset.open(Path(dataset)), Path(config) if config else None
    root = Path(out or f"outputs/{Path(dataset).resolve().name}-{resolve_recipe(overrides, lab).name}")
    if root.resolve().is_relative_to(source.root.resolve()):
        raise ProctorError(f"{root} is inside the dataset. Choose another folder with --out.")
    folder = RunFolder(root)
    with folder.writing():
        latest = folder.latest()
        recipe = resolve_recipe(overrides, lab, latest[1].recipe if latest else None)
        job = _job(source, recipe, folder, limit, lambda: _checked(source, study, recipe, on_progress))
        if job.record.update < job.record.updates:
            with _forwarding(wandb, job) as forward:
                _run(job, recipe, forward, on_progress)
        checkpoint, record = folder.latest() or (root, job.record)
    return Trained(root, checkpoint, record.update, record.updates - record.update)


def _job(
    source: Dataset, recipe: Recipe, folder: RunFolder, limit: int | None, check: Callable[[], str]
) -> TrainingJob:
    data = describe(source, recipe.units)
    schedule, latest = Schedule.of(recipe, data.frames), folder.latest()
    if latest and latest[1].update:
        resume_from, record = latest[0].resolve(), latest[1]
        _refuse_a_change(folder.root, record, recipe, data)
    else:
        resume_from, audit = None, check()
        record = TrainingRecord(
            run=uuid.uuid4().hex,
            data=data,
            audit=audit,
            recipe=recipe.model_dump(mode="json"),
            update=0,
            updates=schedule.updates,
            versions={package: version(package) for package in ("proctor", "lerobot", "torch")},
        )
        folder.discard_untrained()
    return TrainingJob(
        root=folder.root.resolve(),
        config=lerobot_config(recipe, schedule, source.root),
        resume_from=resume_from,
        record=record,
        last_update=min(record.update + (limit or record.updates), record.updates),
        save_untrained=recipe.save_untrained and not resume_from,
        new_layers=recipe.new_layers,
    )


def _checked(source: Dataset, study: str | Path | None, recipe: Recipe, on_progress: OnProgress) -> str:
    """Refuse a dataset that is damaged or leaks what Spa-Bench withholds. Returns the audit's finding."""
    root = source.root
    verification = verify_dataset(root)
    if verification.errors:
        raise ProctorError(
            f"{root} is not fit to train on:\n{listed([str(error) for error in verification.errors])}\n"
            "Restore it, or leave those episodes out with `proctor dataset merge --drop`."
        )
    audit = audit_dataset(root, study=study)
    if audit.errors and not recipe.allow_leaks:
        raise ProctorError(
            f"{root} would teach what Spa-Bench withholds:\n{listed([str(e) for e in audit.errors])}\n"
            "Mask those prompts with `proctor dataset relabel`, or add allow_leaks=true, which reports show. "
            "If it is for another evaluation, name that study with --study."
        )
    # A lab's own task may well mention a cup or a bowl, which leaves an audit unproven.
    is_own_task = audit.verdict in _WITHOUT_SPA_BENCH and study is None and not _follows_spa_bench(source)
    about_prompts = () if is_own_task or audit.verdict == "unrelated" else (*audit.errors, *audit.warnings)
    for warning in (*verification.warnings, *about_prompts):
        on_progress(Progress(0, 0, f"Warning: {warning}"))
    if is_own_task:
        on_progress(Progress(0, 0, "The dataset is sound."))
        return _WITHOUT_SPA_BENCH[audit.verdict]
    finding = f"{_AUDITS[audit.verdict]}. Checked against {audit.design}"
    on_progress(Progress(0, 0, f"The dataset is sound. Audit: {finding}."))
    return finding


def _follows_spa_bench(source: Dataset) -> bool:
    """A free instruction is recorded under the default protocol, but follows none."""
    plan = read_plan(source.root)
    return (source.protocol or {}).get("name") == "spa_bench" and not (plan and plan.free)


def _refuse_a_change(root: Path, record: TrainingRecord, recipe: Recipe, data: TrainingData) -> None:
    def design(recipe: Recipe, data: TrainingData) -> dict[str, object]:
        return recipe.design() | {"dataset": data.model_dump(exclude={"name", "start_pose"})}

    before = design(Recipe.model_validate(record.recipe), record.data)
    if changed := list(differences(before, design(recipe, data))):
        raise ProctorError(
            f"{root} has begun, and this would change it:\n{listed(changed)}\n"
            "Resume without the change, or train into another folder with --out."
        )


@contextmanager
def _forwarding(project: str | None, job: TrainingJob) -> Iterator[Callable[[Mapping[str, float]], None]]:
    if project is None:
        yield lambda metrics: None
        return
    about = job.record.model_dump(mode="json", include={"data", "audit", "recipe", "updates", "versions"})
    settings = {"id": job.record.run, "name": job.root.name, "job_type": "train", "config": about}
    with wandb_run(project, job.root, resume="allow", **settings) as run:
        # Wandb's own step cannot go back, as a run does that is resumed after a kill.
        run.define_metric("*", step_metric="update")
        yield lambda metrics: run.log(dict(metrics))


def _run(
    job: TrainingJob, recipe: Recipe, forward: Callable[[Mapping[str, float]], None], on_progress: OnProgress
) -> None:
    folder, total = RunFolder(job.root), job.record.updates
    done, reported_at = job.record.update, job.record.update

    def say(notice: str) -> None:
        on_progress(Progress(done, total, notice))

    def on_event(event: TrainingEvent) -> None:
        nonlocal done, reported_at
        done = event.update or done
        if event.metrics:
            metrics = {"update": done, **event.metrics}
            folder.add_metrics(metrics)
            forward(metrics)
            if "loss" in metrics and done - reported_at >= total / _LINES_OF_LOSS:
                reported_at = done
                say(f"Update {done:,} of {total:,}: the loss is {metrics['loss']:.4g}.")
        else:
            say(_describe_forecast(event.forecast, total - done) if event.forecast else "")

    start = f"Resuming after {done:,} of" if done else f"Training for {recipe.epochs:g} epochs, which is"
    say(f"{start} {total:,} updates of {recipe.batch_size} samples, by recipe {recipe.name}.")
    say(f"LeRobot's own output goes to {folder.log}.")
    launch(
        job, recipe.processes, on_event, lambda: say("Saving a checkpoint. Press Ctrl-C again to go without.")
    )


def _describe_forecast(forecast: Forecast, updates_left: int) -> str:
    hours = forecast.s_per_update * updates_left / 3600
    left = f"{hours:.1f} hours" if hours >= 1 else counted(math.ceil(hours * 60), "minute")
    return (
        f"Peak memory is {forecast.peak_memory_gb:.1f} GB on {forecast.device}. "
        f"At {forecast.s_per_update:.2g} s an update, expect {left} more."
    )
