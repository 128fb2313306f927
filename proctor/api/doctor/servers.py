"""A policy server: its contract, what it says that it serves, and one timed question."""

import json
import textwrap
import time
from collections.abc import Iterator

import numpy as np

from proctor.api.doctor.findings import Finding
from proctor.api.policy_specs import PolicyRequest
from proctor.api.servers import describe
from proctor.core.arm import Briefing, Frame, Observation, RigSpec
from proctor.core.errors import ProctorError
from proctor.policies.candidate import Candidate
from proctor.policies.unfit import UnfitPolicyError

_LONGEST_DESCRIPTION_SHOWN = 200


def assume_the_rigs(request: PolicyRequest, rig: RigSpec) -> dict[str, object]:
    """For what a policy leaves undeclared, which is reported apart and must not hide the rest."""
    assumed = {"units": [joint.unit for joint in rig.joints], "fps": rig.fps}
    return {key: value for key, value in assumed.items() if request.settings.get(key) is None}


def check_server(subject: str, request: PolicyRequest, rig: RigSpec) -> Iterator[Finding]:
    undeclared = assume_the_rigs(request, rig)
    if undeclared and not rig.simulated:
        text = f"It declares no {' or '.join(undeclared)}, so a real rig refuses it."
        start = f"`kind: {request.kind}`, `address: {request.settings['address']}`"
        cure = f"Give it as a YAML file with {start}, and the `units` and `fps` of its training data."
        yield Finding(subject, "problem", text, cure)

    settings = request.settings | undeclared | {"reconnect_s": 0}
    if said := describe(request.name, request.kind, settings, rig):
        words = textwrap.shorten(json.dumps(said), _LONGEST_DESCRIPTION_SHOWN)
        yield Finding(subject, "ok", f"A study knows its model by this alone: {words}")
    else:
        text = "Its server does not say what it serves, so another model behind it would go unnoticed."
        yield Finding(subject, "warning", text, "Keep one model to each port for the whole study.")
    yield _time_a_step(subject, Candidate.build(request.name, request.kind, settings, rig), rig)


def _time_a_step(subject: str, candidate: Candidate, rig: RigSpec) -> Finding:
    frames = {
        theirs: Frame(np.zeros((rig.cameras[ours].height, rig.cameras[ours].width, 3), np.uint8), 0)
        for ours, theirs in candidate.config.camera_names(rig).items()
    }
    candidate.load()
    try:
        candidate.reset(Briefing("warm up", 0))
        asked_s = time.monotonic()
        chunk = candidate.ask(Observation(rig.home, 0, frames)).result()
        took_s, deadline_s = time.monotonic() - asked_s, candidate.config.deadline_s
    except UnfitPolicyError as unfit:
        raise ProctorError(unfit.details) from None
    finally:
        candidate.unload()
    text = f"It returned {len(chunk.targets)} actions in {took_s:.2f} s. Its deadline is {deadline_s:g} s."
    if took_s > deadline_s / 2:
        return Finding(subject, "warning", text, "Raise `deadline_s`, or slower replies will void attempts.")
    return Finding(subject, "ok", text)
