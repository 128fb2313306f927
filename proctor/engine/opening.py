"""Opening a study to plan or run it: freezing a new one, or checking that nothing has changed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.core.errors import PolicyError, ProctorError
from proctor.core.utils.nested import differences, listed
from proctor.datasets.episode_writer import LONGEST_EPISODE_S
from proctor.datasets.layout import RigIdentity
from proctor.engine.config import NO_RIG, StudyConfig
from proctor.engine.early_stopping import refuse_an_unfit_plan
from proctor.engine.overrides import Overrides, resolve
from proctor.engine.policy_servers import check_servers
from proctor.engine.policy_specs import Policies, PolicyRequest, is_served, named_apart, policy_requests
from proctor.engine.protocol import EvalProtocol, PlansFromAFile, open_protocol
from proctor.engine.stored_keys import Command, notes_on_keys, refuse_stored_keys
from proctor.policies import model_kinds, user_code
from proctor.policies.model_kinds import model_kind, prices_of
from proctor.policies.remote.settings import NOT_DESIGN
from proctor.study.folder import EARLIER_PLANS, Study
from proctor.study.manifest import Manifest, plan_hash
from proctor.study.records import Amendment, PolicyEntry, Trial
from proctor.study.snapshot import Snapshot

_REPLAN = "give the whole new design with --replan, since it has no attempts yet"
_MORE_RETRIES = " To run trials that are out of retries again, use `proctor amend --retry-trial`."

type _Check = Callable[[EvalProtocol, Sequence[PolicyEntry]], None]


@dataclass(frozen=True)
class OpenedStudy:
    """A study that is ready to run, with its protocol and its policies."""

    study: Study
    protocol: EvalProtocol
    policies: list[PolicyEntry]
    """The active ones, each where it is to be found this time."""
    plan_notes: Sequence[str]
    policy_notes: Sequence[str]
    """A policy's quirks, such as its rate or a camera that it ignores, would help to recognise it."""

    @property
    def notes(self) -> list[str]:
        return [*self.plan_notes, *self.policy_notes]


def open_study(
    root: Path,
    policies: Policies,
    overrides: Overrides,
    config_file: Path | None,
    *,
    to_run: bool,
    replan: bool = False,
    check: _Check = lambda protocol, policies: None,
) -> OpenedStudy:
    """Freeze a new study, or check an existing one against the command.

    With `replan`, a study that has no attempts is planned from the command alone, as if it were new.
    `check` may refuse the protocol with its policies, before anything is frozen or amended.
    Objects and files among the policies need the caller to be within `with_their_code`.
    """
    requests = named_apart(policy_requests(policies))
    existing = Study.open(root) if Study.exists(root) else None
    if existing and existing.manifest.origin == "imported":
        raise ProctorError(f"{root} holds imported results and has no plan to run. Use a new folder.")
    if existing and existing.manifest.released:
        raise ProctorError(f"{root} is a released copy, which cannot be run. Plan a new study.")
    untouched = existing if existing and not existing.has_attempts() else None
    replaced = untouched if replan else None
    existing = None if replaced else existing
    protocol = open_protocol(resolve(overrides, config_file, existing.manifest.config if existing else None))
    if existing:
        refuse_a_changed_design(root, existing.manifest.config, protocol, can_replan=untouched is not None)
    command = Command(requests, overrides, config_file)
    opened = _resume(existing, protocol, command, check, to_run=to_run) if existing else None
    if to_run and not (opened.policies if opened else requests):
        example = "openai:MODEL" if protocol.config.rig.name == NO_RIG else "lerobot:PATH"
        raise ProctorError(
            f"There is no policy to run. Name one, as in `--policy oracle` or `--policy {example}`."
        )
    opened = opened or _freeze(root, protocol, requests, check, replaced)
    if not to_run:
        notes = [*opened.policy_notes, *notes_on_keys(protocol, opened.policies)]
        return replace(opened, policy_notes=notes)
    return replace(opened, policies=check_servers(opened.study, protocol.config, opened.policies))


