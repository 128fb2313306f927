"""The printed mat, measured as Poppler renders it."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from proctor.console.table import mat_pdf
from proctor.core.mat import MARKS_M

PX_PER_MM = 3


def cut_out(page):
    """Along the dashed frame, as a user would. The ruler and its words are in the bottom 25 mm."""
    inked = page[: -25 * PX_PER_MM] < 250
    (left, right), (top, bottom) = (np.flatnonzero(inked.any(axis))[[0, -1]] for axis in (0, 1))
    assert min(left, top, page.shape[1] - right) >= 9 * PX_PER_MM, "Printers leave a margin."
    return page[top:bottom, left:right]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("paper", "size_mm", "columns"), [("a1", (841, 594), 1), ("a4", (210, 297), 4), ("letter", (216, 279), 4)]
)
def test_the_joined_pages_have_the_marks_and_rulers_to_scale(tmp_path, paper, size_mm, columns):
    command = ["pdftoppm", "-gray", "-r", str(PX_PER_MM * 25.4), "-", tmp_path / "page"]
    subprocess.run(command, input=mat_pdf(paper), check=True)
    pages = [np.asarray(Image.open(path)) for path in sorted(tmp_path.iterdir())]
    for page in pages:
        assert np.array(page.shape[::-1]) / PX_PER_MM == pytest.approx(size_mm, abs=1)
        ruler = page[-21 * PX_PER_MM : -19 * PX_PER_MM] < 128
        assert ruler.sum(axis=1).max() / PX_PER_MM == pytest.approx(100, abs=0.7)

    tiles = list(map(cut_out, pages))
    whole = np.block([tiles[start : start + columns] for start in range(0, len(tiles), columns)])
    blots, _ = ndimage.label(whole < 60)
    rings = [
        box
        for box in ndimage.find_objects(blots)
        if all(34 < (s.stop - s.start) / PX_PER_MM < 38 for s in box)
    ]
    centres_mm = np.array([[(s.start + s.stop) / 2 / PX_PER_MM for s in box] for box in rings])
    expected_mm = 1000 * np.array(sorted(MARKS_M))
    assert centres_mm - centres_mm[0] == pytest.approx(expected_mm - expected_mm[0], abs=1)
