"""The pictures of docs/navigation/splat-scenes.md. Run `python -m scripts.screenshots.campus`."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import proctor
from proctor.sim.splat.camera import PinholeCamera
from proctor.sim.splat.campus.layout import CampusLayout
from proctor.sim.splat.campus.planning import plan_campus
from proctor.sim.splat.rendering import open_renderer
from proctor.sim.splat.scene.folder import MAP, load_scene
from scripts.screenshots.saving import IMAGES

LANDMARKS = ("Library", "Fountain", "Observatory", "Clock Tower", "Red Gate")
SIZE = (480, 360)


def facing(layout: CampusLayout, name: str) -> PinholeCamera:
    """From eye height, at the place on a nearby path with the clearest view."""
    (centre,) = (landmark.centre for landmark in layout.landmarks if landmark.name == name)
    places = np.linspace(*np.array(layout.junctions)[np.array(layout.paths).T], 20).reshape(-1, 2)
    places = places[np.linalg.norm(places - centre, axis=1) < 25]
    sight_lines = np.linspace(places, centre, 20)[1:]
    place = places[np.min([solid.distance_m(sight_lines) for solid in layout.scenery], axis=(0, 1)).argmax()]
    eye_m = layout.height_m(place) + 1.5
    return PinholeCamera.look_at((*place, eye_m), (*centre, eye_m + 2), (0, 0, 1), fov_y_deg=60, size=SIZE)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scene = load_scene(proctor.prepare_splat("campus", out=folder).folder)
        with Image.open(Path(folder, MAP)) as preview_map:
            preview_map.thumbnail((1440, 1440))
            preview_map.convert("RGB").save(IMAGES / "campus-map.jpg", quality=88)
    layout = plan_campus()
    aerial = PinholeCamera.look_at((-60, -105, 85), (0, -15, 0), (0, 0, 1), fov_y_deg=55, size=SIZE)
    cameras = [aerial, *(facing(layout, name) for name in LANDMARKS)]
    views = [
        view.pixels() for view in open_renderer(scene.gaussians).render(cameras, scene.source.background)
    ]
    sheet = np.vstack([np.hstack(views[:3]), np.hstack(views[3:])])
    Image.fromarray(sheet).save(IMAGES / "campus.jpg", quality=88)


if __name__ == "__main__":
    main()
