"""The shortcut baselines are real ones, as the questions of the first release show."""

import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import proctor
from proctor.core.seeds import stream
from proctor.engine.overrides import resolve
from proctor.eval_protocols.campus.qa.baselines import BASELINES, baseline_answer
from proctor.eval_protocols.campus.qa.design import QuestionDesign
from proctor.eval_protocols.campus.qa.moves import from_words, in_words
from proctor.eval_protocols.campus.qa.questions import Question
from proctor.eval_protocols.campus.qa.visibility import UnsuitablePlaceError, VisibilityChecker
from proctor.sim.splat.walking.actions import NAMES, Action
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest
from proctor.study.folder import Study

RELEASED_COMMAND = "protocol=campus_qa", "seed=11", "protocol.questions=3", "record=false"
ONE_VIEW = "marker_distance", "marker_gap", "marker_bearing", "reach_marker"


@pytest.fixture
def released(tmp_path):
    """A study that the first release planned with `RELEASED_COMMAND`. It holds two attempts of `oracle`."""
    with tarfile.open(Path(__file__).with_name("released_study.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "quiz"


def questions_of(study):
    return {trial.id: Question.model_validate(trial.setup) for trial in Study.open(study).snapshot().trials}


@pytest.mark.slow
def test_a_released_study_resumes_with_its_own_questions_which_the_marker_alone_gives_away(released, campus):
    before = questions_of(released)
    proctor.run(released, ["oracle", "marker_only"], RELEASED_COMMAND)
    snapshot = Study.open(released).snapshot()
    assert snapshot.complete
    assert questions_of(released) == before
    right = Counter(
        a.trial[:-5] for a in snapshot.attempts if a.policy == "marker_only" and a.verdict.success
    )
    assert sum(name.startswith(ONE_VIEW) for name in before) == sum(right[name] for name in ONE_VIEW) == 17
    assert right["same_spot"] == 4


@pytest.mark.slow
def test_the_front_view_gives_away_the_released_questions_of_one_view(released, campus):
    viewer = Viewer(campus, Optics(width=160, height=120))
    asked = [question for name, question in questions_of(released).items() if name.startswith(ONE_VIEW)]
    assert [baseline_answer("front_view", viewer, q, stream(0)) for q in asked] == [q.answer for q in asked]


@pytest.mark.slow
def test_a_hedge_is_no_landmark(released, campus):
    design = QuestionDesign(**resolve(["protocol=campus_qa"]).protocol.settings["design"])
    checker = VisibilityChecker(Viewer(campus, Optics(width=512, height=384)), ViewTest(), design)

    def refused(question):
        for name, figure in question.figures:
            try:
                checker.preview_at(figure.place)
            except UnsuitablePlaceError:
                yield name

    questions = questions_of(released)
    assert {*refused(questions["frame_order-0002"])} >= {"frame-1", "frame-2", "frame-3"}
    assert {*refused(questions["next_view-0002"])} >= {"picture-a", "picture-c"}
    assert [*refused(questions["frame_order-0001"]), *refused(questions["next_view-0001"])] == []


@pytest.mark.parametrize(
    ("text", "right", "wrong"),
    [
        (
            "Which plan?",
            "Turn left, walk 4 m",
            ["Turn right, walk 4 m", "Turn left, walk 9 m", "Turn left, run 4 m"],
        ),
        ("How far?", "6 m", ["1.5 m", "3 m", "12 m", "24 m"]),
        ("What stands by the red gate?", "A red bench", ["A blue lantern", "A tall oak"]),
        ("Why?", "The hedge hides the path", ["Rain", "Fog"]),
    ],
)
@pytest.mark.parametrize("kind", BASELINES)
def test_wording_that_gives_the_answer_away_is_used(kind, text, right, wrong):
    for index, letter in enumerate("ABC"):
        options = (*wrong[:index], right, *wrong[index:])
        question = Question(text=text, figures=(), options=options, answer=letter)
        assert baseline_answer(kind, None, question, stream(index)) == letter


def test_with_nothing_to_go_on_no_letter_is_preferred():
    question = Question(text="A path?", figures=(), options=tuple(f"Picture {x}" for x in "ABCD"), answer="A")
    counts = Counter(baseline_answer("no_picture", None, question, stream(n)) for n in range(200))
    assert [counts[letter] for letter in "ABCD"] == pytest.approx([50] * 4, abs=20)


def test_actions_are_read_back_from_their_words():
    rng, names = np.random.default_rng(0), [name for name in NAMES if name != "stop"]
    for _ in range(50):
        plan = [Action(names[n], int(rng.integers(1, 1800)) / 10) for n in rng.integers(len(names), size=4)]
        assert from_words(f"Then you {in_words(plan).capitalize()}. Where?") == plan


@pytest.mark.slow
def test_the_report_marks_the_baselines(tmp_path, campus):
    small = (
        "protocol.questions=1",
        "protocol.templates=[reach_marker]",
        "protocol.optics={width:96,height:72}",
    )
    proctor.run(
        tmp_path / "quiz",
        ["no_picture", "front_view", "dot=marker_only"],
        ["protocol=campus_qa_hard", *small],
    )
    page = proctor.report(tmp_path / "quiz").index.read_text()
    assert "Hard spatial questions" in page
    assert "no_picture sees no picture" in page
    assert "dot sees only the pixels at which the markers are drawn" in page
    assert "Privileged: front_view." in page


@pytest.mark.parametrize(
    ("policy", "protocol", "message"),
    [
        ("marker_only", "campus_nav", "Use it with protocol=campus_qa"),
        ("no_picture", "pick_place", "Use it with protocol=campus_qa"),
        ({"kind": "front_view", "history": 2}, "campus_qa", "has no setting `history`"),
    ],
)
def test_a_baseline_is_refused_where_it_cannot_work(tmp_path, policy, protocol, message):
    with pytest.raises(proctor.ProctorError, match=message):
        proctor.plan(tmp_path / "study", [policy], [f"protocol={protocol}"])
