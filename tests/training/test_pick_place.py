import math

import pandas as pd
import pytest

import proctor
from proctor import ProctorError
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from tests.training.toys import TASK


def opened(*overrides):
    return open_protocol(resolve([*TASK, *overrides]))


def places(protocol, plan):
    return [(p.x_m, p.y_m) for trial in plan.trials for p in protocol.arm_rules().scene(trial).placements]


def test_layouts_fill_the_region_follow_the_seed_and_are_never_demonstrated():
    protocol, other = opened(), opened("seed=1")
    unseen, shown = places(protocol, protocol.plan()), places(protocol, protocol.demonstration_plan())

    assert unseen == places(protocol, opened().plan())
    assert len({*unseen, *shown, *places(other, other.plan())}) == 2 * len(unseen) + len(shown)
    reaches, bearings = [math.hypot(*p) for p in unseen], [math.degrees(math.atan2(y, x)) for x, y in unseen]
    assert (min(reaches), max(reaches)) == pytest.approx((0.16, 0.27), abs=0.005)
    assert (min(bearings), max(bearings)) == pytest.approx((-25, 15), abs=2)


def test_only_demonstrations_begin_away_from_home():
    protocol = opened("protocol.demonstrations=100", "protocol.astray.share=0.5")
    start_pose = protocol.arm_rules().start_pose

    assert all(start_pose(trial) is None for trial in protocol.plan().trials)
    assert 35 < sum(start_pose(trial) is not None for trial in protocol.demonstration_plan().trials) < 65


@pytest.mark.slow
def test_the_oracle_passes_and_keeping_still_fails(tmp_path):
    proctor.run(tmp_path / "study", ["oracle", "still"], [*TASK, "protocol.trials=6", "record=false"])
    results = pd.read_csv(proctor.report(tmp_path / "study").index.with_name("results.csv"))

    assert results.groupby("policy")["success"].sum().to_dict() == {"oracle": 6, "still": 0}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["protocol.region.reach_m=[0.2,0.5]"], "beyond the arm's reach"),
        (["protocol.region.bearing_deg=[10,-10]"], "least, greatest"),
        (["protocol.region.bearing_deg=[-84,-80]"], "beside the bowl"),
    ],
)
def test_an_impossible_region_is_refused(overrides, message):
    with pytest.raises(ProctorError, match=message):
        opened(*overrides).plan()
