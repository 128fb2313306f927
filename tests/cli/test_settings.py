import re

import pytest

import proctor
from proctor import ProctorError
from proctor.engine.overrides import resolve
from proctor.engine.policy_specs import parse_policy
from tests.cli.small import FOUR_TRIALS


def test_an_override_outranks_the_labs_file_which_outranks_the_defaults(tmp_path):
    lab = tmp_path / "lab.yaml"
    lab.write_text("\ufeffseed: 3\r\nblock_size: 5\r\nrig: so101\r\nprotocol: {criteria: {settle_s: 2}}\r\n")
    config = resolve(["seed=4", "~rig.spec.cameras.wrist", "+rig.spec.cameras.top={width:8,height:6}"], lab)

    assert (config.seed, config.block_size, config.rig.name) == (4, 5, "so101")
    assert config.protocol.settings["criteria"]["settle_s"] == 2
    assert config.protocol.settings["criteria"]["sector_deg"] == 45
    assert list(config.rig.settings["spec"]["cameras"]) == ["middle", "top"]
    assert resolve(["rig=twin"], lab).rig.settings["spec"]["simulated"]


def test_an_override_reaches_into_a_list_and_its_text_is_never_interpolated():
    config = resolve(["protocol.objects.1.name='${oc.env:HOME}'"])
    assert [item["name"] for item in config.protocol.settings["objects"][:2]] == [
        "white cup",
        "${oc.env:HOME}",
    ]


@pytest.mark.parametrize(
    ("policies", "overrides", "message"),
    [
        (["orcale"], [], "Did you mean 'oracle'"),
        (["lerobot"], [], "Write lerobot:PATH"),
        (["lerobot:/no/such/folder"], [], "neither a folder here nor a model"),
        (["missing.yaml"], [], "Cannot read missing.yaml"),
        (["oracle", "Oracle=still"], [], "Two policies are called"),
        (["oracle"], ["rig=so101"], "simulator's state"),
        ("oracle", [], "Put the string in a list"),
        ([], ["protocol.fracton=0.1"], "Did you mean 'fraction'"),
        ([], ["protocol.fraction=2"], "fraction: Input should be less than or equal to 1"),
        ([], ["protocol.tasks=counting,relative_size"], "Write a list as"),
        ([], ["protocol.tasks=[countign]"], "Did you mean 'counting'"),
        ([], ["rig=twim"], "Did you mean 'twin'"),
        ([], ["seed"], "Write KEY=VALUE"),
        ([], ["rig=so101", "judge=auto"], "Only the twin can judge"),
        ([], ["judge=operator", "record=false"], "from its videos"),
        ([], ["+protocol._target_=os.getpid"], "_target_: Extra inputs are not permitted"),
        ([], ["+rig.spec.cameras.wrist.depth=true"], "The twin gives no depth"),
        ([], ["+rig.spec.cameras.top={width:64,height:48}"], "Unknown twin camera 'top'"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_study(tmp_path, policies, overrides, message):
    with pytest.raises(ProctorError, match=re.escape(message)):
        proctor.plan(tmp_path / "study", policies, [*FOUR_TRIALS, *overrides])
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("lerobot:outputs/act/checkpoints/020000/pretrained_model", "act-020000"),
        ("lerobot:outputs/act/checkpoints/last/pretrained_model/", "act"),
        ("lerobot:lab/pi05_cups", "pi05_cups"),
        ("lerobot:runs/lr=1e-4", "lr=1e-4"),
        ("pi0.5 (frozen)=lerobot:runs/lr=1e-4", "pi0.5 (frozen)"),
    ],
)
def test_a_policy_is_named_after_its_checkpoint_unless_the_user_names_it(spec, name):
    assert parse_policy(spec).name == name


def test_a_path_in_a_policys_yaml_is_relative_to_that_file(tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "act.YML").write_text("kind: lerobot\npath: weights\n")
    assert parse_policy(str(tmp_path / "act.YML")).settings["path"] == str(tmp_path / "weights")
