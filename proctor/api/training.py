"""`proctor train`."""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from proctor.api.training_checks import Say, audited, require_sound, with_parents_audit
from proctor.api.wandb_runs import wandb_run
from proctor.core.errors import ProctorError
from proctor.core.progress import OnProgress, Progress
from proctor.core.utils.extras import require
from proctor.core.utils.nested import differences, listed
from proctor.core.utils.words import counted
from proctor.datasets.decisions import Decisions, read_decisions
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.opening import open_dataset
from proctor.datasets.tools.source import Dataset
from proctor.engine.overrides import Overrides
from proctor.policies.training_record import Lineage, TrainingRecord
from proctor.training.data import Selection, assemble, describe, require_one_rig
from proctor.training.launch import launch
from proctor.training.messages import Forecast, TrainingEvent, TrainingJob
from proctor.training.parent import ParentCheckpoint
from proctor.training.recipe import Recipe, Schedule, lerobot_config, resolve_recipe
from proctor.training.run_folder import RunFolder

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
    dataset: str | Path | Sequence[str | Path],
    overrides: Overrides = (),
    *,
    out: str | Path | None = None,
    start_from: str | Path | None = None,
    config: str | Path | None = None,
    study: str | Path | None = None,
    limit: int | None = None,
    wandb: str | None = None,
    on_progress: OnProgress = lambda progress: None,
) -> Trained:
    """Verify one or more LeRobot datasets, then train a policy on them, or resume doing so.

    A dataset is a folder or a Hub id. What `review` decided is honoured, and of an episode with takeovers
    only the corrections are learned. `start_from` is a checkpoint, whose weights, recipe and normalisation
    are taken.

    Each override is Hydra's `KEY=VALUE`, such as `recipe=smolvla`, and `config` is a lab's own YAML of the
    same keys. The run goes in `out`, or `outputs/DATASET-RECIPE`. The prompts are audited against the
    design of `study`, if one is given. `limit` saves and stops after that many more optimiser updates.
    `wandb` is the `[ENTITY/]PROJECT` to log to.
    """
    if limit is not None and limit < 1:
        raise ProctorError("The limit must be at least 1.")
    if not (given := [dataset] if isinstance(dataset, str | Path) else list(dataset)):
        raise ProctorError("Name a dataset to train on.")
    require("lerobot", "lerobot", "accelerate")
    datasets, lab = [open_dataset(each) for each in given], Path(config) if config else None
    parent = ParentCheckpoint.find(start_from) if start_from else None
    inherited = parent.recipe() if parent else None
    if not out:
        names = [
            each.name if each.hub_id else Path(text).resolve().name
            for text, each in zip(given, datasets, strict=True)
        ]
        how = f"from-{parent.name.replace('/', '-')}" if parent else resolve_recipe(overrides, lab).name
        out = f"outputs/{'+'.join(names)}-{how}"
    folder = RunFolder(Path(out))
    _require_apart(folder.root, datasets, parent)

    def say(notice: str) -> None:
        on_progress(Progress(0, 0, notice))

    with folder.writing(say):
        latest = folder.latest()
        is_begun = latest is not None and latest[1].update > 0
        begun = latest[1].recipe if latest and (is_begun or not parent) else inherited
        recipe = resolve_recipe(overrides, lab, begun)
        require_one_rig(datasets, recipe.units)
        if is_begun:
            job = _resumed_job(folder, datasets, parent, recipe, limit, say)
        else:
            job = _new_job(folder, datasets, parent, recipe, study, limit, say)
        if job.record.update < job.record.updates:
            with _forwarding(wandb, job) as forward:
                _run(job, recipe, forward, on_progress)
        checkpoint, record = folder.latest() or (folder.root, job.record)
    return Trained(folder.root, checkpoint, record.update, record.updates - record.update)


def _require_apart(root: Path, datasets: Sequence[Dataset], parent: ParentCheckpoint | None) -> None:
    if any(root.resolve().is_relative_to(dataset.root.resolve()) for dataset in datasets):
        raise ProctorError(f"{root} is inside the dataset. Choose another folder with --out.")
    if any(dataset.root.resolve().is_relative_to(RunFolder(root).data.resolve()) for dataset in datasets):
        raise ProctorError(
            f"A dataset is in {RunFolder(root).data}, which this run rewrites. Name its source."
        )
    if parent and parent.checkpoint.folder.resolve().is_relative_to(root.resolve()):
        raise ProctorError(f"{root} holds the checkpoint to start from. Choose another folder with --out.")


