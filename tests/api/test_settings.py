"""Settings as a mapping."""

from pathlib import Path

import numpy as np
import pytest

import proctor
from proctor import ProctorError
from proctor.engine.overrides import resolve


@pytest.mark.parametrize(
    "settings",
    [
        {"protocol": "pick_place", "protocol.trials": 3, "protocol.region.reach_m": [0.2, 0.25], "seed": 4},
        {"protocol": {"name": "pick_place", "trials": 3, "region": {"reach_m": (0.2, 0.25)}}, "seed": 4},
        {
            "protocol.name": "pick_place",
            "protocol": {"trials": np.int64(3), "region.reach_m": np.array([0.2, 0.25], np.float32)},
            "seed": np.array(4),
        },
        [
            "protocol=pick_place",
            {"protocol.trials": 3, "protocol.region.reach_m.0": 0.2, "seed": 1},
            "seed=4",
            {"protocol.region.reach_m.1": 0.25},
        ],
    ],
)
def test_a_mapping_means_what_the_strings_do(settings):
    strings = ["protocol=pick_place", "protocol.trials=3", "protocol.region.reach_m=[0.2,0.25]", "seed=4"]
    assert resolve(settings).model_dump_json() == resolve(strings).model_dump_json()


@pytest.mark.parametrize("text", ["null", "007", "[a,b]", "a,b", "${oc.env:HOME}", 'it\'s "x" \\', "???", ""])
def test_text_stays_text_through_planning_and_resuming(study, text):
    settings = {"protocol": "pointing", "+protocol.note": text}
    assert proctor.plan(study, [], settings).plan_hash == proctor.plan(study, [], settings).plan_hash
    assert resolve(settings).protocol.settings["note"] == text


def test_paths_none_and_joint_names():
    park = {"elbow_flex.pos": 80, "+wrist_roll.pos": 5}
    config = resolve(
        {"protocol": "sheet", "protocol.path": Path("a b.csv"), "rig": "so101", "rig.safety.park": park}
    )
    assert config.protocol.settings["path"] == "a b.csv"
    assert (
        config.rig.settings["safety"]["park"].items() >= {"elbow_flex.pos": 80, "wrist_roll.pos": 5}.items()
    )
    assert resolve({"rig.spec.cameras.wrist": None}).rig.settings["spec"]["cameras"]["wrist"] is None


def test_a_plus_adds_a_key():
    top = {"width": 8, "height": 8}
    for settings in ({"+rig.spec.cameras.top": top}, {"rig": {"spec": {"cameras": {"+top": top}}}}):
        assert list(resolve(settings).rig.settings["spec"]["cameras"]) == ["wrist", "middle", "top"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"protocol.fractoin": 1}, "in protocol: 'fractoin'. Did you mean 'fraction'"),
        ({"runtime": {"budget": {"token": 1}}}, "in runtime.budget: 'token'. Did you mean 'tokens'"),
        ({"rig.spec.cameras.top": {}}, r"start its key with \+"),
        ({"protocol": "pick_plaice"}, "Did you mean 'pick_place'"),
        ({"protocol.tasks": {"counting"}}, "'protocol.tasks' is a set"),
        ({"seed": "many"}, "seed"),
        ([7], "neither"),
        ("seed=1", "Put the string in a list"),
    ],
)
def test_a_mistake_is_refused(settings, complaint):
    with pytest.raises(ProctorError, match=complaint):
        resolve(settings)


def test_a_changed_design_is_refused(study):
    proctor.plan(study, [], {"protocol": "pointing"})
    with pytest.raises(ProctorError, match="seed: 0 -> 1"):
        proctor.plan(study, [], {"seed": 1})
