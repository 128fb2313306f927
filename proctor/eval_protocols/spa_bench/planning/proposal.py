"""Tasks and withheld cells for a lab's own objects."""

from proctor.eval_protocols.spa_bench.planning.design import Design


def resolve_inventory[D: Design](design: D) -> D:
    if design.inventory is None:
        return design
    raise NotImplementedError
