"""One module for each task: its concept matrix, and how its scenes are drawn."""

from proctor.eval_protocols.spa_bench.planning.tasks.base import Task
from proctor.eval_protocols.spa_bench.planning.tasks.counting import Counting
from proctor.eval_protocols.spa_bench.planning.tasks.ordinal import OrdinalPosition
from proctor.eval_protocols.spa_bench.planning.tasks.referential import ReferentialDescription
from proctor.eval_protocols.spa_bench.planning.tasks.relational import RelationalPlacement
from proctor.eval_protocols.spa_bench.planning.tasks.size import RelativeSize
from proctor.eval_protocols.spa_bench.planning.tasks.state import ObjectState

TASKS: dict[str, type[Task]] = {
    "object_state": ObjectState,
    "relative_size": RelativeSize,
    "referential_description": ReferentialDescription,
    "relational_placement": RelationalPlacement,
    "ordinal_position": OrdinalPosition,
    "counting": Counting,
}
