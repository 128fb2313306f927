"""Before a run: each policy server must be up, and serve what it did when its results began."""

from collections.abc import Mapping, Sequence
from typing import Any

from proctor.core.arm import RigSpec
from proctor.core.errors import about_policy
from proctor.engine.config import StudyConfig, rig_spec
from proctor.engine.policy_specs import is_served
from proctor.policies.handles import LocalPolicy
from proctor.policies.remote.policy import RemotePolicy
from proctor.policies.remote.transport import Description
from proctor.study.folder import Study
from proctor.study.records import PolicyEntry
from proctor.study.served import read_served, write_served


def check_servers(study: Study, config: StudyConfig, policies: Sequence[PolicyEntry]) -> list[PolicyEntry]:
    """Returns the policies, each told what its server must say whenever it reconnects."""
    if not any(is_served(policy.kind) for policy in policies):
        return list(policies)
    checked = []
    with study.writing():
        snapshot, served = study.snapshot(), read_served(study.root)
        waiting = {policy for policy, _ in snapshot.remaining}
        # Until a policy has a result, the wrong model behind its server can still be put right.
        bound = {attempt.policy for attempt in snapshot.attempts if attempt.void is None}
        for policy in policies:
            expected = served.get(policy.name) if policy.name in bound else None
            if is_served(policy.kind) and policy.name in waiting:
                settings = policy.config | {"serves": expected}
                description = describe_server(policy.name, policy.kind, settings, rig_spec(config))
                served[policy.name] = description if expected is None else expected
                policy = policy.model_copy(update={"config": settings | {"serves": served[policy.name]}})
            checked.append(policy)
        write_served(study.root, served)
    return checked


def describe_server(name: str, kind: str, settings: Mapping[str, Any], rig: RigSpec) -> Description:
    local = LocalPolicy.build(name, kind, settings, rig)
    assert isinstance(local.policy, RemotePolicy)
    local.check()
    with about_policy(name):
        return local.policy.describe()
