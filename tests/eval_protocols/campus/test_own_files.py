"""Cases, questions and answers from a user's files, and studies of several scenes."""

import csv
import io
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image

import proctor
from proctor.console.label.replays import replay_router
from proctor.console.label.service import LabelService
from proctor.core.errors import ProctorError
from proctor.core.navigation import Pose2D
from proctor.core.utils.json_lines import read_json_lines
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.campus.nav.baselines import oracle_actions
from proctor.eval_protocols.campus.nav.runner import planned_route
from proctor.eval_protocols.campus.qa.runner import DEFAULT_PROMPTS, read_choice
from proctor.sdk import Reply
from proctor.sim.splat.walking.geometry import moved
from proctor.study.folder import Study
from proctor.study.trajectory import read_trajectory, trace_path
from tests.eval_protocols.campus.drawn import settings
from tests.scoring.undrawn import report_undrawn

pytestmark = pytest.mark.slow

NAV = [
    "protocol=campus_nav",
    "protocol.refining={similarity_model:null,optimise_pose:false}",
    "protocol.optics={width:32,height:24}",
    "protocol.maps.side_px=64",
    "record=false",
]
QA = ["protocol=campus_qa", "protocol.optics={width:96,height:72}"]


def write(path, *lines):
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def table(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def trials(study):
    return Study.open(study).snapshot().trials


def scores(study, policy):
    found = {}
    for (name, trial), attempt in Study.open(study).snapshot().scored.items():
        metrics = (attempt.recording.metrics if attempt.recording else {}) | attempt.verdict.metrics
        if name == policy:
            found[trial] = attempt.verdict.success, attempt.failure_mode, metrics
    return found


class Reader:
    """A model that keeps its prompts, and whose letter depends on all that it is shown."""

    def __init__(self):
        self.prompts = []

    def ask(self, prompt):
        self.prompts.append(prompt)
        return Reply(text="AB"[(len(prompt.text) + sum(sum(p.data) for p in prompt.pictures)) % 2])

    def close(self):
        pass

    @property
    def shown(self):
        return {prompt.turns for prompt in self.prompts}


@pytest.fixture(scope="module")
def walked(phone_folder, tmp_path_factory):
    """Two scenes, each with two general cases and a matched one."""
    root, scenes = tmp_path_factory.mktemp("walked"), f"protocol.scene=[campus,'{phone_folder}']"
    sizes = ["protocol.cases.count=2", "protocol.cases.matched=1"]
    proctor.run(root / "study", ["oracle", "random"], [*NAV, scenes, *sizes])
    exported = proctor.export(root / "study", root / "files").path
    return SimpleNamespace(study=root / "study", file=exported, settings=[*NAV, scenes])


def test_exported_cases_give_the_same_trials_and_scores_and_resume_without_their_file(walked, tmp_path):
    study, file = tmp_path / "study", shutil.copy(walked.file, tmp_path)
    command = [*walked.settings, f"protocol.file={file}"]
    proctor.run(study, ["oracle", "random"], command, limit=3)
    assert trials(study) == trials(walked.study)

    write(tmp_path / "trials.jsonl", *read(walked.file)[:1])
    assert "has changed since the study was planned" in proctor.plan(study, overrides=command).notes[0]
    (tmp_path / "trials.jsonl").unlink()
    assert proctor.run(copy := shutil.copytree(study, tmp_path / "copy"), (), command).complete
    for policy in ("oracle", "random"):
        assert scores(copy, policy) == scores(walked.study, policy)
    with pytest.raises(ProctorError, match=r"frozen.*\n.*protocol\.file"):
        proctor.plan(study, overrides=[f"protocol.file={walked.file}"])


def test_a_scene_has_the_cases_that_it_would_have_alone_and_may_move(walked, phone_folder, tmp_path):
    alone = [*NAV, f"protocol.scene={phone_folder}", "protocol.cases.count=2", "protocol.cases.matched=0"]
    shared = {trial.id: trial.setup for trial in trials(walked.study)}
    for trial in open_protocol(resolve(alone)).plan().trials:
        assert shared[f"yard-{trial.id}"] == trial.setup

    moved_to = shutil.copytree(phone_folder.parent, tmp_path / "moved") / "renamed"
    (moved_to.parent / phone_folder.name).rename(moved_to)
    study = shutil.copytree(walked.study, tmp_path / "study")
    assert proctor.run(study, ["again=oracle"], [f"protocol.scene=[campus,'{moved_to}']"]).complete
    assert scores(study, "again") == scores(study, "oracle")
    for scenes, message in [
        ("campus", "planned in 2 scenes"),
        (f"['{moved_to}',campus]", "is not the scene"),
    ]:
        with pytest.raises(ProctorError, match=message):
            proctor.run(study, ["more=random"], [f"protocol.scene={scenes}"])
    with pytest.raises(ProctorError, match="one scene twice"):
        proctor.plan(tmp_path / "twice", overrides=[*NAV, "protocol.scene=[campus,'campus:0']"])


def test_the_main_table_has_a_row_for_each_scene_and_a_pooled_one(walked):
    folder = report_undrawn(walked.study, figures := {}).index.parent
    _, oracle = table(folder / "tables/main_table.csv")
    assert list(oracle) == [
        *("Model", "SR@2.5", "OSR@2.5", "SPL@2.5", "SR@5", "OSR@5", "SPL@5"),
        *("DTG (m)", "Prog.", "Traj. (m)", "Calls", "Actions", "Note"),
    ]
    assert oracle["Note"] == "privileged"
    assert (oracle["Model"], oracle["SR@2.5"], oracle["DTG (m)"]) == ("oracle", "100.0", "0.00")
    rows = [row for row in table(folder / "tables/main_table_by_scene.csv") if row["Policy"] == "oracle"]
    assert [(row["Scene"], row["Trials"]) for row in rows] == [
        ("campus", "2"),
        ("yard", "2"),
        ("Pooled", "4"),
    ]
    general = [trial for trial in trials(walked.study) if trial.condition == "image_goal"]
    for row in rows:
        lengths_m = [t.setup["shortest_m"] for t in general if row["Scene"] in ("Pooled", t.tags["scene"])]
        assert float(row["Traj. (m)"]) == pytest.approx(np.mean(lengths_m), abs=0.006)
    summary = {(row["policy"], row["task"], row["metric"]): row for row in table(folder / "summary.csv")}
    assert float(summary["oracle", "scene=yard", "success"]["low"]) == pytest.approx(0.342, abs=1e-3)
    assert r"\cmidrule(lr){2-4} \cmidrule(lr){5-7}" in (folder / "tables/main_table.tex").read_text()
    assert "oracle, yard: 2 of 2 attempts" in dict(figures["routes"].panels)


def test_a_rater_is_shown_the_map_of_the_trials_own_scene(walked):
    service = LabelService(Study.open(walked.study))
    (replay,) = (route.endpoint for route in replay_router(service).routes if route.name == "replay")
    shown = {
        (rollout.trial.tags["scene"], json.loads(replay(rollout.handle).body)["map"]["id"])
        for rollout in service.view().rollouts.values()
    }
    assert shown == {("campus", "campus"), ("yard", "yard")}


def test_actions_chosen_elsewhere_score_as_they_do_when_run(walked, phone, tmp_path):
    study, lines = shutil.copytree(walked.study, tmp_path / "study"), []
    for attempt in (each for each in Study.open(study).snapshot().attempts if each.policy == "random"):
        steps = read_trajectory(trace_path(study, attempt.id)).steps
        calls = [{"actions": [action.partition(" (")[0] for action in step.actions]} for step in steps]
        flat = "; ".join(action for call in calls for action in call["actions"])
        lines += [
            {"trial": attempt.trial, "model": n, "reply": r} for n, r in [("calls", calls), ("flat", flat)]
        ]
    assert proctor.import_results(study, write(tmp_path / "a.jsonl", *lines)).results == 24
    assert scores(study, "flat") == (run := scores(study, "random"))
    assert scores(study, "calls") == {
        t: (*outcome, metrics | {"replies": metrics["calls"], "unparseable": 0})
        for t, (*outcome, metrics) in run.items()
    }

    trial = next(trial for trial in trials(study) if trial.id == "yard-case-0000")
    *way, stop = oracle_actions(phone.area, planned_route(phone, trial), settings().actions)
    way = [f"{action.name} {action.amount:.12f}" for action in way]
    for actions, expected in [([*way, stop.name], (True, "")), (way, (False, "missed_stop"))]:
        file = write(tmp_path / "b.jsonl", {"trial": trial.id, "actions": actions})
        proctor.import_results(study, file, policy="walker")
        success, mode, metrics = scores(study, "walker")[trial.id]
        assert (success, mode, metrics["spl_2_5"]) == (*expected, pytest.approx(int(expected[0])))

    sheet = tmp_path / "b.csv"
    sheet.write_text("trial,actions\nyard-case-0000,fly 3\n")
    with pytest.raises(ProctorError, match="line 2: 'fly 3' is not one action"):
        proctor.import_results(study, sheet, policy="bird")
    with pytest.raises(ProctorError, match="Proctor has run random on this trial"):
        proctor.import_results(study, sheet, policy="random")
    sheet.write_text('trial,reply\nyard-case-0000,"Actions: forward 3\nActions: stop"\n')
    with pytest.raises(ProctorError, match="several lists of actions"):
        proctor.import_results(study, sheet, policy="log")

    first, second, *_ = (line | {"reply": "forward 10; stop"} for line in read(walked.file))
    with pytest.raises(ProctorError, match="line 1: Its `start` is not that of this study's trial"):
        proctor.import_results(study, write(file, first | {"trial": second["trial"]}), policy="far")
    proctor.import_results(study, write(file, first), policy="far")
    note = Study.open(study).snapshot().scored["far", first["trial"]].verdict.note
    assert note.startswith("forward 10 m was carried out as forward 3 m.")


@pytest.fixture
def plan_cases(phone_folder, walked, tmp_path):
    """Plans lines that each change a good case of the courtyard."""
    case = next(line for line in read(walked.file) if line["scene"] == "yard")

    def plan(*changes):
        file = write(
            tmp_path / "cases.jsonl", *({"start": case["start"], "goal": case["goal"]} | c for c in changes)
        )
        return open_protocol(
            resolve([*NAV, f"protocol.scene={phone_folder}", f"protocol.file={file}"])
        ).plan()

    plan.start = Pose2D(**case["start"])
    return plan


def test_a_case_needs_only_its_poses_and_is_paired_by_them(plan_cases):
    plan = plan_cases(
        {"Condition": "Route map"}, {"instruction": "Past the tree."}, {"condition": "image", "id": 7}
    )
    assert [(t.id, t.condition, t.family, t.paired_with) for t in plan.trials] == [
        ("case-0000", "route_map", "case-0000", "7"),
        ("case-0001", "language", "case-0000", "7"),
        ("7", "image", "case-0000", ""),
    ]
    assert (plan.trials[1].instruction, plan.report.primary.condition) == ("Past the tree.", "image")
    plan = plan_cases({"condition": "language", "colour": "red"})
    assert "walk about" in plan.trials[0].instruction
    assert plan.report.primary.condition == "language"
    assert "not read: colour." in plan.notes[1]
    assert "compared with nothing" in plan.notes[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"goal": {"x_m": 90, "y_m": 0, "heading_deg": 0}},
            "line 2: The goal, at x 90 and y 0, is outside the walk",
        ),
        ({"start": {"x_m": 1e308, "y_m": 0, "heading_deg": 0}}, "over a million"),
        ({"start": {"x_m": 0, "y_m": 0}}, "The start has no `heading_deg`"),
        ({"start": {"x": 0, "y_m": 0}}, "It has no `start.x_m`"),
        ({"goal": None}, "It has no `goal`"),
        ({"trial": "Case 0000"}, "Line 1 has the id 'case-0000' too"),
        ({"trial": "../up"}, "`trial` is '../up'"),
        ({"condition": "birdseye"}, "Did you mean 'birds_eye'"),
        ({"condition": "image", "instruction": "Go left."}, "which no agent is shown"),
        ({"condition": "language", "paired_with": "case-0000"}, "cannot be paired"),
        ({"scene": "garden"}, "Its scene is 'garden', and the study has yard"),
        ({"scene_fingerprint": "campus-edition-1:0"}, "exported from another scene"),
        ({"format_version": 2}, "Upgrade Proctor"),
        ({"protocol": "campus_qa"}, "Give protocol=campus_qa"),
    ],
)
def test_a_bad_case_is_refused_with_its_line(plan_cases, changes, message):
    with pytest.raises(ProctorError, match=message):
        plan_cases({}, changes)


