"""Recipes, as LeRobot's own parser reads them."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from proctor import ProctorError
from proctor.core import registry
from proctor.training.recipe import Schedule, lerobot_config, resolve_recipe
from proctor.training.trainer import parse_config

FRAMES_IN_THE_PAPER, UPDATES_IN_THE_PAPER = 612_733, 76_596
RECIPES = sorted(registry.registered("recipe"))


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("recipes")

    @cache
    def parse(name, *overrides):
        recipe = resolve_recipe([f"recipe={name}", f"processes={1 if '24gb' in name else 4}", *overrides])
        config = lerobot_config(recipe, Schedule.of(recipe, FRAMES_IN_THE_PAPER), Path("demos"))
        (tmp_path / "config.json").write_text(json.dumps(config))
        return parse_config([f"--config_path={tmp_path / 'config.json'}"])

    return parse


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_lerobot_accepts_each_recipe_and_is_told_to_upload_nothing(parsed, name):
    config = parsed(name)

    assert config.policy.type == name.partition("_")[0]
    assert config.optimizer.lr > 0
    assert not any([config.policy.push_to_hub, config.save_checkpoint_to_hub, config.job.is_remote])
    assert not any([config.trackio.enable, config.trackio.push_to_hub])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "chunk", "rate", "decay", "warm_up"),
    [
        ("pi05", 50, 2.5e-5, 0.01, 1000),
        ("molmoact2", 30, 1e-5, 0, 200),
        ("groot", 16, 1e-4, 1e-5, 3830),
        ("groot_full", 16, 1e-5, 1e-5, 3830),
    ],
)
def test_on_four_gpus_the_large_recipes_are_the_papers(parsed, name, chunk, rate, decay, warm_up):
    config = parsed(name)

    assert (config.steps, config.batch_size) == (UPDATES_IN_THE_PAPER, 24)
    assert config.accelerator.gradient_accumulation.steps == 1
    assert (config.policy.chunk_size, config.optimizer.lr, config.optimizer.weight_decay) == (
        chunk,
        rate,
        decay,
    )
    assert config.scheduler.num_warmup_steps == warm_up
    assert getattr(config.scheduler, "num_decay_steps", config.steps) == config.steps


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pi05", "molmoact2", "groot"])
def test_on_one_small_gpu_the_updates_and_their_schedule_are_the_same(parsed, name):
    large, small = parsed(name), parsed(f"{name}_24gb")
    steps_per_update = small.accelerator.gradient_accumulation.steps

    assert small.batch_size * steps_per_update == 96
    assert small.steps == UPDATES_IN_THE_PAPER * steps_per_update
    assert small.scheduler.num_warmup_steps / steps_per_update == pytest.approx(
        large.scheduler.num_warmup_steps, abs=1
    )


@pytest.mark.slow
def test_lerobots_own_settings_pass_through_and_a_misspelt_one_is_named(parsed):
    # PyYAML reads 3e-4 as text.
    assert parsed("act", "lerobot.policy.optimizer_lr='3e-4'").optimizer.lr == 3e-4
    with pytest.raises(ProctorError, match="kl_wait"):
        parsed("act", "lerobot.policy.kl_wait=3")


def test_any_hardware_gives_the_batch_asked_for_and_saves_only_between_updates():
    rng, base = np.random.default_rng(0), resolve_recipe(["recipe=pi05"])
    for processes, share, most, frames in rng.integers(1, [9, 50, 50, 10**6], (300, 4)).tolist():
        sizes = {"processes": processes, "batch_size": processes * share, "device_batch_size": most}
        recipe = base.model_copy(update=sizes)
        config = lerobot_config(recipe, Schedule.of(recipe, frames), Path())
        per_update = config["accelerator"]["gradient_accumulation"]["steps"]

        assert config["batch_size"] <= most
        assert config["batch_size"] * per_update * processes == recipe.batch_size
        assert config["steps"] == 12 * math.ceil(frames / recipe.batch_size) * per_update
        assert config["save_freq"] % per_update == config["log_freq"] % per_update == 0
        assert config["policy"]["scheduler_warmup_steps"] < config["steps"]


def test_overrides_outrank_a_labs_file_which_outranks_the_recipe(tmp_path):
    (tmp_path / "lab.yaml").write_text(
        "recipe: groot\nepochs: 3\nseed: 4\nlerobot: {policy: {chunk_size: 20}}"
    )
    recipe = resolve_recipe(["seed=5"], tmp_path / "lab.yaml")

    assert (recipe.name, recipe.epochs, recipe.seed) == ("groot", 3, 5)
    assert (recipe.lerobot["policy"]["chunk_size"], recipe.lerobot["policy"]["n_action_steps"]) == (20, 16)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("recipe=pi5", "Did you mean 'pi05'"),
        ("epoch=3", "Did you mean 'epochs'"),
        ("units=normalized", "Did you mean 'normalised'"),
        ("epochs=0", "greater than 0"),
        ("processes=3", "multiple"),
        ("lerobot.steps=100", "Set epochs"),
        ("lerobot.dataset.episodes=[0]", "dataset merge"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(ProctorError, match=message):
        resolve_recipe([override])


def test_a_mapping_gives_the_same_recipe_as_the_shells_strings():
    typed = resolve_recipe(["recipe=act_cpu", "epochs=3", "lerobot.policy.dropout=0.2"])
    assert typed != resolve_recipe(["recipe=act_cpu", "epochs=3"])
    assert resolve_recipe({"recipe": "act_cpu", "epochs": 3, "lerobot.policy.dropout": 0.2}) == typed
    assert (
        resolve_recipe({"recipe": "act_cpu", "epochs": 3, "lerobot": {"policy": {"dropout": 0.2}}}) == typed
    )
