"""Settling the home pose of a study's real arm, before anything moves."""

from collections.abc import Callable, Sequence

from proctor.eval_protocols.arm_setup import rig_spec, training_poses_of
from proctor.eval_protocols.home import HomeQuestion, Pose, choose_home, home_warnings, with_home
from proctor.eval_protocols.protocol import EvalProtocol, open_protocol
from proctor.study.folder import Study
from proctor.study.origins import was_imported
from proctor.study.records import PolicyEntry
from proctor.study.store import Store


def with_the_studys_home(
    study: Study,
    store: Store,
    protocol: EvalProtocol,
    policies: Sequence[PolicyEntry],
    ask: Callable[[HomeQuestion], Pose] | None,
    tell: Callable[[str], None],
) -> EvalProtocol:
    """The protocol, with a home for each joint of its rig.

    A person is asked until the first rollout has been recorded, so that a bad choice can be put right. With
    nobody to `ask`, home is where the arm rests, which takes no motion to reach.
    """
    config = protocol.config
    if "joints" not in config.rig.settings.get("spec", {}) or rig_spec(config).has_truth:
        return protocol
    trained = training_poses_of(policies, rig_spec(config))
    if not rig_spec(config).has_home:
        snapshot = study.snapshot()
        home, begun = snapshot.home, any(a.recording and not was_imported(a) for a in snapshot.attempts)
        if home is None or (ask and not begun):
            home = choose_home(config, trained, ask or (lambda question: question.options[-1].pose))
            store.add_home(home)
            tell(f"Home is {', '.join(f'{joint} {value:g}' for joint, value in home.items())}.")
        protocol = open_protocol(with_home(config, home))
    for warning in home_warnings(rig_spec(protocol.config), trained):
        tell(warning)
    return protocol
