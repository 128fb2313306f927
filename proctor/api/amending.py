"""`proctor amend`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from proctor.api.status import Status, status
from proctor.core.errors import ProctorError, unknown
from proctor.core.utils.nested import listed
from proctor.engine.early_stopping import update_cutoffs
from proctor.study.folder import Study
from proctor.study.records import Amendment
from proctor.study.snapshot import Snapshot

_EVERY_TRIAL = "all"


def amend(
    study: str | Path,
    *,
    reason: str,
    withdraw_policies: Sequence[str] = (),
    withdraw_tasks: Sequence[str] = (),
    withdraw_objects: Sequence[str] = (),
    withdraw_trials: Sequence[str] = (),
    retry_trials: Sequence[str] = (),
) -> Status:
    """Withdraw policies, tasks, objects or trials from what remains to be run. The report shows the reason.

    `retry_trials` gives trials their retries again, for each policy that has run out. `all` names every one.
    If results could already be read, a conclusion must hold however the withdrawn trials would have ended.
    It must always hold without the results of the further retries too.
    """
    given = {
        "policy": withdraw_policies,
        "task": withdraw_tasks,
        "object": withdraw_objects,
        "trial": withdraw_trials,
    }
    asked, to_retry = {what: _names(names) for what, names in given.items()}, _names(retry_trials)
    if not (any(asked.values()) or to_retry):
        raise ProctorError(
            "Nothing to amend. Name a policy, a task, an object or a trial to withdraw, or a trial to retry."
        )
    if not reason.strip():
        raise ProctorError("An amendment needs a reason, which the report shows. Give one with --reason.")
    opened = Study.open(Path(study))
    with opened.writing() as store:
        snapshot = opened.snapshot()
        if snapshot.manifest.released:
            raise ProctorError(f"{study} is a released copy, which cannot be amended.")
        if withdraw_policies and snapshot.blind:
            _refuse_to_reveal(snapshot)
        known = {
            "policy": {policy.name for policy in snapshot.policies},
            "task": {trial.task for trial in snapshot.trials},
            "object": {item for trial in snapshot.trials for item in trial.items},
            "trial": {trial.id for trial in snapshot.trials},
        }
        changes = []
        for what, names in asked.items():
            for name in names:
                if name not in known[what]:
                    raise unknown(what, name, known[what])
                if name not in snapshot.withdrawn(what):
                    changes.append((f"withdraw_{what}", name))
        _refuse_a_finished_trial(snapshot, asked["trial"])
        if to_retry:
            # Its report could be read, and the study would otherwise pass for blind again.
            if snapshot.manifest.judged_blind and snapshot.complete and not snapshot.was_unblinded:
                changes.insert(0, ("unblind", ""))
            changes += [("retry_trial", trial) for trial in _trials_to_retry(snapshot, to_retry)]
        with store.transaction():
            for kind, name in changes:
                why = "It was complete before it was amended." if kind == "unblind" else reason
                store.add_amendment(Amendment.model_validate({"kind": kind, "subject": name, "reason": why}))
        # The tests that kept the study going may be those of a policy that is now withdrawn.
        update_cutoffs(opened.snapshot(), store)
    return status(study)


def _names(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(map(str, given)))


def _refuse_a_finished_trial(snapshot: Snapshot, trials: Sequence[str]) -> None:
    open_trials = {trial for _, trial in snapshot.remaining} | snapshot.withdrawn("trial")
    if finished := [trial for trial in trials if trial not in open_trials]:
        raise ProctorError(
            f"No attempt at {finished[0]} remains to be run, so there is nothing to withdraw. A withdrawal "
            "never removes a result. To correct a verdict, use `proctor label`."
        )


def _trials_to_retry(snapshot: Snapshot, names: Sequence[str]) -> list[str]:
    if snapshot.manifest.origin == "imported":
        raise ProctorError("This study holds imported results, and cannot be run. Import the missing ones.")
    active = {policy.name for policy in snapshot.active_policies}
    spent = {trial for policy, trial in snapshot.out_of_retries - snapshot.cancelled if policy in active}
    lost = [trial.id for trial in snapshot.active_trials if trial.id in spent]
    if not lost:
        raise ProctorError("No trial that is still needed is out of retries. Leave out --retry-trial.")
    if _EVERY_TRIAL in names and all(trial.id != _EVERY_TRIAL for trial in snapshot.trials):
        return lost
    if others := [name for name in names if name not in lost]:
        raise ProctorError(
            f"{others[0]!r} is not a trial that is out of retries. Give `{_EVERY_TRIAL}`, or one of these:\n"
            f"{listed(lost)}"
        )
    return list(names)


def _refuse_to_reveal(snapshot: Snapshot) -> None:
    """Unless all policies have the same trials left, the new count would show whose attempts were whose."""
    if (rule := snapshot.manifest.stopping) and rule.goal == "best" and snapshot.scored:
        raise ProctorError(
            "Withdrawing a policy now would show whether it has been dropped. Finish the study, or unblind "
            "it first with `proctor report --unblind`."
        )
    left = Counter(trial for _, trial in snapshot.remaining)
    if uneven := sum(count for count in left.values() if count < len(snapshot.active_policies)):
        raise ProctorError(
            "Withdrawing a policy now would show which attempts were its own. First finish the trials that "
            f"are begun, with `proctor run --limit {uneven}`, or unblind with `proctor report --unblind`."
        )
