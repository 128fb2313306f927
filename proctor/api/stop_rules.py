"""The stop rules of a study's run."""

from collections.abc import Sequence

from proctor.agents.budget import BudgetTracker
from proctor.engine.config import Budget
from proctor.engine.faults import FaultLimit
from proctor.engine.opening import OpenedStudy
from proctor.engine.protocol import Queued, StopRule
from proctor.engine.staging import StudyCommitter


def stop_rules(opened: OpenedStudy, committer: StudyCommitter, queue: Sequence[Queued]) -> list[StopRule]:
    config = opened.protocol.config
    # Early stopping is first, so that it sees a commit at which another rule raises.
    rules: list[StopRule] = [committer.early_stopping] if committer.early_stopping else []
    rules += [committer.faults, FaultLimit(config, can_withdraw=True)]
    if config.runtime.budget != Budget():
        rules.append(BudgetTracker(config, opened.policies, committer, queue))
    return rules