def test_the_place_offered_for_a_pose_outside_the_walkable_area_is_accepted(plan_cases):
    rng = np.random.default_rng(0)
    for bearing_deg in rng.uniform(0, 360, 5):
        with pytest.raises(ProctorError, match="nearest walkable") as refusal:
            plan_cases({"start": moved(plan_cases.start, bearing_deg, 60).model_dump()})
        *_, x_m, _, _, y_m = str(refusal.value).rstrip(".").split()
        assert plan_cases({"start": {"x_m": x_m, "y_m": y_m, "heading_deg": 0}}).trials
    with pytest.raises(ProctorError, match="stopping at once would succeed"):
        plan_cases({"goal": plan_cases.start.model_dump()})


@pytest.fixture(scope="module")
def asked(phone_folder, tmp_path_factory):
    root, model = tmp_path_factory.mktemp("asked"), Reader()
    settings = [*QA, f"protocol.scene={phone_folder}"]
    proctor.run(
        root / "study", {"m": model}, [*settings, "protocol.questions=4", "protocol.templates=[which_way]"]
    )
    exported = proctor.export(root / "study", root / "files").path
    return SimpleNamespace(study=root / "study", file=exported, settings=settings, model=model)


def test_exported_questions_give_the_same_trials_and_scores(asked, tmp_path):
    model, file = Reader(), f"protocol.file={asked.file.parent}"
    proctor.run(tmp_path / "posed", {"m": model}, [*asked.settings, file])
    assert trials(tmp_path / "posed") == trials(asked.study)
    assert set(model.prompts) == set(asked.model.prompts)
    assert scores(tmp_path / "posed", "m") == scores(asked.study, "m")

    proctor.run(
        tmp_path / "plain", {"m": (model := Reader())}, ["protocol=campus_qa", "protocol.scene=null", file]
    )
    assert model.shown == asked.model.shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: line["poses"]["view"]["place"].update(x_m=90), "The camera of 'view', at x 90"),
        (lambda line: line["poses"]["map"]["marks"][0]["place"].update(x_m=900), "outside the picture 'map'"),
        (lambda line: line["poses"]["map"].update(side_m=0), "needs a `side_m`"),
        (lambda line: line["options"].update(A="Another"), "`text` disagrees"),
        (lambda line: line.update(text=line["text"].replace("90 deg", "60 deg")), "this study's camera"),
        (lambda line: line.update(scene_fingerprint="other"), "or give protocol.scene=null"),
        (lambda line: line["images"].update(extra="a.png"), "'extra' has no pose"),
    ],
)
def test_a_question_whose_poses_do_not_fit_is_refused(asked, tmp_path, change, message):
    line = read(asked.file)[0]
    change(line)
    with pytest.raises(ProctorError, match=message):
        open_protocol(resolve([*asked.settings, f"protocol.file={write(tmp_path / 'q.jsonl', line)}"])).plan()


