"""The goals of navigation's own cases, and stops around them."""

import numpy as np

from proctor.core import registry
from proctor.eval_protocols.campus.nav.cases import CaseMaker
from proctor.eval_protocols.campus.nav.settings import NavSettings
from proctor.sim.splat.walking.geometry import moved, turned


def goals_and_stops(viewer, seed, count, ring_m=(0, 2), turn_deg=20):
    """Stops are uniform over the ring's walkable ground, whatever is in their way, and over the turn."""
    settings = NavSettings.model_validate(registry.defaults("protocol", "campus_nav"))
    maker = CaseMaker.fitted(viewer, settings.cases, settings.view_test)
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        goal, distances_m = maker.draw(rng).goal, np.sqrt(rng.uniform(*np.square(ring_m), 100))
        around = (moved(goal, rng.uniform(0, 360), metres) for metres in distances_m)
        if stop := next(filter(viewer.site.area.holds, around), None):
            found.append((goal, turned(stop, rng.uniform(-turn_deg, turn_deg))))
    return found
