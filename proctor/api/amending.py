"""`proctor amend`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from proctor.api.status import Status, status
from proctor.core.errors import ProctorError, unknown
from proctor.engine.early_stopping import update_cutoffs
from proctor.study.folder import Study
from proctor.study.records import Amendment
from proctor.study.snapshot import Snapshot


def amend(
    study: str | Path,
    *,
    reason: str,
    withdraw_policies: Sequence[str] = (),
    withdraw_tasks: Sequence[str] = (),
    withdraw_objects: Sequence[str] = (),
) -> Status:
    """Withdraw policies, tasks or objects from what remains to be run. The report shows the reason.

    If results could already be read, a conclusion must hold however the withdrawn trials would have ended.
    """
    asked = {"policy": withdraw_policies, "task": withdraw_tasks, "object": withdraw_objects}
    if not any(asked.values()):
        raise ProctorError("Nothing to amend. Name a policy, a task or an object to withdraw.")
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
        }
        with store.transaction():
            for what, names in asked.items():
                for name in dict.fromkeys(names):
                    if name not in known[what]:
                        raise unknown(what, name, known[what])
                    if name not in snapshot.withdrawn(what):
                        fields = {"kind": f"withdraw_{what}", "subject": name, "reason": reason}
                        store.add_amendment(Amendment.model_validate(fields))
        # The tests that kept the study going may be those of a policy that is now withdrawn.
        update_cutoffs(opened.snapshot(), store)
    return status(study)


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
