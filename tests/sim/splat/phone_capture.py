"""A 25 m courtyard as a phone would capture it, with the truth that `prepare` never sees."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from proctor.sim.splat.campus import catalogue
from proctor.sim.splat.campus.building import build_campus
from proctor.sim.splat.campus.catalogue import placed
from proctor.sim.splat.campus.layout import CampusLandmark, CampusLayout, Solid, Wave
from proctor.sim.splat.gaussians import Gaussians
from proctor.sim.splat.scene.ground import largest_piece


@dataclass(frozen=True, eq=False)
class Capture:
    gaussians: Gaussians
    layout: CampusLayout
    holes: tuple = ()
    clouds: tuple = ()
    turn: Rotation = Rotation.identity()  # noqa: RUF009
    units_per_m: float = 1
    shift: tuple = (0, 0, 0)
    body_radius_m: float = 0.2

    @property
    def up(self):
        return self.turn.apply((0, 0, 1))

    def to_file(self, points_m):
        return self.turn.apply(points_m) * self.units_per_m + self.shift

    def to_layout(self, points):
        return self.turn.apply((points - self.shift) / self.units_per_m, inverse=True)

    def truth_on(self, frame, ground):
        """Each cell's place in the layout, the error of its height, and whether it is really walkable."""
        cells_m = np.dstack([ground.grid.centres_m(), ground.height_m])
        points = self.to_layout(frame.to_file(cells_m.reshape(-1, 3))).reshape(cells_m.shape)
        places = points[..., :2]
        errors_m = points[..., 2] - self.layout.height_m(places)
        return places, errors_m, largest_piece(self._clear(places))

    def figures(self, frame, ground):
        _, errors_m, truth = self.truth_on(frame, ground)
        both = truth & ground.walkable
        return {
            "up_deg": np.degrees(np.arccos(min(1, self.up @ frame.up))),
            "height_rms_m": np.sqrt(np.mean(errors_m[both] ** 2)),
            "height_worst_m": abs(errors_m[both]).max(),
            "precision": both.sum() / ground.walkable.sum(),
            "recall": both.sum() / truth.sum(),
            "trusted": ground.trusted.sum() / ground.walkable.sum(),
        }

    def _clear(self, places):
        """Block by block, with only the solids in reach, which is many times quicker on a whole campus."""
        solids = (*self.layout.solids, *self.holes)
        centres, reaches = np.array([s.centre for s in solids]), np.array([max(s.size_m) for s in solids])
        clear = np.zeros(places.shape[:2], bool)
        for row, column in np.ndindex(*(np.array(clear.shape) // 40 + 1)):
            block = np.s_[40 * row : 40 * row + 40, 40 * column : 40 * column + 40]
            if places[block].size:
                near = np.linalg.norm(centres - places[block].mean(axis=(0, 1)), axis=1) < reaches + 9
                local = replace(self.layout, landmarks=(), scenery=[solids[i] for i in np.flatnonzero(near)])
                clear[block] = local.clearance_m(places[block]) > self.body_radius_m
        return clear


def courtyard(seed):
    """On a hillside, so that the ground's own normal is several degrees from up."""
    rng = np.random.default_rng(seed)
    spots = rng.permutation([(x, y) for x in (-8, 0, 8) for y in (-8, 0, 8) if x or y])
    spots = (spots + rng.uniform(-1, 1, spots.shape)).tolist()
    shed = Solid("box", (0, 0), (6, 4.5), (0, 5), (0.7, 0.3, 0.2), finish="windows", sign="SHED")
    things = [
        catalogue.tree(rng),
        catalogue.tree(rng),
        catalogue.hedge(5, 1.2),
        catalogue.BENCH,
        catalogue.LAMP,
    ]
    scenery = [
        s for thing, spot in zip(things, spots[1:], strict=False) for s in placed(thing, spot, rng.random())
    ]
    waves = [
        Wave(slope / per_m, tuple(per_m * np.array([np.cos(turn), np.sin(turn)])), phase)
        for slope, per_m, phase in ((0.08, 0.02, 0), (0.05, 0.3, rng.uniform(0, 6)))
        for turn in [rng.uniform(0, 2 * np.pi)]
    ]
    landmark = CampusLandmark("Shed", "a shed", spots[0], placed([shed], spots[0], rng.random()))
    layout = CampusLayout(
        seed, 25, tuple(waves), ((-12, 4), (12, -4)), ((0, 1),), (landmark,), tuple(scenery)
    )
    holes = [Solid("cylinder", spot, (rng.uniform(2, 4),) * 2, (0, 1), (0, 0, 0)) for spot in spots[6:]]
    return layout, tuple(holes)


def _blobs(rng, means, sigmas_m, opacities):
    count = len(means)
    quats = Rotation.random(count, rng).as_quat(scalar_first=True)
    scales = rng.uniform(*sigmas_m, (count, 1)) * rng.uniform(0.4, 1, (count, 3))
    return (
        means,
        quats,
        scales,
        rng.uniform(*opacities, count),
        rng.uniform(0, 1.5, (count, 1, 1)).repeat(3, 2),
    )


def _trained(rng, clean, layout, holes):
    """Small, uneven, half-clear Gaussians, off the true surface, and none where the phone did not look."""
    rows = np.arange(len(clean)).repeat(3)
    turns = Rotation.from_quat(clean.quats[rows], scalar_first=True)
    means = clean.means[rows] + turns.apply(clean.scales[rows] * rng.normal(0, 0.5, (len(rows), 3)))
    means += rng.normal(0, 0.025, means.shape)
    quats = (turns * Rotation.from_rotvec(rng.normal(0, 0.25, means.shape))).as_quat(scalar_first=True)
    scales = 0.6 * clean.scales[rows] * rng.lognormal(0, 0.35, means.shape)
    above_m = means[:, 2] - layout.height_m(means[:, :2])
    seen = (above_m < 4.6) & (rng.random(len(rows)) < 1.1 - np.linalg.norm(means[:, :2], axis=1) / 30)
    for hole in holes:
        seen &= hole.distance_m(means[:, :2]) > 0
    return [array[seen] for array in (means, quats, scales, rng.uniform(0.3, 1, len(rows)), clean.sh[rows])]


def phone_capture(seed):
    rng = np.random.default_rng([seed, 1])
    layout, holes = courtyard(seed)
    places = rng.uniform(-10, 10, (60, 2))
    places = places[layout.clearance_m(places) > 2][:3]
    clouds = np.c_[places, layout.height_m(places) + 1.4]
    sky = rng.normal(size=(3000, 3))
    sky[:, 2] = abs(sky[:, 2])
    parts = (
        _trained(rng, build_campus(layout), layout, holes),
        _blobs(rng, rng.uniform((-14, -14, -4), (14, 14, 8), (1500, 3)), (0.03, 0.25), (0.05, 0.9)),
        _blobs(rng, rng.normal(clouds.repeat(40, axis=0), 0.15), (0.05, 0.15), (0.1, 0.5)),
        _blobs(rng, 90 * sky / np.linalg.norm(sky, axis=1, keepdims=True), (3, 8), (0.5, 1)),
    )
    means, quats, scales, opacities, sh = map(np.concatenate, zip(*parts, strict=True))
    turn, units_per_m = Rotation.random(None, rng), np.exp(rng.uniform(-3, 1.5))
    capture = Capture(None, layout, holes, clouds, turn, units_per_m, rng.normal(0, 5 * units_per_m, 3))
    quats = (turn * Rotation.from_quat(quats, scalar_first=True)).as_quat(scalar_first=True)
    arrays = capture.to_file(means), quats, scales * units_per_m, opacities, sh
    return replace(capture, gaussians=Gaussians(*(array.astype(np.float32) for array in arrays)))
