from collections import Counter
from decimal import Decimal
from pathlib import Path
from statistics import fmean

import pytest

from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.eval_protocols.cityarena.catalogue import open_catalogue
from proctor.eval_protocols.cityarena.prompts import check_prompt_config, default_prompt_config, task_text
from proctor.eval_protocols.cityarena.selection import select
from proctor.eval_protocols.cityarena.tasks import FAMILIES
from proctor.eval_protocols.cityarena.validators import relative_accuracy
from tests.eval_protocols.cityarena.dataset import write_dataset
from tests.eval_protocols.cityarena.samples import FILES, HUB, IMAGES, write_benchmark

REAL = Path(__file__).parents[4] / "shared" / "data" / "cityarena" / "tasks"
MAP_HEADER = "task_id,initial_index,gt_x,gt_y,map_id\n"


def load(place, assets=None, hub=HUB):
    return open_catalogue(str(place), assets, hub)


@pytest.mark.skipif(not REAL.exists(), reason="The benchmark's tasks are not in this repository.")
def test_the_real_tasks_load_and_their_known_faults_are_found():
    tasks = select(load(REAL).tasks(), [], [])
    assert Counter(task.family for task in tasks) == dict.fromkeys(FAMILIES, 25)
    assert [task.id // 1000 for task in tasks[::25]] == [1, 2, 3, 7, 8, 5, 4]
    assert len({task.reference for task in tasks} - {""}) == 51
    assert [(task.id, task.repeat_of) for task in tasks if task.repeat_of] == [(7009, 7006)]
    (repaired,) = (task for task in tasks if task.repaired_goal)
    # Every position that Unity can report lies on this lattice.
    steps = repaired.repaired_goal.x_m / 1.38104, repaired.repaired_goal.y_m / 0.42325
    assert (repaired.id, steps) == (7022, pytest.approx([round(step) for step in steps], abs=0.03))
    counts = [task.count for task in tasks if task.count]
    assert fmean(relative_accuracy(Decimal(5), count) for count in counts) == pytest.approx(0.352)
    check_prompt_config(default_prompt_config(tasks_are_worded=False), tasks, "")


def test_each_family_is_read_from_the_tasks_or_the_checkout(tmp_path):
    write_benchmark(tmp_path / "benchmark")
    catalogue = load(tmp_path)
    tasks = {task.id: task for task in catalogue.tasks()}
    assert {number: task.expected for number, task in tasks.items()} == {
        11: "x:1 y:2",
        21: "x:0.5 y:30",
        31: "x:0.5 y:30",
        71: "x:0 y:30",
        81: "Blue Fox",
        51: "x:0 y:30",
        41: "10",
    }
    assert (tasks[51].difficulty, tasks[71].directions) == ("Medium", "1. Go on.\n2. Stop, and wait.")
    assert sorted(catalogue.contents().images) == sorted(IMAGES)
    assert (
        tasks[21].trial("c", "").family == tasks[31].trial("c", "").family != tasks[71].trial("c", "").family
    )


def test_a_spreadsheet_s_habits_change_nothing(tmp_path):
    saved = "\ufeffTasks\r\n\r\nTask ID;Initial Index;Landmark;GT X;GT Y;Difficulty\r\n"
    saved += ";;;;;\r\n21;1,0; Café {memory} ;0,5;30,00;HARD"
    clean, messy = (
        write_benchmark(tmp_path / "a"),
        write_benchmark(tmp_path / "b", landmark_search_language=saved),
    )
    (messy / "counting.csv").rename(messy / "Counting.CSV")
    assert load(messy).tasks() == load(clean).tasks()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"map_navigation": MAP_HEADER + "41,4,0,30,51"},
            r"counting.csv, line 2: task 41 is also at .*map_nav",
        ),
        ({"map_navigation": MAP_HEADER + "51,4,,30,51"}, "line 2: gt_x is empty"),
        ({"map_navigation": MAP_HEADER + '51,4,"1,234",30,51'}, "gt_x is '1,234'"),
        ({"map_navigation": MAP_HEADER + "51,4,nan,30,51"}, "gt_x is 'nan'"),
        ({"map_navigation": MAP_HEADER + "51,-1,0,30,51"}, "initial_index is '-1'"),
        ({"map_navigation": MAP_HEADER + "51,4,0,30,../51"}, "without its folder"),
        ({"map_navigation": "task_id,initial_index,gt_x\n51,4,0"}, "no column map_id"),
        ({"localization": FILES["localization"].replace("1,2", "1,5")}, "from 0 to 4"),
        ({"counting": FILES["counting"].replace("benches", "#REF!")}, "object is #REF!"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, files, message):
    with pytest.raises(ProctorError, match=message):
        load(write_benchmark(tmp_path, **files))


def test_what_is_not_there_is_named(tmp_path):
    with pytest.raises(ProctorError, match="does not exist"):
        load(tmp_path / "nowhere")
    with pytest.raises(ProctorError, match="holds no tasks"):
        load(tmp_path)
    folder = write_benchmark(tmp_path)
    (tmp_path / "assets" / IMAGES[1]).write_text("version 1 of a pointer to a large file")
    with pytest.raises(ProctorError, match=r"31\.png is damaged, or not a picture"):
        load(folder).contents()


def test_selection(tmp_path):
    twins = MAP_HEADER + "51,4,0,30,51\n52,4,0,30,51\n53,5,0,30,51"
    tasks = load(write_benchmark(tmp_path, map_navigation=twins)).tasks()
    chosen = select(tasks, [41, "53-52"], ["LandmarkSearchWithImage", "map navigation"])
    assert [(task.id, task.repeat_of) for task in chosen] == [
        (41, None),
        (52, 51),
        (53, None),
        (31, None),
        (51, None),
    ]
    assert select(tasks, [52], [])[0].repeat_of is None
    with pytest.raises(ProctorError, match=r"no task 54\. The ids are 11, 21, 31, 41, 51-53, 71, 81"):
        select(tasks, ["51-999999999"], [])
    with pytest.raises(ProctorError, match="Did you mean 'counting'"):
        select(tasks, [], ["countng"])


def test_a_copy_of_the_dataset_brings_its_own_wording_and_images(tmp_path):
    write_dataset(tmp_path)
    catalogue = load(tmp_path / "copy")
    cell, goal, count = catalogue.tasks()
    assert (cell.cell, goal.goal, count.count) == ((1, 2), Pose2D(x_m=1.5, y_m=2), 4)
    assert (catalogue.contents().worded, list(catalogue.contents().images)) == (True, [IMAGES[0]])
    assert task_text(default_prompt_config(tasks_are_worded=True), count, 50) == "Count {them}."
    with pytest.raises(ProctorError, match=r"has \{landmark\}, which task 21 lacks\. Use \{text\}"):
        check_prompt_config(default_prompt_config(tasks_are_worded=False), [goal], "Policy a")
    with pytest.raises(ProctorError, match="the config 'other'"):
        load(tmp_path / "copy", hub=HUB.model_copy(update={"config": "other"}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": "north"}, "row 3:\n  cell"),
        ({"prompt": None}, "prompt is empty"),
        ({"reference_image_path": "../a.png"}, "outside"),
    ],
)
def test_a_bad_row_of_the_dataset_is_named(tmp_path, change, message):
    with pytest.raises(ProctorError, match=message):
        load(write_dataset(tmp_path, **change))
