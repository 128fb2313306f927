"""What is settled before a study first moves a real arm: the home, and what checkpoints do not declare.

All of it is asked on one screen, and asked again at each run until a rollout has been recorded.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.arm.home import HomeQuestion, Pose, home_question, home_warnings, with_home
from proctor.core.arm import RigSpec
from proctor.core.errors import PolicyError, ProctorError
from proctor.engine.config import rig_spec
from proctor.engine.protocol import EvalProtocol, open_protocol
from proctor.policies.undeclared import SetupQuestion, Undeclared, provisional_policy, undeclared
from proctor.study.folder import Study
from proctor.study.origins import was_imported
from proctor.study.policy_setup import PolicySetup, read_setup, write_setup
from proctor.study.records import PolicyEntry
from proctor.study.snapshot import Snapshot
from proctor.study.store import Store

type Answers = Mapping[str, str]
"""By each question's key."""


@dataclass(frozen=True)
class QuestionGroup:
    """The questions about checkpoints of the same training data, which are asked once for all of them."""

    policies: dict[str, Undeclared]
    earlier: Answers
    """What was answered at the last run."""

    @property
    def questions(self) -> tuple[SetupQuestion, ...]:
        return next(iter(self.policies.values())).questions

    def check(self, answers: Answers) -> None:
        try:
            for policy in self.policies.values():
                policy.settings(answers)
        except ProctorError as error:
            raise PolicyError(", ".join(self.policies), str(error)) from None


@dataclass(frozen=True)
class SetupScreen:
    """Everything that is asked before the first attempt. It names policies, but no attempt is under way."""

    home: HomeQuestion
    """It has no options if the home is settled."""
    groups: tuple[QuestionGroup, ...]


@dataclass(frozen=True)
class SetupAnswers:
    """A person's answers to a `SetupScreen`, which each group has checked."""

    home: Pose | None
    groups: Sequence[Answers]


type AskSetup = Callable[[SetupScreen], SetupAnswers]


def set_up_study(
    study: Study,
    store: Store,
    protocol: EvalProtocol,
    policies: Sequence[PolicyEntry],
    ask: AskSetup | None,
    tell: Callable[[str], None],
) -> tuple[EvalProtocol, list[PolicyEntry]]:
    """The protocol with a home for each joint, and the policies with all their settings. Nothing moves.

    With nobody to `ask`, home is where the arm rests, which takes no motion to reach, and a checkpoint with
    an open question is refused.
    """
    config = protocol.config
    if "joints" not in config.rig.settings.get("spec", {}) or (spec := rig_spec(config)).has_truth:
        return protocol, list(policies)
    snapshot, stored = study.snapshot(), read_setup(study.root)
    final = final_setups(study.root, snapshot)
    lacking = {
        policy.name: lacks
        for policy in policies
        if policy.name not in final and (lacks := undeclared(policy.name, policy.kind, policy.config, spec))
    }
    earlier = {p.name: old.answers for p in policies if (old := stored.get(p.name)) and _is_of(old, p)}
    trained = [
        provisional_policy(p.name, p.kind, p.config, spec).training_poses()
        for p in with_setups(policies, final)
    ]

    groups, home = _grouped(lacking, earlier), snapshot.home
    needs_a_home = not spec.has_home and (home is None or (ask is not None and not _rollouts(snapshot)))
    if ask is None:
        _refuse_open_questions(groups, " The study must then be planned again, with --replan.")
    given = SetupAnswers(None, [group.earlier for group in groups])
    if needs_a_home or (ask and groups):
        with home_question(config, trained) as question:
            screen = SetupScreen(question if needs_a_home else HomeQuestion(question.rig, ()), groups)
            given = ask(screen) if ask else SetupAnswers(question.options[-1].pose, given.groups)

    answers = {
        name: each for group, each in zip(groups, given.groups, strict=True) for name in group.policies
    }
    new = {
        policy.name: PolicySetup(
            fingerprint=policy.fingerprint,
            settings=lacking[policy.name].settings(answers.get(policy.name, {})),
            answers={q.key: answers[policy.name][q.key] for q in lacking[policy.name].questions},
            rollouts_before=_rollouts(snapshot),
        )
        for policy in policies
        if policy.name in lacking
    }
    if (setups := final | new) != stored:
        write_setup(study.root, setups)
    if given.home:
        store.add_home(home := given.home)
        tell(f"Home is {', '.join(f'{joint} {value:g}' for joint, value in home.items())}.")
    if home and not spec.has_home:
        protocol = open_protocol(with_home(config, home))
    for warning in home_warnings(rig_spec(protocol.config), trained):
        tell(warning)
    return protocol, with_setups(policies, setups)


def final_setups(root: Path, snapshot: Snapshot) -> dict[str, PolicySetup]:
    """Those that a rollout has followed. Any policy's counts, or the questions would show whose it was."""
    stored, rollouts = read_setup(root), _rollouts(snapshot)
    return {
        policy.name: setup
        for policy in snapshot.policies
        if (setup := stored.get(policy.name)) and _is_of(setup, policy) and rollouts > setup.rollouts_before
    }


def with_setups(policies: Sequence[PolicyEntry], setups: Mapping[str, PolicySetup]) -> list[PolicyEntry]:
    return [
        policy.model_copy(update={"config": {**policy.config, **setups[policy.name].settings}})
        if policy.name in setups
        else policy
        for policy in policies
    ]


def with_worked_out_settings(policy: PolicyEntry, rig: RigSpec, study: Path | None = None) -> PolicyEntry:
    """For a policy that runs outside a study, where nobody is asked. One with an open question is refused.

    If `study` has tested the same weights, what its operator answered is used.
    """
    setups = final_setups(study, Study.open(study).snapshot()) if study else {}
    answers = next((setup.answers for setup in setups.values() if _is_of(setup, policy)), {})
    lacks = undeclared(policy.name, policy.kind, policy.config, rig)
    _refuse_open_questions(_grouped({policy.name: lacks}, {policy.name: answers}))
    return policy.model_copy(update={"config": policy.config | lacks.settings(answers)})


def _is_of(setup: PolicySetup, policy: PolicyEntry) -> bool:
    """A study that was planned again may have other weights under the same name."""
    return setup.fingerprint == policy.fingerprint


def _rollouts(snapshot: Snapshot) -> int:
    return sum(bool(attempt.recording) and not was_imported(attempt) for attempt in snapshot.attempts)


def _grouped(lacking: Mapping[str, Undeclared], earlier: Mapping[str, Answers]) -> tuple[QuestionGroup, ...]:
    alike: defaultdict[object, dict[str, Undeclared]] = defaultdict(dict)
    for name, lacks in lacking.items():
        if lacks.questions:
            alike[lacks.data, lacks.questions][name] = lacks
    return tuple(QuestionGroup(group, earlier.get(next(iter(group)), {})) for group in alike.values())


def _refuse_open_questions(groups: Sequence[QuestionGroup], then: str = "") -> None:
    for group in groups:
        if unanswered := [
            question.title for question in group.questions if question.key not in group.earlier
        ]:
            raise PolicyError(
                ", ".join(group.policies),
                f"A real rig needs to know this, and there is no page to ask on: {' '.join(unanswered)} "
                "Give the policy as a YAML file with its `units`, `fps` and `cameras`, which "
                f"`proctor doctor --policy SPEC` drafts.{then}",
            )
        group.check(group.earlier)