def _freeze(
    root: Path,
    protocol: EvalProtocol,
    requests: Sequence[PolicyRequest],
    check: _Check,
    replaced: Study | None,
) -> OpenedStudy:
    _refuse_duplicate_names([request.name for request in requests])
    refuse_what_cannot_be_recorded(protocol)
    admitted = [protocol.admit(request.name, request.kind, request.settings) for request in requests]
    entries, notes = [entry for entry, _ in admitted], [note for _, notes in admitted for note in notes]
    check(protocol, entries)
    refuse_a_budget_without_prices(protocol.config, entries)
    _refuse_unsent_settings(entries, judge_settings(protocol.config))
    plan, config = protocol.plan(), protocol.config
    if config.stopping:
        refuse_an_unfit_plan(config.stopping, plan.report, plan.trials, len(entries))
    manifest = Manifest(
        origin="planned",
        seed=config.seed,
        simulated=protocol.traits.simulated,
        judged_blind=config.blind,
        max_retries=config.max_retries,
        stopping=config.stopping,
        plan_notes=(*plan.notes, *notes),
        config=config.model_dump(mode="json"),
        report=plan.report,
    )
    if replaced and _is_planned_as(replaced.snapshot(), manifest, plan.trials, entries):
        return OpenedStudy(replaced, protocol, entries, plan.notes, notes)
    study = Study.create(
        root, manifest, plan.trials, entries, plan.maps, replace=replaced is not None, pictures=plan.pictures
    )
    moved = (
        [f"The study was planned again. Its earlier plan is in {root / EARLIER_PLANS}."] if replaced else []
    )
    return OpenedStudy(study, protocol, entries, [*moved, *plan.notes], notes)


def refuse_what_cannot_be_recorded(protocol: EvalProtocol) -> None:
    """Before a plan is frozen, while its time limit and its cameras can still change."""
    traits = protocol.traits
    if traits.episodes is None:
        return
    RigIdentity.of(traits.episodes)
    if (limit_s := traits.time_limit_s or traits.attempt_s) > LONGEST_EPISODE_S:
        raise ProctorError(
            f"The time limit is {limit_s:,g} s, and a recorded episode can last at most "
            f"{LONGEST_EPISODE_S:,} s, or LeRobot cannot find its frames. Set a shorter time limit."
        )


def _is_planned_as(
    study: Snapshot, manifest: Manifest, trials: Sequence[Trial], policies: Sequence[PolicyEntry]
) -> bool:
    if study.amendments or study.skips or study.manifest.plan_hash != plan_hash(trials):
        return False
    then, now = ([p.model_dump(mode="json") for p in each] for each in (study.policies, policies))
    return then == now and study.manifest.config == manifest.config


def design_changes(
    frozen: Mapping[str, Any], protocol: EvalProtocol, may_change: Sequence[str] = ()
) -> list[str]:
    """How a protocol's design differs from a frozen config, apart from the dotted keys in `may_change`."""
    # Both go through the protocol, so that a setting added since takes its default on each side.
    before = open_protocol(resolve(frozen=frozen)).config
    ignored = [*may_change, *(f"protocol.{key}" for key in protocol.traits.incidental)]
    return list(differences(before.design(ignored), protocol.config.design(ignored)))


def refuse_a_changed_design(
    root: Path,
    frozen: Mapping[str, Any],
    protocol: EvalProtocol,
    may_change: Sequence[str] = (),
    *,
    can_replan: bool = False,
) -> None:
    """Refuse settings that would change the frozen design of the study or the dataset at `root`."""
    if changed := design_changes(frozen, protocol, may_change):
        wants_retries = (
            "max_retries" not in may_change and protocol.config.max_retries > frozen["max_retries"]
        )
        raise ProctorError(
            f"The plan of {root} is frozen, and this would change it:\n{listed(changed)}\n"
            f"Resume without the change, or {_REPLAN if can_replan else 'start again in another folder'}."
            f"{_MORE_RETRIES if wants_retries and not can_replan else ''}"
        )


