import json
from functools import reduce

import numpy as np
import pandas as pd
import pytest

from proctor.datasets.recorder import Recorder
from proctor.datasets.stats import MOST_VALUES, Distribution, from_bytes, to_bytes
from tests.datasets.recordings import changed, frame_counts, length_of, stage, step


def by_numpy(samples):
    samples = np.asarray(samples, dtype=np.float64)
    moments = {name: getattr(samples, name)(axis=0) for name in ("min", "max", "mean", "std")}
    return moments | {f"q{q:02d}": np.percentile(samples, q, axis=0) for q in (1, 10, 50, 90, 99)}


def expected_stats(attempts):
    steps = [step(attempt, tick) for attempt in attempts for tick in range(length_of(attempt))]
    pixels = np.concatenate([each.observation.frames["middle"].pixels.reshape(-1, 3, 1, 1) for each in steps])
    return {
        "action": by_numpy([each.sent for each in steps]),
        "observation.state": by_numpy([each.observation.joints for each in steps]),
        "frame_index": by_numpy([each.observation.joints[1:2] for each in steps]),
        "observation.images.middle": by_numpy(pixels / 255),
    }


def test_the_datasets_stats_are_numpys_over_all_frames(recorded):
    stats = json.loads((recorded / "meta/stats.json").read_text())
    for key, expected in expected_stats(range(4)).items():
        assert stats[key].pop("count") == [41]
        assert stats[key].keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(stats[key][name], value, atol=1e-9, strict=True)


def test_each_episodes_stats_are_numpys_over_its_frames(recorded):
    for attempt, row in pd.read_parquet(recorded / "meta/episodes").iterrows():
        assert (row["attempt"], row["trial"], row["late_frames"]) == (attempt, f"trial-{attempt}", 0)
        for key, expected in expected_stats([attempt]).items():
            for name, value in expected.items():
                stored = [np.ravel(part)[0] for part in row[f"stats/{key}/{name}"]]
                np.testing.assert_allclose(np.hstack(stored), value.ravel(), atol=1e-9)


def test_sampling_large_images_is_not_fooled_by_stripes(tmp_path):
    spec = changed(cameras={"top": {"width": 320, "height": 240}})
    pixels = np.random.default_rng(0).integers(0, 100, (240, 320, 3), dtype=np.uint8)
    pixels[:, ::4, 0] = pixels[::4, :, 2] = 255
    fed = frame_counts(0, spec, top=pixels)
    Recorder(tmp_path / "episodes", spec).commit(stage(tmp_path, 0, spec, [fed] * 32))
    stats = json.loads((tmp_path / "episodes/meta/stats.json").read_text())["observation.images.top"]
    for name, value in by_numpy(pixels.reshape(-1, 3, 1, 1) / 255).items():
        np.testing.assert_allclose(stats[name], value, atol=1e-9)


SHAPES = {
    "wandering": lambda random, episode: random.normal(random.uniform(-90, 90), 5, 300),
    "nearly still": lambda random, episode: random.normal(-95, 1e-2, 300),
    "ever wider": lambda random, episode: random.normal(0, 1.3**episode, 300),
    "mostly home": lambda random, episode: np.where(random.random(300) < 0.6, 5, random.uniform(5, 80, 300)),
    "heavy tails": lambda random, episode: random.standard_cauchy(300),
    "drifting": lambda random, episode: np.arange(300) + 300 * episode,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_quantiles_stay_within_the_bound_in_constant_space(shape, seed):
    random = np.random.default_rng(seed)
    episodes = [SHAPES[shape](random, episode) for episode in range(80)]
    overall = Distribution.of(episodes[0])
    for episode in episodes[1:]:
        overall = from_bytes(to_bytes({"joint": [overall]}))["joint"][0].merged(Distribution.of(episode))
        assert len(overall.values) <= MOST_VALUES
    assert overall.step > 0
    bound = np.ptp(episodes) / 4095
    for name, value in by_numpy(np.concatenate(episodes)).items():
        assert overall.summary()[name] == pytest.approx(value, rel=1e-9, abs=bound if name[0] == "q" else 0)


def test_a_servos_quantiles_are_exact_however_many_frames_there_are():
    episodes = np.random.default_rng(0).integers(0, 4096, (200, 300)) * 360 / 4095 - 180
    overall = reduce(Distribution.merged, map(Distribution.of, episodes))
    assert overall.summary() == pytest.approx(by_numpy(episodes.ravel()), rel=1e-9)