def test_questions_of_several_scenes_are_asked_in_their_own(asked, phone_folder, tmp_path):
    scenes, model = f"protocol.scene=[campus,'{phone_folder}']", Reader()
    few = ["protocol.questions=4", "protocol.templates=[which_way]"]
    proctor.run(tmp_path / "study", {"m": model}, [*QA, scenes, *few])
    assert [t.id for t in trials(tmp_path / "study")][::4] == ["campus-which_way-0000", "yard-which_way-0000"]
    assert asked.model.shown < model.shown


DOOR = {"question": "Where is the door?", "choices": ["left", "right"], "answer": "A", "image": "red.png"}


@pytest.fixture
def photos(tmp_path, monkeypatch):
    """Three questions about plain images. Loading any scene fails the test."""
    monkeypatch.setattr("proctor.eval_protocols.campus.scene_settings.open_site", pytest.fail)
    folder = tmp_path / "photos"
    folder.mkdir()
    Image.new("RGB", (40, 20), "red").save(folder / "red.png")
    Image.new("RGBA", (8, 8)).save(folder / "clear.webp", lossless=True)
    (tag := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (40, 20), "blue").save(folder / "phone.JPG", exif=tag)
    return write(
        folder / "questions.jsonl",
        DOOR | {"task": "Doors"},
        DOOR | {"task": "doors", "choices": ["(a) -5", "(b) 5", "(c) 0"], "answer": "b"},
        {
            "trial": "turn",
            "task": "Action grounding",
            "instruction": "Which way?",
            "options": {"B": "Right", "A": "Left"},
            "answer": "right",
            "images": {"before": "phone.JPG", "after": ".\\clear.webp"},
            "captions": {"after": "Later"},
        },
    )


