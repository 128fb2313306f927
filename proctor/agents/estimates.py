"""The tokens that a study will use, and what they will cost."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from proctor.agents.admission import AsksModels, own_settings, prompt_config_of
from proctor.agents.models import PricesPictures, make_model
from proctor.agents.providers.pictures import usual_tokens
from proctor.engine.protocol import EvalProtocol
from proctor.policies.model_kinds import model_kind, prices_of
from proctor.study.records import PolicyEntry, Trial

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Estimate:
    """For one model over the whole plan, if it makes its way well."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """None without prices."""
    most_calls: int
    """If every attempt runs to its limit, as with the two figures below."""
    most_tokens: int
    most_cost: float | None


def estimates(
    protocol: EvalProtocol, policies: Sequence[PolicyEntry], trials: Sequence[Trial]
) -> dict[str, Estimate]:
    if not isinstance(protocol, AsksModels):
        return {}
    return {
        policy.name: _estimate(protocol, policy, trials) for policy in policies if model_kind(policy.kind)
    }


def _estimate(protocol: AsksModels, policy: PolicyEntry, trials: Sequence[Trial]) -> Estimate:
    brief, longest_reply = prompt_config_of(policy), policy.config.get("max_tokens") or float("inf")
    demands = [protocol.demand(trial, brief) for trial in trials]
    with closing(make_model(policy.kind, own_settings(policy.config))) as model:
        rule = model.picture_tokens if isinstance(model, PricesPictures) else usual_tokens
        pictures = {size: rule(*size) for size in {size for demand in demands for size in demand.pictures}}
    sent = [d.characters / CHARACTERS_PER_TOKEN + sum(pictures[size] for size in d.pictures) for d in demands]
    received = [min(longest_reply, demand.reply_characters / CHARACTERS_PER_TOKEN) for demand in demands]
    prices = prices_of(policy.config)

    def totals(calls: Sequence[float]) -> tuple[int, int, int, float | None]:
        ins, outs = (round(sum(n * x for n, x in zip(calls, each, strict=True))) for each in (sent, received))
        return round(sum(calls)), ins, outs, prices.of(ins, outs) if prices else None

    most_calls, most_in, most_out, most_cost = totals([demand.most_calls for demand in demands])
    return Estimate(*totals([demand.calls for demand in demands]), most_calls, most_in + most_out, most_cost)
