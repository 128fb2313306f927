"""Before a study is run: its keys may go only to servers that the user has named."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.utils.nested import merged
from proctor.engine.overrides import Overrides, resolve
from proctor.engine.policy_specs import PolicyRequest
from proctor.engine.protocol import EvalProtocol, HasModelJudge, open_protocol
from proctor.policies.api_keys import (
    KeyUse,
    is_allowed_by_the_environment,
    key_use,
    refuse_a_stored_judge,
    refuse_a_stored_key,
)
from proctor.study.records import PolicyEntry
from proctor.study.snapshot import Snapshot


@dataclass(frozen=True)
class Command:
    """What the user gave this time, as opposed to what the study stores."""

    requests: Sequence[PolicyRequest]
    overrides: Overrides
    config_file: Path | None


def named_by_policies(requests: Sequence[PolicyRequest]) -> set[KeyUse]:
    """The keys and servers that the command's `--policy` flags name together."""
    return {use for request in requests if (use := key_use(request.kind, request.settings))}


def refuse_stored_keys(
    study: Snapshot, protocol: EvalProtocol, policies: Sequence[PolicyEntry], command: Command
) -> None:
    """Refuse a run in which a policy or the judge would be sent a key on the study's word alone."""
    named = named_by_policies(command.requests)
    if isinstance(protocol, HasModelJudge) and (judge := protocol.model_judge):
        named |= _named_by_settings(study, command)
        refuse_a_stored_judge(judge, ", or give protocol.judge again", named)
    for policy in policies:
        finished = all((policy.name, trial.id) in study.scored for trial in study.active_trials)
        # An operator's session loads every policy. Any other run leaves a finished one alone.
        if not finished or protocol.config.blind:
            refuse_a_stored_policy(f"The policy {policy.name}", policy, named)


def refuse_a_stored_policy(subject: str, policy: PolicyEntry, named: Collection[KeyUse] = ()) -> None:
    refuse_a_stored_key(subject, policy.kind, policy.config, ", or give its --policy again", named)


def notes_on_keys(protocol: EvalProtocol, policies: Sequence[PolicyEntry]) -> Iterator[str]:
    """What a later run needs if its command names nothing but the study."""
    uses = [*(key_use(policy.kind, policy.config) for policy in policies), _judges_key_use(protocol)]
    origins: dict[str, set[str]] = {}
    for use in filter(None, uses):
        origins.setdefault(use.variable, set()).add(use.origin)
    for variable, all_its in origins.items():
        if not all(is_allowed_by_the_environment(KeyUse(variable, origin)) for origin in all_its):
            yield (
                f"A study alone cannot say where {variable} goes. Give `run` the same policies and settings, "
                f"or set {variable}_URL={','.join(sorted(all_its))} beside the key."
            )


def _named_by_settings(study: Snapshot, command: Command) -> set[KeyUse]:
    """The judge's key and server, if the command names both with no help from the study's own judge."""
    without_a_judge = merged(study.manifest.config, {"protocol": {"judge": None}})
    try:
        use = _judges_key_use(open_protocol(resolve(command.overrides, command.config_file, without_a_judge)))
    except ProctorError:  # The command changes only a part of the study's judge.
        return set()
    return {use} if use else set()


def _judges_key_use(protocol: EvalProtocol) -> KeyUse | None:
    judge = protocol.model_judge if isinstance(protocol, HasModelJudge) else None
    return key_use(judge["kind"], judge) if judge else None
