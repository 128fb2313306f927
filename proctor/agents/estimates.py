"""Estimates of the tokens that a study will use, and of their cost."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from proctor.agents.admission import AsksModels, own_settings, prompt_config_of
from proctor.agents.models import PricesPictures, make_model
from proctor.agents.providers.pictures import usual_tokens
from proctor.engine.protocol import EvalProtocol
from proctor.policies.model_kinds import model_kind, prices_of
from proctor.policies.user_code import PYTHON_AGENT
from proctor.study.records import PolicyEntry, Trial

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Estimate:
    """One model's expected calls, tokens and cost over the whole plan, assuming that it navigates well."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """None if the policy has no prices."""
    most_calls: int
    """This and the two fields below assume that every attempt runs to its limit."""
    most_tokens: int
    most_cost: float | None


def estimates(
    protocol: EvalProtocol, policies: Sequence[PolicyEntry], trials: Sequence[Trial]
) -> dict[str, Estimate]:
    if not isinstance(protocol, AsksModels):
        return {}
    # Only an agent's own code knows how often it asks, and what.
    models = [policy for policy in policies if model_kind(policy.kind) and policy.kind != PYTHON_AGENT]
    return {policy.name: _estimate(protocol, policy, trials) for policy in models}


def _estimate(protocol: AsksModels, policy: PolicyEntry, trials: Sequence[Trial]) -> Estimate:
    prompt_config, longest_reply = prompt_config_of(policy), policy.config.get("max_tokens") or float("inf")
    per_trial = [protocol.demand(trial, prompt_config) for trial in trials]
    with closing(make_model(policy.kind, own_settings(policy.config))) as model:
        rule = model.picture_tokens if isinstance(model, PricesPictures) else usual_tokens
        pictures = {size: rule(*size) for size in {size for each in per_trial for size in each.pictures}}
    sent = [
        each.characters / CHARACTERS_PER_TOKEN + sum(pictures[size] for size in each.pictures)
        for each in per_trial
    ]
    received = [min(longest_reply, each.reply_characters / CHARACTERS_PER_TOKEN) for each in per_trial]
    prices = prices_of(policy.config)

    def totals(calls: Sequence[float]) -> tuple[int, int, int, float | None]:
        ins, outs = (round(sum(n * x for n, x in zip(calls, each, strict=True))) for each in (sent, received))
        return round(sum(calls)), ins, outs, prices.of(ins, outs) if prices else None

    most_calls, most_in, most_out, most_cost = totals([each.most_calls for each in per_trial])
    return Estimate(*totals([each.calls for each in per_trial]), most_calls, most_in + most_out, most_cost)
