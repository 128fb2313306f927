"""Reads an instruction as a policy would that knows its nouns and none of its spatial words."""

import re

import numpy as np

from proctor.core.tabletop import Placement, Scene
from proctor.eval_protocols.spa_bench.goals import Beside, BowlCount, Goal, StayStill


def read_names_only(instruction: str, scene: Scene, rng: np.random.Generator) -> Goal:
    """Move the first thing named, or else anything: next to the second, or else in or out of the bowl."""
    if not scene.placements:
        return StayStill()
    first, *later = _mentions(instruction, scene) or [list(scene.placements)]
    moved = first[rng.integers(len(first))]
    references = [placed for mention in later for placed in mention if placed != moved]
    if references and not re.search(r"\bbowl\b", instruction, re.IGNORECASE):
        return Beside(target=moved.item.id, reference=references[0].item.id, direction=None)
    count = sum(placed.in_bowl for placed in scene.placements)
    return BowlCount(count=count + (-1 if moved.in_bowl else 1), target=moved.item.id)


def _mentions(instruction: str, scene: Scene) -> list[list[Placement]]:
    """For each name or category in the text, in order, the items that answer to it."""
    answering: dict[str, list[Placement]] = {}
    for placed in scene.placements:
        for phrase in {placed.item.name.casefold(), placed.item.category.casefold()}:
            answering.setdefault(phrase, []).append(placed)
    # Longest first, so that "airplane toy with propellers" is not read as "airplane toy".
    phrases = "|".join(map(re.escape, sorted(answering, key=len, reverse=True)))
    return [
        answering[phrase] for phrase in re.findall(rf"(?<!\w)({phrases})s?(?!\w)", instruction.casefold())
    ]
