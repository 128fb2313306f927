"""The question of the home pose, as the trial page and the collecting page both show it."""

from typing import Any

from proctor.eval_protocols.home import HomeQuestion, Pose


def home_state(question: HomeQuestion) -> dict[str, Any]:
    """For `static/home.js`."""
    return {
        "joints": [joint.model_dump(include={"name", "unit"}) for joint in question.rig.spec.joints],
        "options": [vars(option) for option in question.options],
    }


def chosen_pose(question: HomeQuestion, source: object) -> Pose | None:
    return next((option.pose for option in question.options if option.source == source), None)
