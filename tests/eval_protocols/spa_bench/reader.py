"""Checks a plan as an operator would: from each instruction's text and its scene, without the planner."""

import math
import re
from collections import defaultdict
from itertools import combinations, product

import numpy as np

from proctor.core import footprints as plane
from proctor.core.footprints import footprint
from tests.eval_protocols.spa_bench.designs import setup_of

STATE_WORDS = {
    "open": "the open |uncovered|is not covered",
    "closed": "the closed |the covered|is covered",
    "upright": "upright|right-side-up|right way up",
    "upside-down": "upside-down|inverted|overturned",
}
RELATION_WORDS = {
    "closest": "closest|nearest|shortest",
    "furthest": "furthest|most distant|greatest",
    "between": "between|middle|flanked",
}
SIDE_WORDS = {
    "front": "in front|nearer the",
    "behind": "behind|further from",
    "left": "left",
    "right": "right",
}
BEARINGS = {"behind": 0, "left": 90, "front": 180, "right": -90}
POSITION_WORDS = {1: "first|1", 2: "second|2", 3: "third|3", 4: "fourth|4"}
COUNT_WORDS = {0: "no objects|empty|nothing", 1: " one |single", 2: "two", 3: "three"}
STILL = {"kind": "stay_still"}


def check_plan(plan, design):
    assert len({trial.id for trial in plan.trials}) == len(plan.trials)
    status = {(matrix.task, cell.id): cell.status for matrix in plan.matrices for cell in matrix.cells}
    for trial in plan.trials:
        check_scene(trial)
        goal, cell = read(trial, design)
        assert trial.setup["goal"] == goal, trial.id
        assert (goal == STILL) == (trial.condition == "no_intervention"), trial.id
        if trial.condition in ("id", "ood", "ood_paraphrase"):
            assert trial.tags["cell"] in cell, trial.id
        for stated in (each for each in cell if (trial.task, each) in status):
            expected = "withheld" if trial.condition.startswith("ood") else "observed"
            assert status[trial.task, stated] == expected, trial.id
    check_matching(plan.trials)


def check_matching(trials):
    by_id = {trial.id: trial for trial in trials}
    partners = {
        "direct": "ood",
        "ood_paraphrase": "ood",
        "direct_paraphrase": "direct",
        "corrective": "no_intervention",
    }
    groups = defaultdict(list)
    for trial in trials:
        assert bool(trial.paired_with) == (trial.condition in partners)
        if trial.paired_with:
            partner = by_id[trial.paired_with]
            assert (partner.condition, partner.family) == (partners[trial.condition], trial.family)
        if "counterfactual" in trial.tags:
            groups[trial.tags["counterfactual"]].append(trial)
    for group in groups.values():
        assert len(group) == (4 if group[0].task == "relational_placement" else 2)
        assert all(trial.setup["scene"] == group[0].setup["scene"] for trial in group)
        assert len({str(trial.setup["goal"]) for trial in group}) == len(group)


def check_scene(trial):
    scene = setup_of(trial).scene
    table, shapes = scene.table, [footprint(each) for each in scene.placements]
    assert list(trial.items) == sorted({each.item.id for each in scene.placements})
    assert len(trial.items) == len(shapes)
    for first, second in combinations(shapes, 2):
        assert plane.edge_gap(first, second) >= table.gap_m, trial.id
    for each, shape in zip(scene.placements, shapes, strict=True):
        assert (each.x_m, each.y_m, each.yaw_deg) == (
            round(each.x_m, 3),
            round(each.y_m, 3),
            round(each.yaw_deg),
        )
        assert each.item.size_m[1] <= table.max_grip_m
        assert plane.has_finger_room(shape, [other for other in shapes if other is not shape], table), (
            trial.id
        )
        if each.in_bowl:
            assert plane.on_bowl_floor(shape, table.bowl), trial.id
            assert table.reach_m[0] <= round(math.hypot(*shape.centre), 9) <= table.reach_m[1]
        else:
            assert plane.is_free(shape, [], table), trial.id


def read(trial, design):
    """The goal, and the spellings of the cell that the instruction states."""
    scene, text = setup_of(trial).scene.placements, trial.instruction
    if trial.condition.startswith("direct") and trial.task not in ("relational_placement", "counting"):
        (target,) = named(text, scene)
        return into_bowl(target), []
    return READERS[trial.task](text, scene, design)


def named(text, scene):
    """In the order of mention."""
    found = [(re.search(rf"\b(the|an?) {re.escape(p.item.name)}(?!\w)", text), p) for p in scene]
    return [
        p for _, p in sorted(((match.start(), p) for match, p in found if match), key=lambda pair: pair[0])
    ]


def meaning(text, words):
    (key,) = (key for key, pattern in words.items() if re.search(pattern, text))
    return key


def into_bowl(target):
    return {"kind": "into_bowl", "target": target.item.id}


def centre(placement):
    return np.array([placement.x_m, placement.y_m])


