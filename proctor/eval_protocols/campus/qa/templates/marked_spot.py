"""Questions about a spot that is marked in an earlier frame, and must be found again in the present view.

On level ground, a dot's pixel gives its position. So each option has its own earlier frame, taken from where
that option's spot appears at one and the same pixel. The present view is the same for every option.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from proctor.core.navigation import Pose2D
from proctor.eval_protocols.campus.qa.moves import Offsets, offsets_from, polar, rounded, spot_at
from proctor.eval_protocols.campus.qa.questions import Figure, Marker
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker, require
from proctor.sim.splat.walking.geometry import heading_deg, turn_deg

type Frames = dict[str, Figure]

MOVED = "The dot in frame 1 marks a spot on the ground. You then moved, and now see frame 2."

_SPOTS_TRIED, _HEADINGS_TRIED, _RENDERS = 8, 4, 4
_MIDDLE = 1 / 3
"""The dot lies within this share of the field of view, so that what stands around it is seen too."""
_ANCHOR_HEIGHT_M = 2
"""A tree's crown overhead does not tell where a spot on the ground is."""
_ANCHOR_PX = 2
_JUDGING_ERROR = 0.1
"""How well the way from an anchor to a spot is taken to be judged by eye, as a share of its length."""


class EarlierFrames:
    """Finds, for spots in one present view, the earlier frames that mark them.

    Both views must show the spot's anchor: a landmark near it, by which it can be found again. A spot's
    slack is how far it could be misplaced without changing the answer.
    """

    def __init__(self, checker: VisibilityChecker, rng: np.random.Generator, now: Pose2D) -> None:
        self._checker, self._rng, self._design = checker, rng, checker.design
        self.now = preview = checker.preview_at(now)
        self._landmarks_m = preview.points_m[preview.landmarks & (preview.above_m < _ANCHOR_HEIGHT_M)]
        require(len(self._landmarks_m))
        self._landmarks = offsets_from(now, self._landmarks_m)
        near_m, far_m = sorted(self._design.marker_range_m)
        distance_m = rng.uniform(near_m, (near_m + far_m) / 2)
        self._dot = complex(polar(distance_m, _MIDDLE * checker.bearings_deg(rng)[0]))

    def _to_anchor_m(self, offsets: Offsets) -> NDArray[np.float64]:
        """How far each spot is from the nearest landmark in the present view."""
        return np.asarray(abs(offsets[:, None] - self._landmarks).min(axis=1))

    def of_each(self, offsets: Sequence[complex], *, halfway_frame: bool = False) -> list[Frames]:
        """The frames for each of these spots, which must be told apart."""
        apart = np.sort(abs(np.subtract.outer(offsets, offsets)), axis=1)[:, 1]
        spots = np.array(offsets)
        require((self._to_anchor_m(spots) <= [self._reach_m(metres / 2) for metres in apart]).all())
        return [
            self._of_any(spot, metres / 2, halfway_frame=halfway_frame)
            for spot, metres in zip(spots[:, None], apart, strict=True)
        ]

    def of_distance(self, offsets: Offsets, metres: float) -> Frames:
        """The frames for any one of these spots, for each of which the answer is `metres`."""
        return self._of_any(offsets, metres * (1 - self._design.option_ratio**-0.5), halfway_frame=False)

    def _reach_m(self, slack_m: float) -> float:
        return min(self._design.anchor_m, slack_m / _JUDGING_ERROR)

    def _of_any(self, offsets: Offsets, slack_m: float, *, halfway_frame: bool) -> Frames:
        checker, now = self._checker, self.now.place
        anchored = offsets[self._to_anchor_m(offsets) <= self._reach_m(slack_m)][:_SPOTS_TRIED].tolist()
        sightings = (found for offset in anchored for found in self._sightings(offset, slack_m))
        for place, spot, anchor_m in islice(sightings, _RENDERS):
            with suppress(UnsuitablePlaceError):
                before = checker.preview_at(place)
                require(
                    checker.shares_landmarks(before, self.now) or checker.shares_landmarks(self.now, before)
                )
                checker.require_bare_ground(before, [spot])
                require(checker.seen(before, anchor_m).sum() >= _ANCHOR_PX)
                figures = [Figure(place=place, marks=(Marker(place=spot),)), Figure(place=now)]
                if halfway_frame:
                    checker.require_clear_path([place, now])
                    figures.insert(1, Figure(place=checker.next_preview(before, _halfway(place, now)).place))
                return {f"frame-{number}": figure for number, figure in enumerate(figures, 1)}
        raise UnsuitablePlaceError

    def _sightings(
        self, offset: complex, slack_m: float
    ) -> Iterator[tuple[Pose2D, Pose2D, NDArray[np.float64]]]:
        """Poses from which a spot is in plain view at the dot's offset, each with the spot and its anchor."""
        checker, geometry, now = self._checker, self._checker.geometry, self.now.place
        spot, away_m = spot_at(now, offset), abs(self._landmarks - offset)
        nearest_first = np.argsort(away_m)[: (away_m <= self._reach_m(slack_m)).sum()]
        near_m, spot_m = self._landmarks_m[nearest_first], np.array([(spot.x_m, spot.y_m)])
        for left_deg in self._rng.uniform(-1, 1, _HEADINGS_TRIED) * self._design.viewpoint_turn_deg:
            facing = {"heading_deg": round(heading_deg(now) + left_deg) % 360}
            place = spot_at(spot.model_copy(update=facing), -self._dot).model_copy(update=facing)
            if not checker.site.is_trusted(place):
                continue
            anchors_m = near_m[geometry.in_frame(geometry.project(place, near_m)[0])]
            if len(anchors_m) < _ANCHOR_PX:
                continue
            # Slopes mislead anyone who carries the way from the anchor to the spot into the present view.
            foot_m = anchors_m[:1, :2]
            way_m = geometry.apparent_m(place, spot_m) - geometry.apparent_m(place, foot_m)
            error_m = np.linalg.norm(geometry.apparent_m(now, foot_m) + way_m - spot_m)
            if error_m <= slack_m and checker.open_ground(place, np.array([self._dot])):
                yield place, spot, anchors_m


def _halfway(start: Pose2D, end: Pose2D) -> Pose2D:
    facing_deg = (heading_deg(start) + turn_deg(heading_deg(start), heading_deg(end)) / 2) % 360
    x_m, y_m = (start.x_m + end.x_m) / 2, (start.y_m + end.y_m) / 2
    return rounded(Pose2D(x_m=x_m, y_m=y_m, heading_deg=facing_deg))
