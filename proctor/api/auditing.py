"""`proctor dataset audit`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from proctor.arm.tabletop.goals import Setup
from proctor.core.values import parse
from proctor.datasets.decisions import Decisions, read_decisions
from proctor.datasets.tools.metadata import SETUP
from proctor.datasets.tools.opening import open_dataset
from proctor.datasets.tools.source import Dataset, Episode
from proctor.engine.overrides import Overrides, resolve
from proctor.eval_protocols.spa_bench.audit import Audit, TrainingPrompt, audit
from proctor.eval_protocols.spa_bench.audit.cells import Placements
from proctor.eval_protocols.spa_bench.planning import Design, resolve_inventory
from proctor.study.folder import Study

_SPA_BENCH = "spa_bench"


def audit_dataset(
    dataset: str | Path,
    overrides: Overrides = (),
    *,
    config: str | Path | None = None,
    study: str | Path | None = None,
) -> Audit:
    """Check a training set's prompts against what a Spa-Bench evaluation withholds.

    The design is that of `study`, or the Spa-Bench design that the dataset was recorded under, or else
    the default. `config` and `overrides` change it.
    Training should not start while there are `errors`, and only the verdict `clean` is a proof.
    """
    opened = open_dataset(dataset)
    decisions = read_decisions(opened)
    found = audit_opened(opened, decisions, overrides, config, study)
    if decisions.dropped or decisions.prompts:
        # LeRobot's own trainer does not read the decisions, so the verdict is not about the folder as it is.
        return replace(found, design=f"{found.design}, with review's drops and corrections applied")
    return found


def audit_opened(
    opened: Dataset,
    decisions: Decisions,
    overrides: Overrides = (),
    config: str | Path | None = None,
    study: str | Path | None = None,
) -> Audit:
    """As `audit_dataset`, for the episodes and prompts that these decisions leave."""
    origin, stored = "Spa-Bench's design", None
    if study:
        origin = f"the design of {Path(study).resolve().name}"  # It goes into checkpoints, which are shared.
        stored = Study.open(Path(study)).manifest.config.get("protocol")
    elif opened.protocol and opened.protocol.get("name") == _SPA_BENCH:
        origin, stored = "the design that it was recorded under", opened.protocol
    frozen = resolve().model_dump() | {"protocol": stored} if stored else None
    protocol = resolve(overrides, Path(config) if config else None, frozen).protocol
    has_rows = (opened.root / "data").is_dir()
    training = _in_rows(opened, decisions) if has_rows else _listed(opened)
    if protocol.name != _SPA_BENCH:
        prompts = {shown.prompt for shown in training}
        design = f"{protocol.name}, which withholds no cells"
        return Audit("unrelated", (), (), opened.info.total_episodes, len(prompts), design)
    settings = {name: value for name, value in protocol.settings.items() if name in Design.model_fields}
    origin += ", as changed" if overrides or config else ""
    doubts = [] if has_rows else ["The rows are missing, so only the prompts in meta/episodes were read."]
    worded = ("language", "subtask", "annotation.")
    if annotations := [key for key in opened.info.features if key.startswith(worded)]:
        doubts.append(
            f"A policy may be trained on the words of {', '.join(annotations)}, which were not read."
        )
    return audit(training, resolve_inventory(parse(Design, settings, "protocol")), origin, doubts)


def _listed(dataset: Dataset) -> Iterator[TrainingPrompt]:
    for episode in dataset.episodes():
        for prompt in episode.listed.get("tasks") or ():
            yield TrainingPrompt(episode.index, prompt, _scene(episode))


def _in_rows(dataset: Dataset, decisions: Decisions) -> Iterator[TrainingPrompt]:
    chosen = set(dataset.indices) - decisions.dropped
    for episode, rows in dataset.read(["episode_index", "task_index"], chosen):
        for prompt in dict.fromkeys(decisions.instructions(episode.index, dataset.instructions(rows))):
            yield TrainingPrompt(episode.index, prompt, _scene(episode))


def _scene(episode: Episode) -> Placements | None:
    """Other protocols store other setups, and other programs none."""
    try:
        return Setup.model_validate_json(episode.listed.get(SETUP) or "").scene.placements
    except ValidationError:
        return None
