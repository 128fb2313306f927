import io

import numpy as np
import pytest
from matplotlib.image import imread

from tests.browser import browser, expected_errors, new_page
from tests.datasets.recordings import changed, frame_counts, number_in, picture, stage

__all__ = ["browser", "expected_errors", "new_page"]

COLOURS = [(255, 0, 0), (0, 200, 0), (0, 0, 255), (230, 200, 40), (40, 40, 40), (128, 128, 128)]
SEEK = """time => new Promise(done => {
    const video = document.querySelector("video");
    video.requestVideoFrameCallback(() => done());
    video.currentTime = time;
})"""
PLAY = """() => new Promise((done, fail) => {
    const video = document.querySelector("video");
    video.onended = () => done(video.duration);
    video.play().catch(fail);
})"""


def colour_bars(tick, spec):
    pixels = picture(tick, spec.cameras["top"])
    for bar, colour in enumerate(COLOURS):
        pixels[100:200, 100 * bar : 100 * bar + 100] = colour
    return frame_counts(tick, spec, top=pixels)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(640, 480), (1280, 720)])
def test_chromium_seeks_plays_and_shows_the_right_colours(tmp_path, new_page, width, height):
    spec = changed(cameras={"top": {"width": width, "height": height}})
    folder = stage(tmp_path, 0, spec, (colour_bars(tick, spec) for tick in range(30)))
    (folder / "page.html").write_text('<body style="margin:0"><video muted src="observation.images.top.mp4">')
    page = new_page((folder / "page.html").as_uri())
    page.wait_for_function("document.querySelector('video').readyState == 4")
    for tick in (27, 4, 19):
        page.evaluate(SEEK, (tick + 0.5) / 30)
        shown = imread(io.BytesIO(page.screenshot()))[..., :3]
        assert number_in(shown.transpose(2, 0, 1)) == tick
        np.testing.assert_allclose(shown[150, 50:600:100] * 255, COLOURS, atol=5)
    assert page.evaluate(PLAY) == pytest.approx(1)
