"""The episodes that a run trains on: choosing them, giving them to LeRobot, and describing them."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pyarrow as pa

from proctor.core.arm import Unit, is_gripper
from proctor.core.errors import ProctorError
from proctor.core.values import parse
from proctor.datasets import layout
from proctor.datasets.decisions import Decisions
from proctor.datasets.quality import runs
from proctor.datasets.tools import copying
from proctor.datasets.tools.compatibility import common_info
from proctor.datasets.tools.converting import trainable
from proctor.datasets.tools.fingerprint import fingerprint
from proctor.datasets.tools.merge import merge
from proctor.datasets.tools.metadata import HAS_INTERVENTION, SETUP
from proctor.datasets.tools.source import Dataset, Episode, numbers
from proctor.datasets.tools.writer import EpisodeSlice
from proctor.policies.lerobot.checkpoint import IMAGE_PREFIX
from proctor.policies.training_data import start_pose
from proctor.policies.training_record import TrainingData, TrainingSource
from proctor.study.scene_keys import layout_key

type Declared = Unit | tuple[Unit, ...] | None

_FEWEST_FRAMES = 2


@dataclass(frozen=True)
class Selection:
    """The frames of one dataset that a run trains on."""

    dataset: Dataset
    decisions: Decisions
    frames: Mapping[int, Sequence[range]]
    """For each episode that is used. Every range becomes an episode of its own."""
    scenes: frozenset[str]
    source: TrainingSource

    @classmethod
    def of(cls, dataset: Dataset, decisions: Decisions, *, corrections_only: bool) -> Self:
        episodes = [episode for episode in _listed(dataset) if episode.index not in decisions.dropped]
        frames: dict[int, Sequence[range]] = {episode.index: [range(episode.length)] for episode in episodes}
        corrections = None
        if corrections_only and layout.INTERVENTION in dataset.info.features:
            marked = {each.index for each in episodes if each.listed.get(HAS_INTERVENTION) is not False}
            for episode, rows in dataset.read(["episode_index", layout.INTERVENTION], marked):
                frames[episode.index] = _corrections(episode, rows)
            corrections = sum(len(frames[index]) for index in marked) if marked else None
        source = TrainingSource(
            name=dataset.hub_id or dataset.name,
            fingerprint=fingerprint(dataset.root),
            episodes=dataset.info.total_episodes,
            frames_used=sum(len(part) for parts in frames.values() for part in parts),
            dropped=tuple(sorted(decisions.dropped)),
            prompts=dict(decisions.prompts),
            corrections=corrections,
        )
        scenes = frozenset(_scene(episode) for episode in episodes if frames[episode.index]) - {""}
        return cls(
            dataset, decisions, {index: parts for index, parts in frames.items() if parts}, scenes, source
        )

    def slices(self, episode: Episode, whole: EpisodeSlice) -> Iterator[EpisodeSlice]:
        whole = copying.corrected(whole, episode, self.decisions)
        for part in self.frames[episode.index]:
            rest = copying.sliced(whole, part.start)
            yield replace(
                rest, rows=rest.rows.slice(0, len(part)), instructions=rest.instructions[: len(part)]
            )


def _listed(dataset: Dataset) -> Iterator[Episode]:
    """The episodes, without the statistics that would fill memory."""
    for episode in dataset.episodes():
        needed = {HAS_INTERVENTION: episode.listed.get(HAS_INTERVENTION), "scene": _scene(episode)}
        yield replace(episode, listed=needed)


def _scene(episode: Episode) -> str:
    if isinstance(key := episode.listed.get("scene"), str) and key.isalnum():
        return key
    with suppress(ValueError, TypeError, KeyError, AttributeError):  # Other programs store other things.
        return layout_key(json.loads(episode.listed.get(SETUP) or "{}"))
    return ""


def _corrections(episode: Episode, rows: pa.Table) -> list[range]:
    """Each takeover's frames.

    LeRobot never takes an action chunk past an episode's end, so a takeover that is an episode of its own
    teaches none of the policy's actions. One that the attempt failed in is no correction.
    """
    takeovers = runs(numbers(rows, layout.INTERVENTION)[:, 0] == 1)
    failed = episode.listed.get("success") is False
    return [run for run in takeovers if len(run) >= _FEWEST_FRAMES and not (failed and run.stop == len(rows))]


def require_one_rig(datasets: Sequence[Dataset], declared: Declared) -> None:
    """Refuse datasets that cannot be trained on together, before any is read."""
    if len({dataset.root.resolve() for dataset in datasets}) < len(datasets):
        raise ProctorError("A dataset is named twice. Name each once.")
    units = _units_to_add(datasets, declared)
    if datasets[1:]:
        try:
            common_info(datasets, (), units)
        except ProctorError as error:
            raise ProctorError(
                f"{error}\nTraining merges its datasets, as `proctor dataset merge` does."
            ) from None


def is_whole(selections: Sequence[Selection]) -> bool:
    """Whether the run trains on one dataset, unchanged."""
    return len(selections) == 1 and selections[0].source.is_whole


def assemble(selections: Sequence[Selection], declared: Declared, folder: Path) -> Dataset:
    """The dataset to give LeRobot. One that has to be written goes in `folder`, with linked videos."""
    if not any(selection.frames for selection in selections):
        raise ProctorError(
            "No frame is left to train on. Keep some episodes in `proctor review` or, if no takeover was "
            "recorded, add corrections_only=false."
        )
    dataset = selections[0].dataset
    if not is_whole(selections):
        shutil.rmtree(folder / "selected", ignore_errors=True)
        merge(
            [(selection.dataset, selection.frames.keys()) for selection in selections],
            folder / "selected",
            (),
            _units_to_add([selection.dataset for selection in selections], declared),
            lambda progress: None,
            edit=lambda source, episode, whole: selections[source].slices(episode, whole),
            link_videos=True,
        )
        dataset = Dataset.open(folder / "selected")
    return trainable(dataset, folder / "converted", lambda progress: None)


def describe(dataset: Dataset, selections: Sequence[Selection], declared: Declared) -> TrainingData:
    """The summary of `dataset`, which was assembled from `selections`."""
    info, sources = dataset.info, [selection.source for selection in selections]
    labels = info.features[layout.ACTION].labels
    # Not the assembled files' own, since their bytes depend on the libraries that wrote them.
    choices = json.dumps([source.model_dump(exclude={"name"}) for source in sources])
    # A correction starts in mid-attempt, so its first pose is not where the arm should start.
    was_cut = any(source.corrections is not None for source in sources)
    described = {
        "name": " + ".join(source.name for source in sources),
        "fingerprint": sources[0].fingerprint if is_whole(selections) else _sha256(choices),
        "episodes": info.total_episodes,
        "frames": info.total_frames,
        "fps": info.fps,
        "joints": None if labels[0] == "0" else labels,
        "units": _units(dataset, declared),
        "cameras": {key.removeprefix(IMAGE_PREFIX): info.features[key].size for key in dataset.cameras},
        "simulated": dataset.simulated,
        "start_pose": start_pose((selections[0].dataset if was_cut else dataset).root),
    }
    return parse(TrainingData, described, str(dataset.root / layout.INFO))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _units_to_add(datasets: Sequence[Dataset], declared: Declared) -> tuple[str, ...]:
    """The units for the datasets that state none, if others do."""
    units = [_units(dataset, declared) for dataset in datasets]
    stated = {bool(dataset.info.features[dataset.info.action_key or ""].units) for dataset in datasets}
    return units[0] if len(stated) > 1 else ()


def _units(dataset: Dataset, declared: Declared) -> tuple[str, ...]:
    root, info = dataset.root, dataset.info
    if info.action_key is None or not info.total_frames:
        raise ProctorError(f"{root} has no actions to learn. Use a dataset of demonstrations.")
    action = info.features[info.action_key]
    if isinstance(declared, str):
        declared = tuple("percent" if is_gripper(name) else declared for name in action.labels)
    units = declared or action.units
    if not units:
        raise ProctorError(
            f"{root} does not record its joints' units, and a policy in the wrong ones would lunge. Add "
            "units=degrees if LeRobot recorded it with use_degrees=true, and units=normalised if not."
        )
    if action.units and units != action.units:
        raise ProctorError(f"{root} was recorded in {', '.join(action.units)}. Leave `units` out.")
    if len(units) != len(action.labels):
        raise ProctorError(
            f"{root} has {len(action.labels)} joints, and `units` lists {len(units)}. Give one for each."
        )
    return units