def read_state(text, scene, design):
    state = meaning(text, STATE_WORDS)
    first, second = (
        p for p in scene if re.search(rf" {re.escape(p.item.category)} (whose|stand|into|and)", text)
    )
    if state in ("open", "closed"):
        assert not any(p.upside_down for p in scene)
        fits = [p for p in (first, second) if p.closed == (state == "closed")]
    else:
        assert first.closed == second.closed
        fits = [p for p in (first, second) if p.upside_down == (state == "upside-down")]
    assert len(fits) < 2
    return into_bowl(fits[0]) if fits else STILL, [f"{state} / {first.item.category}"]


def read_size(text, scene, design):
    extreme = meaning(text, {"largest": "largest|bigg", "smallest": "small|tiniest"})
    pick = max if extreme == "largest" else min
    target = pick(scene, key=lambda p: math.prod(p.item.size_m))
    assert max(target.item.size_m) == pick(max(p.item.size_m) for p in scene)
    for other in (p for p in scene if p is not target):
        ratio = math.prod(target.item.size_m) / math.prod(other.item.size_m)
        assert max(ratio, 1 / ratio) >= design.margins.size_ratio**3 - 1e-6
    return into_bowl(target), [f"{extreme} / {target.item.name}"]


def read_referential(text, scene, design):
    relation = meaning(text, RELATION_WORDS)
    subject, rest = re.split(RELATION_WORDS[relation], text)
    category = re.fullmatch(r".*? the (.*?) (at the |in the )?", subject)[1]
    references = [centre(p) for p in named(rest, scene)]
    assert len(references) == (2 if relation == "between" else 1)
    candidates = [p for p in scene if p.item.category == category]
    if not candidates:
        return STILL, [f"{relation} / {category}"]
    line = np.linspace(references[0], references[-1], 500)
    near, far = sorted((np.linalg.norm(line - centre(p), axis=1).min(), p.item.id, p) for p in candidates)
    assert far[0] - near[0] >= design.margins.distance_m - 1e-3
    assert relation != "between" or near[0] <= design.margins.between_m + 1e-3
    return into_bowl((far if relation == "furthest" else near)[2]), [f"{relation} / {category}"]


def read_ordinal(text, scene, design):
    position, row = meaning(text, POSITION_WORDS), sorted(scene, key=lambda p: -p.y_m)
    assert np.ptp([p.x_m for p in row]) < 0.015
    assert -np.diff([p.y_m for p in row]).max() >= design.margins.order_m - 1e-9
    if position > len(row):
        assert position == len(row) + 1
        return STILL, []
    slot = position if "from the left" in text else len(row) + 1 - position
    return into_bowl(row[slot - 1]), [f"n={len(row)} L{slot} / {row[slot - 1].item.name}"]


def read_relational(text, scene, design):
    target, reference = named(text, scene)
    side = (
        None if re.search("near the|next to|beside|close to|alongside", text) else meaning(text, SIDE_WORDS)
    )
    names = target.item.name, reference.item.name
    cell = [f"{side} / {a} + {b}" for a, b in (names, names[::-1])]
    moved, fixed = footprint(target), footprint(reference)
    if is_beside(moved, fixed, side, design.criteria):
        return STILL, cell
    others = [footprint(p) for p in scene if p is not target]
    offsets = sorted(product(range(-200, 201, 5), repeat=2), key=lambda offset: abs(math.hypot(*offset) - 85))
    spots = (moved._replace(x_m=fixed.x_m + x / 1000, y_m=fixed.y_m + y / 1000) for x, y in offsets)
    assert any(
        is_beside(spot, fixed, side, design.criteria) and plane.is_free(spot, others, design.table)
        for spot in spots
    )
    return {
        "kind": "beside",
        "target": target.item.id,
        "reference": reference.item.id,
        "direction": side,
    }, cell


def is_beside(moved, fixed, side, criteria):
    bearing = math.degrees(math.atan2(moved.y_m - fixed.y_m, moved.x_m - fixed.x_m))
    on_side = side is None or abs((bearing - BEARINGS[side] + 180) % 360 - 180) <= criteria.sector_deg
    return on_side and criteria.edge_gap_m[0] <= plane.edge_gap(moved, fixed) <= criteria.edge_gap_m[1]


def read_counting(text, scene, design):
    start = sum(p.in_bowl for p in scene)
    if mentioned := named(text, scene):
        (target,) = mentioned
        assert target.in_bowl == text.endswith("the table.")
        return {
            "kind": "bowl_count",
            "count": start + (-1 if target.in_bowl else 1),
            "target": target.item.id,
        }, []
    count = meaning(text, COUNT_WORDS)
    if count == start:
        return STILL, []
    assert abs(count - start) == 1
    assert count <= len(scene)
    operation = "addition" if count > start else "removal"
    return {"kind": "bowl_count", "count": count, "target": None}, [f"{count} / {operation}"]


READERS = {
    "object_state": read_state,
    "relative_size": read_size,
    "referential_description": read_referential,
    "ordinal_position": read_ordinal,
    "relational_placement": read_relational,
    "counting": read_counting,
}
