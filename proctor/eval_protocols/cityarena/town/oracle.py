"""The baseline that knows the town and the answers. It has only the keys that any agent has."""

from collections import deque

from proctor.core.errors import ProctorError
from proctor.eval_protocols.cityarena.tasks import Task
from proctor.eval_protocols.cityarena.worlds import Intent
from proctor.sim.city.actions import BRANCHES, SIZES, Press, size_of
from proctor.sim.city.town.streets import Town
from proctor.sim.city.town.walking import Pose, after

_ONWARDS = (*(Intent("W", size) for size in SIZES[::-1]), *map(Intent, BRANCHES))
_TURN_ROUND = (Intent("A", "LARGE"),) * 2
_NEAR_ENOUGH_M = 1.5  # Over half of the shortest walk.


def solve(town: Town, task: Task) -> tuple[Intent, ...]:
    if task.goal is None:
        return (Intent("ANSWER", task.expected),)
    goal, start = complex(task.goal.x_m, task.goal.y_m), Pose(town.segments[task.start_index])
    ways: dict[Pose, tuple[Intent, ...]] = {start: (), _after(town, start, *_TURN_ROUND): _TURN_ROUND}
    queue = deque(ways)
    while queue:
        pose = queue.popleft()
        if abs(pose.place - goal) < _NEAR_ENOUGH_M:
            return (*ways[pose], Intent("ANSWER"))
        for intent in _ONWARDS:
            if (reached := _after(town, pose, intent)) not in ways:
                ways[reached] = (*ways[pose], intent)
                queue.append(reached)
    raise ProctorError(
        f"The goal of task {task.id} is on no street of {town.name}. Run the town's own tasks."
    )


def _after(town: Town, pose: Pose, *intents: Intent) -> Pose:
    for intent in intents:
        pose = after(town, pose, Press.sized(intent.action, size_of(intent.answer)))
    return pose
