from proctor.sim.city.actions import KeyPress, size_of
from proctor.sim.city.town.walking import after

TO_THE_END = "W.L W.L W.L W.L"
ROUND = "A.L A.L"


def drive(town, pose, keys):
    """`keys` are such as "W.L LEFT": each an action, and after a full stop its size."""
    for key in keys.split():
        action, _, size = key.partition(".")
        pose = after(town, pose, KeyPress.sized(action, size_of(size)))
    return pose
