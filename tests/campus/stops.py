"""Goals as the cases choose them, and stops around them."""

import numpy as np

from proctor.sim.splat.walking.places import moved, turned


def goals_and_stops(viewer, seed, count, ring_m=(0, 2), turn_deg=20):
    """Stops are uniform over the ring's walkable ground, whatever is in their way, and over the turn."""
    rng, site, found = np.random.default_rng(seed), viewer.site, []
    while len(found) < count:
        goal = site.random_place(rng)
        if viewer.is_well_reconstructed(goal):
            distances_m = np.sqrt(rng.uniform(*np.square(ring_m), 100))
            around = (moved(goal, rng.uniform(0, 360), metres) for metres in distances_m)
            if stop := next(filter(site.area.holds, around), None):
                found.append((goal, turned(stop, rng.uniform(-turn_deg, turn_deg))))
    return found