def test_plain_images_need_no_scene_and_travel_with_the_study(photos, tmp_path):
    command, red = ["protocol=campus_qa", f"protocol.file={photos}"], photos.with_name("red.png").read_bytes()
    proctor.plan(tmp_path / "first", overrides=command)
    shutil.rmtree(photos.parent)
    study = shutil.move(tmp_path / "first", tmp_path / "study")
    proctor.run(study, {"m": (model := Reader())}, command)

    assert [(t.task, t.family, t.tags["options"], t.tags["answer"]) for t in trials(study)] == [
        ("Doors", "question-0000", "left | right", "A"),
        ("Doors", "question-0000", "-5 | 5 | 0", "B"),
        ("action_grounding", "turn", "Left | Right", "B"),
    ]
    _, door, turn = sorted((prompt.turns[0].parts for prompt in model.prompts), key=lambda parts: parts[-1])
    assert (door[0], door[1].data) == ("Image:", red)
    assert door[2].startswith("Where is the door?\nA. left\nB. right\n\n")
    assert (turn[0], turn[1].image().size) == ("Before:", (20, 40))
    assert (turn[2], turn[3].image().getpixel((0, 0))) == ("Later:", (255, 255, 255))
    protocol = open_protocol(resolve(frozen=Study.open(study).manifest.config))
    assert protocol.largest_request(DEFAULT_PROMPTS).pictures == ((20, 40), (8, 8))

    proctor.export(study, tmp_path / "files")
    proctor.plan(tmp_path / "again", overrides=["protocol=campus_qa", f"protocol.file={tmp_path / 'files'}"])
    assert trials(tmp_path / "again") == trials(study)
    (study / "pictures" / trials(study)[0].pictures["image"]).write_bytes(b"other")
    with pytest.raises(ProctorError, match="is missing or has been changed"):
        proctor.run(study, ["random"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"answer": 1}, "could count from 0 or from 1"),
        ({"answer": "2", "choices": [1, 2, 3]}, "Give one of the letters A, B, C"),
        ({"choices": {"A": "up", "C": "down"}}, "lettered A, C"),
        ({"choices": ["up", "up"]}, "are the same"),
        ({"choices": ["up"]}, "at least 2"),
        ({"choices": ["the", "a", "an"], "answer": "a"}, r"Write \(A\) or \(B\)"),
        ({"instruction": "Answer with a letter."}, "both `instruction` and `question`"),
        ({"images": ["phone.JPG"]}, "both `images` and `image`"),
        ({"image": "iVBOR" * 100}, "too long for a path"),
        ({"question": " "}, "no `instruction`"),
        ({"image": None, "picture": "red.png"}, "It has no pictures"),
        ({"image": "gone.png"}, "There is no image"),
        ({"image": "questions.jsonl"}, "not a picture"),
        ({"image": "../private.png"}, "is outside"),
        ({"image": "link.png"}, "is outside"),
        ({"image": {"../x": "red.png"}}, "use no sign"),
        ({"task": "all"}, "another name"),
    ],
)
def test_a_bad_question_is_refused_and_leaves_no_study(photos, tmp_path, changes, message):
    photos.with_name("link.png").symlink_to(
        shutil.copy(photos.with_name("red.png"), tmp_path / "private.png")
    )
    write(photos, DOOR, DOOR | changes)
    with pytest.raises(ProctorError, match=f"line 2: .*{message}"):
        proctor.plan(tmp_path / "study", overrides=["protocol=campus_qa", f"protocol.file={photos}"])
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize(
    ("options", "reply", "letter"),
    [(["-5", "5"], "Answer: A. -5", "A"), (["←", "→"], "A", "A"), (["B", "A"], "Answer: A", "A")],
)
def test_options_that_are_signs_or_letters_do_not_change_the_letter_read(options, reply, letter):
    assert read_choice(reply, dict(zip("AB", options, strict=True))) == letter


