"""How often wrong and right resets raise the warning: `python -m benchmarks.reset_check [SCENES_PER_TASK]`.

The thresholds were chosen on seed 0. This plans, and makes its mistakes, with seed 1.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from proctor.core.tabletop import Scene
from tests.arm.resets import MISTAKES, Photographer, Stand, by_hand, planned_scenes, true_marks, with_mistake

SEED = 1
MISTAKES_PER_SCENE = 3
BUMPS_DEG = (0.5, 2.0, 10.0)


def cases(scenes_per_task: int, camera: Photographer) -> Iterator[tuple[Scene, str, str, str, np.ndarray]]:
    """Each scene's first photograph, a right reset, the mistakes made least so far, and a bump."""
    rng, planned, made = np.random.default_rng(SEED), planned_scenes(SEED), Counter[str]()
    items = list(dict.fromkeys(placed.item for scene in planned for placed in scene.placements))
    for task in dict.fromkeys(planned.values()):
        scenes = [scene for scene in planned if planned[scene] == task]
        for count, index in enumerate(rng.permutation(len(scenes))[:scenes_per_task]):
            scene = scenes[index]
            yield scene, task, "first", "", camera.photograph(scene, rng)
            names = ", ".join(placed.item.name for placed in scene.placements)
            yield scene, task, "right", names, camera.photograph(by_hand(scene, rng), rng)
            wrong = {
                kind: with_mistake(scene, kind, items, rng) for kind in sorted(MISTAKES, key=made.__getitem__)
            }
            for kind in [kind for kind in wrong if wrong[kind]][:MISTAKES_PER_SCENE]:
                made[kind] += 1
                built, concerned = wrong[kind]
                yield scene, task, kind, ", ".join(dict.fromkeys(concerned)), camera.photograph(built, rng)
            bump_deg, way = BUMPS_DEG[count % len(BUMPS_DEG)], rng.uniform(0, 2 * np.pi)
            turn_deg = bump_deg * np.array([np.cos(way), np.sin(way), 0])
            yield scene, task, f"bump of {bump_deg:g} degrees", "", camera.photograph(scene, rng, turn_deg)


def measure(folder: Path, scenes_per_task: int) -> pd.DataFrame:
    stands = {name: Stand(folder / name) for name in ("registered", "unregistered")}
    rows = []
    with closing(Photographer()) as camera:
        for scene, task, kind, objects, pixels in cases(scenes_per_task, camera):
            for name, stand in stands.items():
                if kind == "first":
                    table = stand.show(scene, pixels)
                    if name == "registered" and not rows:
                        table.register(true_marks())
                    table.start()
                    table.show(scene)
                    continue
                began_s = time.process_time()
                warning = "".join(stand.see(pixels).check().warnings)
                blames_scene, cpu_s = "photograph" in warning, time.process_time() - began_s
                rows.append(
                    (name, task, kind, objects, blames_scene, bool(warning) and not blames_scene, cpu_s)
                )
    return pd.DataFrame(rows, columns=["table", "task", "kind", "objects", "reset", "camera", "cpu_s"])


def rates(results: pd.DataFrame, rows: str, warning: str) -> pd.DataFrame:
    groups = pd.concat([results, results.assign(**{rows: "all"})]).groupby([rows, "table"])[warning]
    return groups.agg(lambda warned: f"{warned.sum()}/{len(warned)} ({warned.mean():.1%})").unstack()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = measure(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 15)
    right, wrong = results[results["kind"] == "right"], results[results["kind"].isin(MISTAKES)]
    bumped = results["kind"].str.startswith("bump")
    print("Wrong resets that warn (target: 95% or more)", rates(wrong, "kind", "reset"), sep="\n")
    print(rates(wrong, "task", "reset"))
    print("\nRight resets that warn (target: under 5%)", rates(right, "task", "reset"), sep="\n")
    print("\nBumps attributed to the camera", rates(results[bumped], "kind", "camera"), sep="\n")
    print(
        "\nResets attributed to the camera", rates(results[~bumped], "kind", "camera").loc[["all"]], sep="\n"
    )
    errors = pd.concat([wrong[~wrong["reset"]], right[right["reset"]]])
    print(
        "\nMissed, or warned of wrongly",
        errors.groupby(["table", "kind", "objects"]).size().to_string(),
        sep="\n",
    )
    print(
        "\nCPU seconds for a check", results.groupby("table")["cpu_s"].median().round(3).to_string(), sep="\n"
    )


if __name__ == "__main__":
    main()
