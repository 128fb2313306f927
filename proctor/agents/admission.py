"""Admitting and opening the agents of a protocol that has no arm: the baselines, and models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from proctor.agents.human import admit_person, person_at
from proctor.agents.models import make_model, open_model
from proctor.agents.prompts import PROMPT_KEYS, PromptConfig, frozen_prompt_config
from proctor.agents.providers.errors import FirstRequestRejectedError
from proctor.agents.user_agents import AgentFactory
from proctor.core import registry
from proctor.core.allowance import current_allowance
from proctor.core.chat import Model, Prompt, Reply
from proctor.core.errors import (
    ModelUnusableError,
    PolicyFaultError,
    ProctorError,
    about_policy,
    as_policy_fault,
)
from proctor.core.utils.files import read_yaml
from proctor.engine.config import NO_RIG, Component, StudyConfig
from proctor.engine.faults import voided as voided
from proctor.policies.api_keys import JUDGE, credentials_of, refuse_a_stored_judge
from proctor.policies.model_kinds import (
    ModelSettings,
    agents_model,
    model_kind,
    model_kinds,
    model_settings,
    refuse_a_question_baseline,
)
from proctor.policies.user_code import (
    CLASS,
    PYTHON_AGENT,
    PYTHON_MODEL,
    PYTHON_POLICY,
    notes_on_identity,
    stated_fingerprint,
)
from proctor.study.origins import HUMAN, is_a_person
from proctor.study.records import PolicyEntry, Trial

ORACLE, RANDOM = "oracle", "random"


@dataclass(frozen=True)
class TokenEstimate:
    """What one attempt asks of a model."""

    calls: float
    """The calls made by an agent that does well."""
    most_calls: int
    characters: float
    """Of all the text in a call part-way through: the prompt, the task and the history."""
    pictures: tuple[tuple[int, int], ...]
    """The width and height of each picture in that call."""
    reply_characters: float


@runtime_checkable
class AsksModels(Protocol):
    """A protocol that lets `plan` estimate tokens."""

    def demand(self, trial: Trial, prompt_config: PromptConfig, /) -> TokenEstimate: ...


@dataclass(frozen=True)
class RequestSize:
    """How much one request to a model holds."""

    characters: int
    pictures: tuple[tuple[int, int], ...]
    """The width and height of each."""


@runtime_checkable
class StatesLargestRequest(Protocol):
    """A protocol that lets `doctor` try a model with the largest request that a study would send."""

    def largest_request(self, prompt_config: PromptConfig, /) -> RequestSize: ...


def without_a_rig(config: StudyConfig) -> StudyConfig:
    """The config to freeze for a protocol that has no arm, and judges by itself."""
    if config.rig.name not in ("twin", NO_RIG):
        raise ProctorError(f"protocol={config.protocol.name} uses no rig. Drop rig={config.rig.name}.")
    if config.judge == "operator":
        raise ProctorError(f"protocol={config.protocol.name} judges by itself. Drop judge=operator.")
    return config.model_copy(update={"rig": Component(name=NO_RIG), "judge": "auto"})


def admit_agent(
    name: str, kind: str, settings: Mapping[str, Any], defaults: PromptConfig, *, own_agents: bool = False
) -> tuple[PolicyEntry, list[str]]:
    """Check that a model or a baseline can take part. Returns its record, and notes for the user.

    `own_agents` says that the protocol can also run a user's `EpisodeAgent`.
    """
    with about_policy(name):
        refuse_a_question_baseline(kind)
        if kind == PYTHON_AGENT:
            if not own_agents:
                raise ProctorError("It is an agent, and this protocol takes only a model, with ask(prompt).")
            return _admit_own_agent(name, settings, defaults)
        if kind == HUMAN and registry.is_built_in("policy", kind):
            if not own_agents:
                raise ProctorError(
                    "A person cannot play this protocol. Use campus_nav, campus_qa or cityarena."
                )
            return admit_person(name, settings, defaults), []
        if kind in (ORACLE, RANDOM):
            for key in sorted(settings.keys() - registry.defaults("policy", kind).keys()):
                raise ProctorError(f"{kind} is scripted, and has no setting `{key}`. Remove it.")
            return PolicyEntry(name=name, kind=kind, privileged=kind == ORACLE), []
        if not model_kind(kind):
            if kind != PYTHON_POLICY and kind not in registry.names("policy"):
                registry.factory("policy", kind)  # Raises: a study may name one that is not installed here.
            raise ProctorError(
                "It drives an arm, and this protocol evaluates vision-language models. Use oracle, random "
                f"or PROVIDER:MODEL, where the provider is one of: {', '.join(model_kinds())}."
            )
        kind, settings = model_settings(kind, settings)
        own, prompt = own_settings(settings), frozen_prompt_config(settings, defaults)
        make_model(kind, own).close()
        fingerprint = stated_fingerprint(own) if kind == PYTHON_MODEL else ""
    model = own.get(CLASS if kind == PYTHON_MODEL else "model")
    provenance = {
        "provider": kind,
        **({"model": str(model)} if model else {}),
        "prompt": prompt["prompt_source"],
        "history": str(prompt["history"]),
    }
    entry = PolicyEntry(
        name=name, kind=kind, config=own | prompt, fingerprint=fingerprint, provenance=provenance
    )
    return entry, notes_on_identity(entry)


def _admit_own_agent(
    name: str, settings: Mapping[str, Any], defaults: PromptConfig
) -> tuple[PolicyEntry, list[str]]:
    # An agent keeps its own history, so a setting of that name belongs to its class.
    prompt = frozen_prompt_config({k: v for k, v in settings.items() if k != "history"}, defaults)
    config = {k: v for k, v in settings.items() if k != "prompt_file"}
    config |= {key: prompt[key] for key in ("prompt", "prompt_source")}
    provenance = {
        "agent": str(config[CLASS]),
        "prompt": "the agent's own",
        "instructions": prompt["prompt_source"],
    }
    if model := agents_model(config):
        provider, whole = model
        make_model(provider, whole).close()
        # The provider's defaults are frozen with the study, as a model's are.
        config |= {key: whole[key] for key in whole.keys() & ModelSettings.model_fields.keys() - {"model"}}
        provenance |= {"provider": provider, "model": str(whole.get("model", provider))}
    AgentFactory(config).new()
    entry = PolicyEntry(
        name=name,
        kind=PYTHON_AGENT,
        config=config,
        fingerprint=stated_fingerprint(config),
        provenance=provenance,
    )
    return entry, notes_on_identity(entry)


def has_a_model(policy: PolicyEntry) -> bool:
    """Whether Proctor opens a model for it: it is one, or it is an agent that names one."""
    return bool(policy.config.get("model") if policy.kind == PYTHON_AGENT else model_kind(policy.kind))


def prompt_config_of(policy: PolicyEntry) -> PromptConfig:
    """The prompt and history of a model. The baselines have none."""
    history = 0 if policy.kind == PYTHON_AGENT else policy.config["history"]
    return PromptConfig(prompt=policy.config["prompt"], history=history)


def connect(policy: PolicyEntry) -> Model:
    with about_policy(policy.name):
        named = agents_model(policy.config) if policy.kind == PYTHON_AGENT else None
        kind, settings = named or (policy.kind, own_settings(policy.config))
        return open_model(kind, settings, credentials_of(policy.name))


@dataclass(frozen=True)
class _ModelInAStudy:
    """A model whose requests count against the attempt's allowance, and whose crash is a fault."""

    model: Model
    is_a_judge: bool = False
    """A judge is asked even once the budget is spent, or an episode that was paid for would be lost."""

    def ask(self, prompt: Prompt) -> Reply:
        allowance = current_allowance()
        if not self.is_a_judge:
            allowance.check()
        try:
            with as_policy_fault():
                reply: object = self.model.ask(prompt)
        except FirstRequestRejectedError as rejected:
            if self.is_a_judge:  # Its requests hardly differ, so no other trial would fare better.
                raise ModelUnusableError(str(rejected)) from None
            raise
        except ProctorError as mistake:
            raise ModelUnusableError(str(mistake)) from mistake
        if not isinstance(reply, Reply):
            raise PolicyFaultError(
                f"The model's ask() returned {type(reply).__name__}. Return Reply, from proctor.sdk."
            )
        allowance.charge(reply)
        return reply

    def close(self) -> None:
        self.model.close()


