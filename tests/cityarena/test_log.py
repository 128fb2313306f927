import threading

import numpy as np
from PIL import Image

from proctor.core.chat import Picture
from proctor.core.travel import Sight
from proctor.eval_protocols import travelling
from proctor.study.journey import read_journey, read_pictures


def test_large_pictures_are_reduced_without_holding_up_the_step(tmp_path, monkeypatch):
    grain = np.random.default_rng(0).integers(100, 120, (720, 1280, 3), np.uint8)
    large, small = Picture.of(Image.fromarray(grain), "png"), Picture.of(Image.new("RGB", (64, 64)), "png")
    damaged = Picture(large.data[: len(large.data) // 2], "png")
    stepped, reduce = threading.Event(), travelling._reduced
    monkeypatch.setattr(travelling, "_reduced", lambda picture: stepped.wait(60) and reduce(picture))

    log = travelling.Log(keep_pictures=True)
    log.add(Sight(None, {"front": large, "map": small, "back": damaged}), travelling.Decision(None))
    stepped.set()
    log.save(path := tmp_path / "trace.h5", {}, {})

    names, kept = read_journey(path).steps[0].pictures, read_pictures(path)
    front = kept[names["front"]].image()
    assert (front.size, kept[names["map"]], names["back"] in kept) == ((800, 450), small, False)
    assert abs(np.asarray(front).mean() - grain.mean()) < 1
    assert path.stat().st_size < len(large.data) / 10