def _resume(
    study: Study, protocol: EvalProtocol, command: Command, check: _Check, *, to_run: bool
) -> OpenedStudy:
    snapshot = study.snapshot()
    stored = {policy.name: policy for policy in snapshot.policies}
    asked: dict[str, PolicyEntry] = {}
    notes = []
    for request in command.requests:
        known = stored.get(request.name) or _frozen_with_fewer_settings(request, stored.values(), protocol)
        settings = _with_frozen_defaults(request, known)
        entry, about = protocol.admit(request.name, request.kind, settings)
        same = [known.name for known in stored.values() if _is_surely(known, entry)]
        if same and not request.named_by_user and entry.name not in same:
            entry = entry.model_copy(update={"name": same[0]})
        if entry.name in snapshot.withdrawn("policy"):
            notes.append(f"Policy {entry.name} was withdrawn, and is not run.")
            continue
        _refuse_duplicate_names([*asked, entry.name])
        asked[entry.name] = entry
        notes += about if entry.name not in stored else []
    current = {
        policy.name: asked.get(policy.name) or _as_stored(protocol, policy)
        for policy in snapshot.active_policies
        if policy.kind != "imported" or policy.name in asked
    }
    for name, entry in current.items():
        if changed := list(differences(_identity(stored[name]), _identity(entry))):
            raise PolicyError(
                name,
                f"It is not the one that this study began with:\n{listed(changed)}\n"
                "Restore it, or add it under a new name with --policy NAME=SPEC.",
            )
        if (was := _address(stored[name])) != _address(entry):
            notes.append(
                f"Policy {name} is taken to have moved from {was} to {_address(entry)}. "
                "If that is another model, stop, and name it with --policy NAME=SPEC."
            )
    if to_run:
        _refuse_missing_code(snapshot, protocol.config, current.values())
        refuse_stored_keys(snapshot, protocol, list(current.values()), command)
    added = [entry for name, entry in asked.items() if name not in stored]
    check(protocol, [*current.values(), *added])
    refuse_a_budget_without_prices(protocol.config, [*current.values(), *added])
    if added:
        _refuse_unsent_settings(added, {})
        _refuse_duplicate_names([*stored, *(entry.name for entry in added)])
        if rule := snapshot.manifest.stopping:
            refuse_an_unfit_plan(rule, snapshot.manifest.report, snapshot.trials, len(stored) + len(added))
        with study.writing() as store, store.transaction():
            for entry in added:
                store.add_policy(entry)
                store.add_amendment(Amendment(kind="add_policy", subject=entry.name))
                notes.append(f"Policy {entry.name} was added. The report will show this amendment.")
    plan_notes = protocol.notes_on_its_file() if isinstance(protocol, PlansFromAFile) else ()
    return OpenedStudy(study, protocol, [*current.values(), *added], plan_notes, notes)


def _refuse_unsent_settings(new: Sequence[PolicyEntry], judge: Mapping[str, Any]) -> None:
    """Only for what is about to be frozen. A study that has begun must resume, and send what it sent."""
    for policy in new:
        if problem := model_kinds.unsent_setting(policy.kind, policy.config):
            raise PolicyError(policy.name, problem)
    if judge and (problem := model_kinds.unsent_setting(judge["kind"], judge)):
        raise ProctorError(f"The judge: {problem}")


def _as_stored(protocol: EvalProtocol, policy: PolicyEntry) -> PolicyEntry:
    """A policy that the command does not name."""
    if policy.kind in user_code.PYTHON_KINDS:
        # Without its key, it cannot lead to an object that was given for another policy.
        config = {key: value for key, value in policy.config.items() if key != user_code.GIVEN_AS}
        return policy.model_copy(update={"config": config})
    return protocol.admit(policy.name, policy.kind, policy.config)[0]