class Agents:
    """A runner's open models, users' agents and their prompts, by policy name. Threads may share it."""

    def __init__(self, policies: Sequence[PolicyEntry], operator: object = None) -> None:
        """`operator` is the page, if one of the policies is a person."""
        self.kinds = {policy.name: policy.kind for policy in policies}
        self.briefs: dict[str, PromptConfig] = {}
        self.models: dict[str, Model] = {}
        self.factories: dict[str, AgentFactory] = {}
        with ExitStack() as stack:
            for policy in policies:
                if policy.kind in (ORACLE, RANDOM):
                    continue
                self.briefs[policy.name] = prompt_config_of(policy)
                if policy.kind == PYTHON_AGENT:
                    # Before its model, so that a study that lacks the agent's code is sent no key.
                    with about_policy(policy.name):
                        factory = AgentFactory(policy.config)
                    self.factories[policy.name] = stack.enter_context(closing(factory))
                    if has_a_model(policy):
                        factory.model = stack.enter_context(closing(connect(policy)))
                elif is_a_person(policy):
                    self.models[policy.name] = stack.enter_context(closing(person_at(operator)))
                else:
                    self.models[policy.name] = _ModelInAStudy(stack.enter_context(closing(connect(policy))))
            self._cleanup = stack.pop_all()

    def sees(self, policy: str) -> bool:
        """Whether a policy needs pictures. The baselines do not."""
        return policy in self.briefs

    def close(self) -> None:
        """A request under way fails at once, as does any later one."""
        self._cleanup.close()


