"""The smallest uses of a checkpoint: a study of one short trial, or loading it alone."""

from unittest.mock import patch

import numpy as np

from proctor.core import registry
from proctor.core.arm import EpisodeContext, Frame, Observation
from proctor.engine.policy_specs import parse_policy
from proctor.policies.handles import LocalPolicy
from tests.shipped import twin_spec

SPEC = twin_spec(cameras={"wrist": {"width": 64, "height": 48}})
ONE_TRIAL = ["protocol=pick_place", "rig=twin_small", "protocol.trials=1", "protocol.time_limit_s=1"]
SEEN = Observation(SPEC.home, 0, {"wrist": Frame(np.full((48, 64, 3), 90, np.uint8), 0)})


def local_policy(path, **settings):
    return LocalPolicy.build("policy", "lerobot", parse_policy(f"lerobot:{path}").settings | settings, SPEC)


def load(path, *, checked=False, **settings):
    policy = local_policy(path, **settings)
    if checked:
        policy.check()
    policy.load()
    policy.reset(EpisodeContext("Wave.", 0))
    return policy


def earlier_defaults(without=(), **changes):
    """Within it, a policy has the defaults of an earlier release."""
    defaults = registry.defaults

    def earlier(group, name):
        found = defaults(group, name)
        return (
            {k: v for k, v in (found | changes).items() if k not in without} if group == "policy" else found
        )

    return patch.object(registry, "defaults", earlier)
