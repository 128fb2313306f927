"""A dataset's episodes, joined with the study's results by policy, task and episode number."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.spreadsheets import normalise, spelling_key
from proctor.core.utils.words import counted
from proctor.scoring.importing.aliases import Aliases, UserNames
from proctor.scoring.importing.changes import Changes
from proctor.scoring.importing.messages import ImportMessages
from proctor.scoring.importing.own_trials import ALL_CONDITIONS, TrialIndex
from proctor.scoring.importing.rows import numbered_trial
from proctor.scoring.importing.trials import UNSTATED
from proctor.study.records import Recording, Trial
from proctor.study.snapshot import Snapshot

ANY_TASK = "rollouts"


@dataclass(frozen=True)
class ImportedEpisode:
    """One episode of a dataset, ready to be copied into a study."""

    episode: int
    instruction: str
    recording: Recording
    copy_to: Callable[[Path], None]
    """Writes the recording's files into the study at this path."""


def join_rollouts(
    study: Snapshot,
    rollouts: Sequence[ImportedEpisode],
    policy: str | None,
    task: str | None,
    changes: Changes,
    messages: ImportMessages,
) -> list[ImportedEpisode]:
    """Add the episodes to `changes`, which holds what the same command's sheets changed.

    Returns the episodes that are new.
    """
    if study.manifest.origin == "planned":
        raise ProctorError(
            "A dataset's episodes do not say which trials of a plan they are. Import it into another study."
        )
    name = _policy(study, policy, changes)
    trials = {trial.id: trial for trial in (*study.trials, *changes.trials)}
    results = {trial for other, trial in (*study.scored, *changes.results) if other == name}
    task = _task(study, task, {trial.task for trial in trials.values()})
    episodes = {numbered_trial(task, rollout.episode): rollout for rollout in rollouts}
    is_own = study.manifest.report.pairing != "planned"
    if is_own:
        index = TrialIndex(
            trials.values(), [*((a.policy, a.trial) for a in study.attempts), *changes.results]
        )
        episodes = {index.of_rollout(name, numbered): rollout for numbered, rollout in episodes.items()}
    _check_numbering(task, episodes, trials, results if is_own else trials.keys(), messages)
    stored = {a.trial: a.recording for a in study.attempts if a.policy == name and a.recording}
    new = []
    for trial, rollout in episodes.items():
        if trial not in stored:
            new.append(rollout)
            changes.recordings[name, trial] = rollout.recording
        elif stored[trial].imported_joints == rollout.recording.imported_joints:
            changes.already_present += 1
        else:
            messages.problem(
                f"Episode {rollout.episode}",
                f"The study has another rollout of {name} under this task and number. "
                "Check --policy and --task.",
            )
        if trial not in trials:
            condition = ALL_CONDITIONS if is_own else UNSTATED
            changes.trials.append(
                Trial(id=trial, task=task, condition=condition, instruction=rollout.instruction)
            )
    _note_gaps(episodes, trials, {trial for trial in results if trials[trial].task == task}, messages)
    elsewhere = {a.recording.imported_joints for a in study.attempts if a.recording}
    if new and all(rollout.recording.imported_joints in elsewhere for rollout in new):
        messages.problem("", "The study has this dataset already, under another policy or task.")
    return new


def _policy(study: Snapshot, typed: str | None, changes: Changes) -> str:
    if not (typed and typed.strip()):
        raise ProctorError("A dataset does not say which policy made it. Name it with --policy.")
    known = [*(entry.name for entry in study.policies), *changes.policies]
    name = UserNames(known).canonical(" ".join(typed.split()))
    if name not in known:
        changes.policies.append(name)
    return name


def _task(study: Snapshot, typed: str | None, present: set[str]) -> str:
    """The task of the dataset's episodes.

    If the study has tasks from its vocabulary, an unknown name is refused as a likely typo.
    """
    if not typed:
        if len(present) > 1:
            raise ProctorError(
                "Episode numbers restart in each task. "
                f"Name the dataset's with --task: {', '.join(sorted(present))}."
            )
        return next(iter(present), ANY_TASK)
    if known := Aliases(study).tasks.find(typed):
        return known
    spec = study.manifest.report
    is_closed = spec.pairing == "planned" and present & {task.id for task in spec.vocabulary.tasks}
    if not normalise(typed) or is_closed:
        raise unknown("task", typed, present)
    return normalise(typed)


def _check_numbering(
    task: str,
    episodes: Mapping[str, ImportedEpisode],
    trials: Mapping[str, Trial],
    numbered: Collection[str],
    messages: ImportMessages,
) -> None:
    """Check that episodes and results are numbered alike.

    A video beside the wrong result would go unnoticed, so everything that can be compared is compared.
    """
    listed = {name.partition("~")[0] for name in numbered}
    has = [numbered_trial(task, number) in listed for number in (0, 1, len(episodes))]
    if has == [False, True, True]:
        messages.problem(
            "",
            "The results number their episodes from 1, and a dataset does from 0. "
            "Subtract 1 in the sheet, and import both into a new study.",
        )
        return
    prompted = {name: trials[name] for name in episodes if name in trials and trials[name].instruction}
    differing = [
        name
        for name, trial in prompted.items()
        if spelling_key(trial.instruction) != spelling_key(episodes[name].instruction)
    ]
    one_caption = len({rollout.instruction for rollout in episodes.values()}) == 1
    from_sheets = all(t.condition != UNSTATED and t.id in numbered for t in prompted.values())
    if differing and one_caption and from_sheets and len(differing) == len(prompted):
        messages.note("", "The dataset has one instruction for all its episodes, so no prompt was compared.")
        return
    for name in differing:
        messages.problem(
            f"Episode {episodes[name].episode}",
            f"Its instruction is {episodes[name].instruction!r}, but the prompt of {name} is "
            f"{trials[name].instruction!r}. Check --task and the episode numbers.",
        )


def _note_gaps(
    episodes: Mapping[str, ImportedEpisode],
    trials: Mapping[str, Trial],
    results: set[str],
    messages: ImportMessages,
) -> None:
    if unscored := len(episodes.keys() - results):
        messages.note("", f"No result yet for {counted(unscored, 'episode')}: score with `proctor label`.")
    if without_video := len(results - episodes.keys()):
        messages.note(
            "", f"The dataset has no episode for {counted(without_video, 'result')} of this policy and task."
        )
    if any(name in trials and trials[name].condition == UNSTATED for name in episodes):
        messages.note("", "Episodes of the same number are compared between policies as the same trial.")