def test_answers_given_elsewhere_are_scored_and_corrected(photos, tmp_path):
    study, sheet = tmp_path / "study", tmp_path / "answers.csv"
    proctor.plan(study, overrides=["protocol=campus_qa", f"protocol.file={photos}"])
    lines = read(proctor.export(study, tmp_path / "files").path)
    replies = ["<think>Answer: B</think>It is (A).\nAnswer: A", "No idea.", "Right"]
    file = write(tmp_path / "a.jsonl", *(line | {"reply": r} for line, r in zip(lines, replies, strict=True)))
    other = write(tmp_path / "b.jsonl", lines[0] | {"trial": lines[1]["trial"], "reply": "A"})
    with pytest.raises(ProctorError, match="Its `answer` is not that of this study's trial"):
        proctor.import_results(study, other, policy="m")
    assert "could not be read" in proctor.import_results(study, file, policy="m").describe()
    assert [mode for _, mode, _ in scores(study, "m").values()] == ["", "unparseable", ""]
    assert proctor.import_results(study, file, policy="m").describe().startswith("Added nothing")

    sheet.write_text(
        "Answers\n\nTrial ID;Model;Answer\nTURN;M;a\nturn;n;b\nquestion-0000;n;a\nquestion-0001;n;\n"
    )
    summary = proctor.import_results(study, sheet)
    assert (summary.results, summary.corrections, summary.not_collected) == (2, 1, 1)
    assert scores(study, "m")["turn"][:2] == (False, "wrong_option")

    sheet.write_text("trial,status\nturn,success\n")
    proctor.import_results(study, sheet, policy="judged")
    report = report_undrawn(study)
    assert (report.index.parent / "tables/main_table.csv").read_text().splitlines() == [
        "Model,Action grounding,Doors,Average,Note",
        "Chance,50.0,41.7,45.8,",
        "m,0.0,50.0,25.0,",
        "n,100.0,100.0,100.0,2 of 3 scored",
        "judged,100.0,,,1 of 3 scored",
    ]
    assert "2 of 3 scored" in report.index.read_text()
    assert "simulat" not in " ".join(report.headline.conclusions)

    for right_answers in (study / "plan.csv", tmp_path / "files/trials.jsonl"):
        with pytest.raises(ProctorError, match=r"(?i)reply"):
            proctor.import_results(study, right_answers, policy="cheat")
    sheet.write_text((study / "plan.csv").read_text().replace("\n", ",reply\n"))
    assert proctor.import_results(study, sheet, policy="copied").results == 3
    for rows, message in [
        ("turn,1", "could count from 0"),
        ("trun,A", "no trial 'trun'"),
        ("turn,A\nturn,B", "has another answer in"),
    ]:
        sheet.write_text(f"trial,mine\n{rows}\n")
        with pytest.raises(ProctorError, match=message):
            proctor.import_results(study, sheet, policy="o", columns={"reply": "Mine"})