def admit_judge(given: str | Mapping[str, Any]) -> dict[str, Any]:
    """`PROVIDER:MODEL[@URL]`, or `kind` and a provider's settings, here or in a YAML file, made whole."""
    with _about_the_judge():
        written: object = given
        if isinstance(given, str):
            provider, _, model = given.partition(":")
            in_a_file = not model and given.lower().endswith((".yaml", ".yml"))
            written = read_yaml(Path(given)) if in_a_file else {"kind": provider, "model": model}
        if not isinstance(written, Mapping) or "kind" not in written:
            raise ProctorError(f"It has no `kind`. Add one of: {', '.join(model_kinds())}.")
        changes = {key: value for key, value in written.items() if key not in ("kind", "name")}
        kind, own = model_settings(str(written["kind"]), changes)
        make_model(kind, own).close()
    return {"kind": kind, **own}


def open_judge(given: str | Mapping[str, Any]) -> Model:
    """Open a judge whose settings may be a study's alone."""
    refuse_a_stored_judge(admit_judge(given))
    return connect_judge(given)


def connect_judge(given: str | Mapping[str, Any]) -> Model:
    """Open the judge of a `HasModelJudge` protocol, which was checked when the study was opened to run."""
    settings = admit_judge(given)
    with _about_the_judge():
        model = open_model(settings.pop("kind"), settings, credentials_of(JUDGE))
    return _ModelInAStudy(model, is_a_judge=True)


def judge_usage(replies: Sequence[Reply]) -> dict[str, float]:
    """Metrics for a `Recording`, which count against the budget but not as the policy's."""
    costs = [reply.cost for reply in replies if reply.cost is not None]
    usage: dict[str, float] = {
        "judge_input_tokens": sum(reply.input_tokens for reply in replies),
        "judge_output_tokens": sum(reply.output_tokens for reply in replies),
    }
    return (usage | ({"judge_cost": sum(costs)} if costs else {})) if replies else {}


def own_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are the provider's business."""
    return {key: value for key, value in settings.items() if key not in PROMPT_KEYS}


@contextmanager
def _about_the_judge() -> Iterator[None]:
    try:
        yield
    except ProctorError as error:
        raise ProctorError(f"The judge: {error}") from None
