"""All 175 published tasks over TCP, with scores worked out here from the files alone."""

import csv
import re
import shutil
from fractions import Fraction
from pathlib import Path

import pytest
from PIL import Image

import proctor
from tests.api.cityarena.drop_in import JUDGE, harness, official_scores, says
from tests.sim.city.unity_client import FRONT_PX, MAP_PX

__all__ = ["harness"]

TASKS = Path(__file__).parents[4] / "shared" / "data" / "cityarena" / "tasks"
ORDER = {
    "localization": "Localization",
    "landmark_search_language": "LandmarkSearchWithLanguage",
    "landmark_search_image": "LandmarkSearchWithImage",
    "language_guided_navigation": "LanguageGuidedNavigation",
    "relational_spatial_reasoning": "RelationalSpatialReasoning",
    "map_navigation": "MapNavigation",
    "counting": "Counting",
}
REFERENCE_PX = (9, 9)


def read_tasks():
    for family in ORDER:
        with (TASKS / f"{family}.csv").open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                yield {**row, "family": family, "meant_to_pass": int(row["task_id"]) % 3 != 0}


def reference_of(task):
    return {
        "localization": "localization/map_localization.png",
        "landmark_search_image": f"landmark_images/{task.get('photo_id')}.png",
        "map_navigation": f"navigation_maps/{task.get('map_id')}.png",
    }.get(task["family"])


def answer_and_score(task):
    passes = task["meant_to_pass"]
    match task["family"]:
        case "localization":
            return f"x:{task['gt_grid_x']} y:{int(task['gt_grid_y']) + (not passes)}", int(passes)
        case "relational_spatial_reasoning":
            return f"Surely {task['gt']}" if passes else "A puddle", int(passes)
        case "counting":
            error = Fraction(not passes, int(task["gt"]))
            return str(int(task["gt"]) + (not passes)), Fraction(
                sum(error < Fraction(n, 20) for n in range(1, 11)), 10
            )
    return "Here.", int(passes)


def arrival(task):
    """Just inside the radius, or just outside."""
    if "gt_x" not in task:
        return 50.0, 50.0
    away_m = (20 if task["family"] == "map_navigation" else 10) + (-0.01 if task["meant_to_pass"] else 0.01)
    return float(task["gt_x"]) + 0.6 * away_m, float(task["gt_y"]) - 0.8 * away_m


@pytest.mark.slow
@pytest.mark.skipif(not TASKS.exists(), reason="needs ../shared/data")
def test_unity_drives_all_175_tasks_and_the_results_import_again(harness):
    tasks = list(read_tasks())
    for reference in filter(None, map(reference_of, tasks)):
        (harness.root / "assets" / reference).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", REFERENCE_PX).save(harness.root / "assets" / reference)
    shown = {}

    def in_hand():
        return tasks[len(harness.unity.runs) - 1]

    def script(request):
        task = in_hand()
        if request.model == "umpire":
            return f"is_correct: {request.all_text.count(task['gt']) > 1}"
        shown[task["task_id"]] = ([picture.size for picture in request.pictures], request.system)
        return (
            says("ANSWER", answer_and_score(task)[0])
            if harness.unity.runs[-1].pressed
            else says("W", "large")
        )

    harness.model.script, harness.unity.move = script, lambda *_: arrival(in_hand())
    output = harness.run("--all", "--assets", "assets", *JUDGE, tasks=TASKS)

    assert len(tasks) == 175
    assert harness.starts == [int(task["initial_index"]) for task in tasks]
    assert all(run.pressed == [("W", 5)] and run.wrote_closing_line for run in harness.unity.runs)
    scores = [answer_and_score(task)[1] for task in tasks]
    assert harness.rows(
        "task_id", "task_type", "difficulty", "scored_success", "evaluation_score", "act_requests"
    ) == [
        (
            t["task_id"],
            ORDER[t["family"]],
            t["difficulty"],
            str(t["meant_to_pass"]).lower(),
            f"{float(s):.4f}",
            "2",
        )
        for t, s in zip(tasks, scores, strict=True)
    ]
    for task in tasks:
        sizes, system = shown[task["task_id"]]
        live_map = [MAP_PX] * (task["family"] != "localization")
        assert sizes == [FRONT_PX, *live_map, *[REFERENCE_PX] * bool(reference_of(task))]
        for column in task.keys() & {"landmark", "relation", "object", "range", "directions"}:
            assert re.sub(r"\s", "", task[column]) in re.sub(r"\s", "", system)

    score, passed = float(sum(scores) / 175), sum(task["meant_to_pass"] for task in tasks)
    assert f"official_score={score:.2%} binary_success={passed}/175 result_rows=175/175" in output
    expected = {"official_score": (175, round(score, 4)), "scored_success": (175, round(passed / 175, 4))}
    assert official_scores(harness.folder) == {("seer", name): value for name, value in expected.items()}
    imported = proctor.import_results("imported", shutil.copy(harness.folder / "results.csv", "copy.csv"))
    assert (imported.results, imported.notes) == (175, ())
    assert official_scores(Path("imported")) == {
        ("lab/seer", name): value for name, value in expected.items()
    }