def _refuse_missing_code(snapshot: Snapshot, config: StudyConfig, policies: Iterable[PolicyEntry]) -> None:
    """A finished policy is not needed, unless a blind study loads every policy so as to hide which remain."""
    waiting = {policy for policy, _ in snapshot.remaining}
    loads_all = config.blind and not snapshot.complete
    missing = [p for p in policies if user_code.lacks_its_code(p) and (loads_all or p.name in waiting)]
    if missing:
        cures = [f"{policy.name}: {user_code.how_to_give(policy)}" for policy in missing]
        raise ProctorError(
            f"A study does not store a policy's code, so give these policies again:\n{listed(cures)}"
        )


def _with_frozen_defaults(request: PolicyRequest, known: PolicyEntry | None) -> dict[str, Any]:
    """A study's own command must resume it, though a later release has changed or added a default."""
    if known is None or known.kind != request.kind:
        return request.settings
    then, now = _identity(known), _identity(known.model_copy(update={"config": request.settings}))
    design = request.defaulted & now.keys()
    given = {key: value for key, value in request.settings.items() if key not in design}
    return given | {key: then[key] for key in design if key in then}


def _frozen_with_fewer_settings(
    request: PolicyRequest, stored: Iterable[PolicyEntry], protocol: EvalProtocol
) -> PolicyEntry | None:
    """The policy that an unnamed one is, apart from settings that a later release has added."""
    for known in () if request.named_by_user else stored:
        if known.kind == request.kind and (added := request.defaulted - known.config.keys()):
            settings = {key: value for key, value in request.settings.items() if key not in added}
            if known.fingerprint and _is_surely(known, protocol.admit(request.name, known.kind, settings)[0]):
                return known
    return None


def _is_surely(known: PolicyEntry, entry: PolicyEntry) -> bool:
    """Two servers with the same settings can hold different models, so only a name says that one moved."""
    return _identity(known) == _identity(entry) and _address(known) == _address(entry)


def _address(policy: PolicyEntry) -> str:
    return str(policy.config.get("address") or policy.config.get("base_url") or "its usual address")


def _identity(policy: PolicyEntry) -> dict[str, Any]:
    """What makes a policy the same one. Weights are known by their fingerprint, wherever they lie or run."""
    incidental = {"device", "path", "revision"} if policy.fingerprint else {"device"}
    if is_served(policy.kind):
        incidental = set(NOT_DESIGN)
    elif model_kinds.model_kind(policy.kind):
        incidental = set(model_kinds.NOT_DESIGN)
    if policy.kind in user_code.PYTHON_KINDS:
        incidental.add(user_code.GIVEN_AS)
    design = {key: value for key, value in policy.config.items() if key not in incidental}
    return {"kind": policy.kind, "fingerprint": policy.fingerprint, **design}


def _refuse_duplicate_names(names: Sequence[str]) -> None:
    folded = [name.casefold() for name in names]
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise ProctorError(f"Two policies are called {name!r}. Name them apart with --policy NAME=SPEC.")


def refuse_a_budget_without_prices(config: StudyConfig, policies: Sequence[PolicyEntry]) -> None:
    models: dict[str, Mapping[str, Any]] = {
        f"policy {policy.name}": policy.config for policy in policies if model_kind(policy.kind)
    }
    if models and (judge := judge_settings(config)):
        models["the judge"] = judge
    unpriced = [name for name, settings in models.items() if prices_of(settings) is None]
    if config.runtime.budget.cost is not None and unpriced:
        raise ProctorError(
            f"runtime.budget.cost needs prices, and there are none for {' or '.join(unpriced)}. Give a YAML "
            "file with those of a million tokens, as in `prices: {input: 2.5, output: 10}`, "
            "or use runtime.budget.tokens."
        )


def judge_settings(config: StudyConfig) -> Mapping[str, Any]:
    judge = config.protocol.settings.get("judge")
    return judge if isinstance(judge, Mapping) and "kind" in judge else {}
