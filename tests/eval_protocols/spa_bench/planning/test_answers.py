"""The solver refuses what the samplers should never draw."""

import pytest

from proctor.core.tabletop import Item, Placement
from proctor.eval_protocols.spa_bench.planning import questions as q
from proctor.eval_protocols.spa_bench.planning.answers import UnfitSceneError, answer
from tests.eval_protocols.spa_bench.designs import design

MARGINS = {"size_ratio": 1.15, "distance_m": 0.05, "between_m": 0.015, "order_m": 0.04, "relation_m": 0.01}
DESIGN = design(margins=MARGINS)


def at(name, x_m, y_m, size_m=(0.02, 0.02, 0.02)):
    item = Item(id=name, name=name, category=name.split()[-1], size_m=size_m)
    return Placement(item=item, x_m=x_m, y_m=y_m)


CLOSEST, BETWEEN = (
    q.ByReference("die", "closest", ("cork",)),
    q.ByReference("die", "between", ("cork", "key")),
)
LEFT = q.PlaceBeside("die", "cork", "left")
CORK = at("cork", 0.2, 0)


@pytest.mark.parametrize(
    ("question", "scene", "target", "margin_m"),
    [
        (CLOSEST, (CORK, at("red die", 0.2, 0.12), at("blue die", 0.2, -0.06)), "blue die", 0.06),
        (
            BETWEEN,
            (CORK, at("key", 0.2, 0.1), at("red die", 0.21, 0.05), at("blue die", 0.2, 0.2)),
            "red die",
            0.09,
        ),
        (q.ByPosition(1, "left"), (CORK, at("key", 0.2, 0.07)), "key", 0.07),
        (q.BySize("smallest"), (CORK, at("box", 0.2, 0.1, (0.03, 0.03, 0.03))), "cork", 0.01),
        (LEFT, (CORK, at("die", 0.2, -0.06)), "die", 0.06),
    ],
)
def test_an_answer_and_its_margin(question, scene, target, margin_m):
    found = answer(question, scene, DESIGN)
    assert (found.goal.target, found.margin_m) == (target, pytest.approx(margin_m))


@pytest.mark.parametrize(
    ("question", "scene", "reason"),
    [
        (q.ByName("pen"), (at("pen", 0.2, 0), at("red pen", 0.2, 0.1)), "2 objects could be called"),
        (CLOSEST, (CORK, at("red die", 0.2, 0.1), at("blue die", 0.2, -0.06)), "too alike"),
        (
            CLOSEST,
            (CORK, at("red die", 0.2, 0.12, (0.02, 0.14, 0.02)), at("blue die", 0.2, -0.06)),
            "too alike",
        ),
        (
            BETWEEN,
            (CORK, at("key", 0.2, 0.1), at("red die", 0.25, 0.05), at("blue die", 0.2, 0.25)),
            "neither",
        ),
        (q.ByPosition(1, "left"), (CORK, at("key", 0.25, 0.03)), "too close"),
        (q.BySize("largest"), (at("pen", 0.2, 0, (0.1, 0.005, 0.005)), at("die", 0.2, 0.1)), "too alike"),
        (LEFT, (CORK, at("die", 0.2, 0.2)), "neither clearly"),
        (LEFT, (CORK, at("die", 0.25, 0.05)), "neither clearly"),
        (LEFT, (CORK, at("die", 0.2, -0.06), at("book", 0.2, 0.09, (0.2, 0.12, 0.02))), "no free spot"),
        (q.MakeCount(2), (CORK, at("key", 0.2, 0.1)), "moving one object"),
    ],
)
def test_a_doubtful_scene_is_refused(question, scene, reason):
    with pytest.raises(UnfitSceneError, match=reason):
        answer(question, scene, DESIGN)
