"""Answers a question from its words, its pictures and rendered depth, with none of the generator's sums."""

import re
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from proctor.eval_protocols.campus.qa.drawing import draw
from proctor.sim.splat.walking.actions import Action, carry_out

_ACTION = re.compile(r"(walk|sidestep) ([\d.]+) m (?:to the )?(\w+)|turn (\w+) (\d+) degrees", re.I)
_STEPS = {"forward": (0, 0, 1), "backward": (0, 0, -1), "left": (-1, 0, 0), "right": (1, 0, 0)}


def motion(words):
    """Where the camera ends, and how it is turned, in its first frame: x right, y down, z ahead."""
    position, turn = np.zeros(3), Rotation.identity()
    for _, metres, way, side, degrees in _ACTION.findall(words):
        if metres:
            position += turn.apply(_STEPS[way]) * float(metres)
        else:
            turn *= Rotation.from_euler("y", int(degrees) * (1 if side == "right" else -1), degrees=True)
    return position, turn


def painted(image):
    return np.linalg.norm(np.asarray(image, float) - (212, 0, 127), axis=2) < 60


class Solver:
    """Each template's method gives a cost for each option."""

    def __init__(self, viewer, question):
        self.viewer, self.question, self.options = viewer, question, question.options
        self.figures = dict(question.figures)
        self.images = {name: picture.image() for name, picture in draw(viewer, question).items()}
        optics, self.cloud = viewer.optics, cache(self._cloud)
        self.middle = np.array([optics.width, optics.height]) / 2
        self.focal = self.middle[0] / np.tan(np.radians(optics.fov_deg / 2))

    def answer(self, template):
        return "ABCDEF"[np.argmin(getattr(self, template)())]

    def _cloud(self, name):
        """What each pixel shows, in the camera's frame."""
        (view,) = self.viewer.views([self.figures[name].place])
        rays = (np.indices(view.depth.shape[::-1]).T + 0.5 - self.middle) / self.focal
        return np.dstack([rays, np.ones_like(view.depth)]) * view.depth[..., None]

    def dots(self, name):
        """The points under the dots that are painted on a view."""
        labels, count = ndimage.label(painted(self.images[name]))
        centres = ndimage.center_of_mass(labels > 0, labels, range(1, count + 1))
        cloud = self.cloud(name)
        return [cloud[round(row), round(column)] for row, column in centres]

    def dot_seen_from(self, name):
        """The point under the dot of frame 1, in a later camera's frame. It must not be hidden there."""
        first, last = (self.viewer.camera(self.figures[each].place) for each in ("frame-1", name))
        scale, (dot,) = self.viewer.site.scene.frame.metres_per_unit, self.dots("frame-1")
        point = (first.eye + dot / scale @ first.rotation - last.eye) @ last.rotation.T * scale
        column, row = (point[:2] / point[2] * self.focal + self.middle).astype(int)
        assert min(column, row) >= 0
        assert self.cloud(name)[row, column, 2] > 0.7 * point[2]
        return point

    def mismatch(self, cloud, before, after, words):
        """Between one picture, moved as the words say, and the other. Slopes may raise or lower the eye."""
        position, turn = motion(words)
        points, colours = cloud[::4, ::4], np.asarray(self.images[before], float)[::4, ::4]
        near = (points[..., 2] > 0) & (points[..., 2] < 25)
        target, errors = np.asarray(self.images[after], float), []
        for rise in np.linspace(-0.12, 0.12, 7) * np.linalg.norm(position):
            moved = turn.apply(points[near] - position - (0, rise, 0), inverse=True)
            pixels = moved[:, :2] / moved[:, 2:].clip(1e-6) * self.focal + self.middle
            seen = ((pixels >= 0) & (pixels < 2 * self.middle)).all(axis=1)
            columns, rows = pixels[seen].astype(int).T
            errors.append(abs(target[rows, columns] - colours[near][seen]).mean())
        return min(errors)

    def nearest(self, metres):
        return [abs(np.log(float(option.split()[0]) / metres)) for option in self.options]

    def which_action(self):
        cloud = self.cloud("frame-1")
        return [self.mismatch(cloud, "frame-1", "frame-2", option) for option in self.options]

    def two_actions(self):
        first, second = self.cloud("frame-1"), self.cloud("frame-2")
        return [
            self.mismatch(first, "frame-1", "frame-2", one) + self.mismatch(second, "frame-2", "frame-3", two)
            for one, two in (option.split(", then ") for option in self.options)
        ]

    def next_view(self):
        cloud = self.cloud("view")
        return [self.mismatch(cloud, "view", f"picture-{letter}", self.question.text) for letter in "abcd"]

    def marker_bearing(self):
        position, turn = motion(self.question.text)
        dot = self.dot_seen_from("frame-2")
        right, _, ahead = turn.apply(dot - position, inverse=True)
        return [
            ("Ahead" in option) != (ahead > 0) or ("right" in option) != (right > 0)
            for option in self.options
        ]

    def marker_distance(self):
        dot = self.dot_seen_from("frame-2")
        return self.nearest(np.hypot(dot[0], dot[2]))

    def distance_walked(self):
        cloud = self.cloud("frame-1")
        return [self.mismatch(cloud, "frame-1", "frame-2", f"walk {far} forward") for far in self.options]

    def marker_gap(self):
        one, (other,) = self.dot_seen_from("frame-2"), self.dots("frame-2")
        return self.nearest(np.linalg.norm(one - other))

    def reach_marker(self):
        dot = self.dot_seen_from("frame-2")
        return [np.linalg.norm((motion(option)[0] - dot)[::2]) for option in self.options]

    def detour(self):
        """By walking each plan, with navigation's collisions."""
        start, goal = (mark.place for mark in self.figures["map"].marks)
        failed = []
        for option in self.options:
            place, bumped = start, False
            for _, metres, way, side, degrees in _ACTION.findall(option):
                action = Action(way, float(metres)) if metres else Action(f"turn_{side}", int(degrees))
                place, blocked = carry_out(self.viewer.site.area, place, action)
                bumped |= blocked
            failed.append(bumped or np.hypot(place.x_m - goal.x_m, place.y_m - goal.y_m) > 0.1)
        assert failed.count(False) == 1
        return failed

    def off_the_map(self, name, place):
        """How unlike the map a view's colours are, once laid on it from this place."""
        chart, image = self.figures["map"], np.asarray(self.images["map"], float)
        right, down, ahead = self.cloud(name)[::2, ::2].reshape(-1, 3).T
        cos, sin = np.cos(np.radians(place.heading_deg)), np.sin(np.radians(place.heading_deg))
        east = place.x_m + ahead * cos + right * sin - chart.place.x_m
        north = place.y_m + ahead * sin - right * cos - chart.place.y_m
        pixels = (np.c_[-north, east] / chart.side_m + 0.5) * len(image)
        # Seen from above, the nearest ground is under the arrow, and tree trunks are under their crowns.
        used = ((pixels >= 0) & (pixels < len(image))).all(axis=1) & (ahead > 4) & (ahead < 20) & (down > 0)
        rows, columns = pixels[used].astype(int).T
        seen = np.asarray(self.images[name], float)[::2, ::2].reshape(-1, 3)[used]
        return np.median(abs(image[rows, columns] - seen).sum(axis=1)) if used.any() else np.inf

    def where_am_i(self):
        arrows = {mark.label: mark.place for mark in self.figures["map"].marks}
        return [self.off_the_map("view", arrows[letter]) for letter in "ABCD"]

    which_way = where_am_i

    def view_from_map(self):
        (arrow,) = self.figures["map"].marks
        return [self.off_the_map(f"picture-{letter}", arrow.place) for letter in "abcd"]

    def frame_order(self):
        """By how far ahead of the first camera each of the others is."""
        start = self.viewer.camera(self.figures["start"].place)
        eyes = {name: self.viewer.camera(figure.place).eye for name, figure in self.figures.items()}
        order = sorted("123", key=lambda number: (eyes[f"frame-{number}"] - start.eye) @ start.rotation[2])
        return [re.findall(r"\d", option) != order for option in self.options]

    def same_spot(self):
        frame, last = self.viewer.site.scene.frame, self.viewer.camera(self.figures["frame-3"].place)
        dot = self.dot_seen_from("frame-3")
        seen = dot[:2] / dot[2] * self.focal + self.middle
        spots = {mark.label: mark.place for mark in self.figures["frame-3"].marks}
        points = [(s.x_m, s.y_m, self.viewer.site.ground_height_m(s)) for s in map(spots.get, "ABCD")]
        return np.linalg.norm(last.project(frame.to_file(points))[:, :2] - seen, axis=1)
