import threading

import numpy as np
from PIL import Image

from proctor.agents import loop
from proctor.core.chat import Picture
from proctor.core.navigation import NavObservation
from proctor.study.trajectory import read_pictures, read_trajectory


def test_large_pictures_are_reduced_without_holding_up_the_step(tmp_path, monkeypatch):
    grain = np.random.default_rng(0).integers(100, 120, (720, 1280, 3), np.uint8)
    large, small = Picture.of(Image.fromarray(grain), "png"), Picture.of(Image.new("RGB", (64, 64)), "png")
    damaged = Picture(large.data[: len(large.data) // 2], "png")
    stepped, reduce = threading.Event(), loop._reduced
    monkeypatch.setattr(loop, "_reduced", lambda picture: stepped.wait(60) and reduce(picture))

    transcript = loop.Transcript(keep_pictures=True)
    transcript.add(NavObservation(None, {"front": large, "map": small, "back": damaged}), loop.Decision(None))
    stepped.set()
    transcript.save(path := tmp_path / "trace.h5", {}, {})

    names, kept = read_trajectory(path).steps[0].pictures, read_pictures(path)
    front = kept[names["front"]].image()
    assert (front.size, kept[names["map"]], names["back"] in kept) == ((800, 450), small, False)
    assert abs(np.asarray(front).mean() - grain.mean()) < 1
    assert path.stat().st_size < len(large.data) / 10
