"""A report for tests that read only its tables and its words. Drawing takes most of a report's time."""

from types import SimpleNamespace

import pytest

import proctor


def report_undrawn(study, figures=None):
    """Adds each figure that would have been drawn to `figures`, by its name."""

    def draw(figure, *_):
        if figures is not None:
            figures[figure.name] = figure
        return SimpleNamespace(pdf=bytes, svg=str)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("proctor.scoring.report.writer.draw", draw)
        return proctor.report(study)