def test_a_scenes_average_weighs_its_own_tasks_the_same(photos, tmp_path):
    kinds = [("hall", "a", "A"), ("hall", "a", "A"), ("hall", "b", "B"), ("lab", "a", "B")]
    write(photos, *(DOOR | {"scene": scene, "task": task, "answer": right} for scene, task, right in kinds))
    proctor.plan(study := tmp_path / "study", overrides=["protocol=campus_qa", f"protocol.file={photos}"])
    answers = write(tmp_path / "a.jsonl", *({"id": trial.id, "answer": "A"} for trial in trials(study)))
    proctor.import_results(study, answers, policy="m")
    means = proctor.load_study(study).summary().query("metric == 'success'").set_index("task").value
    expected = {"a;scene=hall": 1, "task_mean;scene=hall": 0.5, "task_mean;scene=lab": 0, "task_mean": 1 / 3}
    assert means[list(expected)].to_dict() == pytest.approx(expected)


def test_outcomes_imported_into_questions_speak_of_no_rig(asked, tmp_path):
    study, sheet = shutil.copytree(asked.study, tmp_path / "study"), tmp_path / "outcomes.csv"
    sheet.write_text("trial,human\nwhich_way-0000,success\n")
    proctor.import_results(study, sheet)
    said = " ".join(report_undrawn(study).headline.conclusions)
    assert "judged elsewhere" in said
    assert " rig" not in said


def test_json_objects_read_the_same_however_they_are_laid_out(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "lines.jsonl"
    for _ in range(50):
        texts = ("".join(rng.choice(list('{}[],"\n\\ é\u2028'), 6)) for _ in range(rng.integers(1, 4)))
        objects = [{"text": text, "n": [number]} for number, text in enumerate(texts)]
        style = {"indent": rng.choice([None, 2]), "ensure_ascii": rng.random() < 0.5}
        apart = "\n\n".join(json.dumps(each, **style) for each in objects)
        for text in (apart, json.dumps(objects, **style)):
            path.write_text(text, rng.choice(["utf-8", "utf-8-sig"]), newline=rng.choice(["\n", "\r\n"]))
            assert [fields for _, fields in read_json_lines(path)] == objects


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"{'a': 1}", "not JSON"),
        (b'{"a": 1, "A": 2}', "'a' is given twice"),
        (b'"a"', "is not an object"),
        (b'{"a": "\\ud800"}', "half a character"),
        (b'{"a": "\xe9"}', "not UTF-8"),
        pytest.param(b'{"a":' * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_of_json_is_named(tmp_path, text, message):
    (path := tmp_path / "lines.jsonl").write_bytes(b'{"a": 1}\n\n' + text)
    with pytest.raises(ProctorError, match=f"line 3: .*{message}"):
        read_json_lines(path)