def _new_job(
    folder: RunFolder,
    datasets: Sequence[Dataset],
    parent: ParentCheckpoint | None,
    recipe: Recipe,
    study: str | Path | None,
    limit: int | None,
    say: Say,
) -> TrainingJob:
    if parent:
        parent.require_same_kind(recipe)
    elif recipe.adapt:
        raise ProctorError("adapt=true needs --from, which names the checkpoint to adapt.")
    sources = [(dataset, read_decisions(dataset)) for dataset in datasets]
    for dataset, decisions in sources:
        require_sound(dataset, decisions, say, named=len(sources) > 1)
    audit = audited(sources, study, say, allow_leaks=recipe.allow_leaks)
    selections = [Selection.of(*source, corrections_only=recipe.corrections_only) for source in sources]
    assembled = assemble(selections, recipe.units, folder.data)
    data = describe(assembled, selections, recipe.units)
    for selection in selections:
        if selections[1:] or not selection.source.is_whole:
            say(f"{selection.source.describe()}.")
    schedule = Schedule.of(recipe, data.frames)
    config, scenes = lerobot_config(recipe, schedule, assembled.root), set(parent.scenes if parent else ())
    if parent:
        for note in parent.check(assembled.info, data, recipe):
            say(note)
        config = parent.starting_config(config, recipe)
        audit = with_parents_audit(audit, parent.checkpoint.training)
    record = TrainingRecord(
        run=uuid.uuid4().hex,
        data=data,
        audit=audit,
        recipe=recipe.model_dump(mode="json"),
        update=0,
        updates=schedule.updates,
        versions={package: version(package) for package in ("proctor", "lerobot", "torch")},
        lineage=Lineage(
            sources=tuple(selection.source for selection in selections),
            ancestors=parent.ancestors if parent else (),
            scenes=tuple(sorted(scenes.union(*(selection.scenes for selection in selections)))),
        ),
    )
    folder.discard_untrained()
    return TrainingJob(
        root=folder.root.resolve(),
        config=config,
        resume_from=None,
        record=record,
        last_update=min(limit or record.updates, record.updates),
        save_untrained=recipe.save_untrained,
        new_layers=recipe.new_layers,
        keep_normalisation=parent is not None and not recipe.adapt,
    )


def _resumed_job(
    folder: RunFolder,
    datasets: Sequence[Dataset],
    parent: ParentCheckpoint | None,
    recipe: Recipe,
    limit: int | None,
    say: Say,
) -> TrainingJob:
    """A run goes on with the decisions that it began with, so that reviewing meanwhile cannot strand it."""
    latest = folder.latest()
    assert latest
    weights, record = latest
    lineage = record.lineage
    fingerprints = (
        [source.fingerprint for source in lineage.sources] if lineage else [record.data.fingerprint]
    )
    before = Recipe.model_validate(record.recipe).design() | {"dataset.fingerprint": " ".join(fingerprints)}
    now = recipe.design() | {"dataset.fingerprint": " ".join(fingerprint(each.root) for each in datasets)}
    if parent:
        before["from"] = lineage.ancestors[0].fingerprint if lineage and lineage.ancestors else None
        now["from"] = parent.ancestors[0].fingerprint
    _refuse_a_change(folder, before, now)

    # A record with no lineage is of a run that trained on every frame of its dataset's own folder.
    begun = (
        [Decisions(dropped=frozenset(s.dropped), prompts=s.prompts) for s in lineage.sources]
        if lineage
        else []
    )
    corrections_only = recipe.corrections_only and lineage is not None
    selections = []
    for dataset, decisions in zip(datasets, begun or [Decisions()], strict=True):
        selections.append(Selection.of(dataset, decisions, corrections_only=corrections_only))
        present = read_decisions(dataset)
        if (present.dropped, present.prompts) != (decisions.dropped, decisions.prompts):
            say(
                f"Warning: {dataset.name} has been reviewed since this run began, and the run keeps its own "
                "episodes and prompts. To use the new decisions, train into another folder with --out."
            )
    assembled = assemble(selections, recipe.units, folder.data) if lineage else datasets[0]
    data = describe(assembled, selections, recipe.units)
    _refuse_a_change(
        folder,
        *({"dataset": each.model_dump(exclude={"name", "start_pose"})} for each in (record.data, data)),
    )
    return TrainingJob(
        root=folder.root.resolve(),
        config=lerobot_config(recipe, Schedule.of(recipe, data.frames), assembled.root),
        resume_from=weights.resolve(),
        record=record,
        last_update=min(record.update + (limit or record.updates), record.updates),
        save_untrained=False,
        new_layers=recipe.new_layers,
    )


def _refuse_a_change(folder: RunFolder, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changed := list(differences(before, now)):
        raise ProctorError(
            f"{folder.root} has begun, and this would change it:\n{listed(changed)}\n"
            "Resume without the change, or train into another folder with --out."
        )


@contextmanager
def _forwarding(project: str | None, job: TrainingJob) -> Iterator[Callable[[Mapping[str, float]], None]]:
    if project is None:
        yield lambda metrics: None
        return
    left_out: Any = {"format_version": True, "run": True, "update": True, "lineage": {"scenes"}}
    about = job.record.model_dump(mode="json", exclude=left_out)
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
