"""The questions themselves: right, balanced, and not to be guessed."""

from collections import Counter
from functools import cache, partial
from itertools import combinations

import numpy as np
import pytest

from proctor.core.seeds import stream
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.campus.qa.baselines import BASELINES, baseline_answer
from proctor.eval_protocols.campus.qa.design import QuestionDesign
from proctor.eval_protocols.campus.qa.drawing import draw, marker_pixels
from proctor.eval_protocols.campus.qa.protocol import FIGURES
from proctor.eval_protocols.campus.qa.question_set import counts, draft
from proctor.eval_protocols.campus.qa.questions import Question, assemble
from proctor.eval_protocols.campus.qa.templates import TEMPLATES
from proctor.eval_protocols.campus.qa.visibility import VisibilityChecker
from proctor.sim.splat.walking.viewing import Optics, Viewer, ViewTest
from tests.eval_protocols.campus.qa.guesser import guesses, leaks
from tests.eval_protocols.campus.qa.solver import Solver, painted

pytestmark = pytest.mark.slow
SMALL = Optics(width=320, height=240)
MARKED_EARLIER = "marker_bearing", "marker_distance", "marker_gap", "reach_marker", "same_spot"


def protocol(*overrides):
    return open_protocol(resolve(["protocol=campus_qa", *overrides]))


def of(plan, template):
    return [Question.model_validate(t.setup) for t in plan.trials if t.tags["template"] == template]


def checker(site, name="campus_qa"):
    design = QuestionDesign(**resolve([f"protocol={name}"]).protocol.settings["design"])
    return VisibilityChecker(Viewer(site), ViewTest(), design)


def every_variant(checker, template):
    """One draft, asked once with each option as the right one."""
    variants = draft(checker, template, stream(template))
    return [assemble(variants, right) for right in range(len(variants))]


@pytest.fixture(scope="module")
def plan(campus):
    return protocol("protocol.questions=24").plan()


@pytest.fixture(scope="module")
def on_phone(phone):
    """Gives `every_variant` of a template in the courtyard."""
    return cache(partial(every_variant, checker(phone)))


@pytest.fixture(scope="module")
def hard(campus):
    return cache(partial(every_variant, checker(campus, "campus_qa_hard")))


@pytest.mark.parametrize("template", TEMPLATES)
def test_another_method_finds_the_same_answers(template, plan, campus, on_phone, phone, hard):
    asked = [(campus, of(plan, template)[0]), (campus, hard(template)[1]), (phone, on_phone(template)[-1])]
    agreed = sum(Solver(Viewer(site, SMALL), q).answer(template) == q.answer for site, q in asked)
    # Matching a view's colours to a map's goes wrong about once in thirty: walls are unlike roofs.
    assert agreed >= 3 - (TEMPLATES[template].capability == "ego_allocentric_localization")


def test_the_default_counts_give_the_published_chance_row():
    settings = resolve(["protocol=campus_qa"]).protocol.settings
    right, asked = Counter(), Counter()
    for name, count in counts(settings["templates"], settings["questions"]).items():
        right[TEMPLATES[name].capability] += count / TEMPLATES[name].options
        asked[TEMPLATES[name].capability] += count
    row = [100 * right[capability] / count for capability, count in asked.items()]
    assert list(asked.values()) == [120] * 6
    assert np.round([*row, np.mean(row)], 2).tolist() == [16.67, 25, 23.33, 25, 25, 25, 23.33]


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_doctor_knows_each_templates_largest_request(template, on_phone):
    views, maps = FIGURES.get(template, (1, 0))
    for question in on_phone(template):
        assert Counter(figure.kind for _, figure in question.figures) == Counter(view=views, map=maps)


def test_every_letter_is_right_equally_often(plan):
    for name, template in TEMPLATES.items():
        questions = of(plan, name)
        assert {len(set(question.options)) for question in questions} == {template.options}
        answers = Counter(question.answer for question in questions)
        assert answers == dict.fromkeys("ABCDEF"[: template.options], len(questions) / template.options)


@pytest.mark.parametrize("template", ["marker_distance", "distance_walked", "marker_gap"])
def test_distances_are_well_apart_and_each_rank_is_right_equally_often(plan, template):
    ranks = Counter()
    for question in of(plan, template):
        metres = {letter: float(option.split()[0]) for letter, option in question.lettered.items()}
        assert np.diff(np.log(sorted(metres.values()))).min() > np.log(1.45)
        ranks[sorted(metres, key=metres.get).index(question.answer)] += 1
    assert len(ranks) == TEMPLATES[template].options
    assert len(set(ranks.values())) == 1


def test_a_classifier_that_sees_only_the_text_and_the_dots_scores_at_chance(plan, campus):
    right = guesses(plan.trials, Viewer(campus))
    assert leaks(plan.trials, right) == []
    assert right.mean() == pytest.approx(0.233, abs=0.08)


@pytest.mark.parametrize("kind", BASELINES)
def test_a_baseline_scores_at_chance(kind, plan, campus):
    viewer, rng = Viewer(campus, Optics(width=96, height=72)), stream(kind)
    questions = [Question.model_validate(trial.setup) for trial in plan.trials]
    right = np.array([baseline_answer(kind, viewer, q, rng) == q.answer for q in questions])
    assert leaks(plan.trials, right) == []
    assert right.mean() == pytest.approx(0.233, abs=0.1)


@pytest.mark.parametrize("template", [*MARKED_EARLIER, "detour"])
def test_the_markers_seem_to_be_in_one_place_whichever_option_is_right(
    template, on_phone, phone, hard, campus
):
    for site, questions in ((phone, on_phone(template)), (campus, hard(template))):
        firsts, lasts = ([question.figures[end][1] for question in questions] for end in (0, -1))
        if template == "detour":
            on_map = [
                [(m.place.x_m - f.place.x_m, m.place.y_m - f.place.y_m) for m in f.marks] for f in firsts
            ]
            assert np.ptp(on_map, axis=0).max() < 0.01
            assert len({figure.marks[0].place.heading_deg for figure in firsts}) == 1
        else:
            columns, rows = np.array([marker_pixels(Viewer(site, SMALL), figure)[0] for figure in firsts]).T
            assert np.ptp(columns) < 0.5
            assert (rows.max() - 120) / (rows.min() - 120) < 1.4  # Slopes move the dot up and down.
            assert len(set(lasts)) == 1


def test_the_hard_settings_bring_the_options_closer(hard):
    metres = sorted(float(option.split()[0]) for option in hard("marker_distance")[0].options)
    assert np.diff(np.log(metres)) == pytest.approx(np.log(1.25), abs=0.02)
    headings_deg = [mark.place.heading_deg for mark in hard("which_way")[0].figures[-1][1].marks]
    assert (np.diff(headings_deg) % 360).tolist() == [30] * 3


def test_that_classifier_finds_leaks_that_are_planted(plan):
    def metres(option):
        return float(option.split()[0])

    planted = {
        "marker_gap": lambda options: sorted(options, key=metres)[1],
        "two_actions": lambda options: max(options, key=len),
        "which_action": lambda options: next(option for option in options if "backward" in option),
        "same_spot": lambda options: options[2],
    }

    def spoilt(trial):
        pick, options = planted.get(trial.tags["template"]), trial.setup["options"]
        answer = {"answer": "ABCDEF"[options.index(pick(options))]} if pick else {}
        return trial.model_copy(update={"setup": trial.setup | answer})

    trials = [spoilt(trial) for trial in plan.trials]
    assert set(leaks(trials, guesses(trials))) == {"all", *planted}


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_options_are_the_same_whichever_is_right(on_phone, template):
    """So no option can be picked for being the sharpest picture, the odd marker or the first drawn."""

    def offered(question):
        pictures = [figure for name, figure in question.figures if name.startswith("picture")]
        marks = [mark for _, figure in question.figures for mark in figure.marks if mark.label]
        return question.options, pictures, marks, [name for name, _ in question.figures]

    for one, other in combinations(on_phone(template), 2):
        assert offered(one) == offered(other)
        assert one.figures != other.figures or (template == "next_view" and one.text != other.text)


@pytest.mark.parametrize("template", ["next_view", "view_from_map"])
def test_pictures_on_offer_differ_and_none_is_blank(plan, campus, on_phone, phone, template):
    for site, question in [(phone, on_phone(template)[0]), *((campus, q) for q in of(plan, template)[:2])]:
        drawn = draw(Viewer(site, Optics(width=96, height=72)), question)
        pictures = [np.asarray(drawn[f"picture-{letter}"].image(), float) for letter in "abcd"]
        assert min(picture.std(axis=(0, 1)).max() for picture in pictures) > 20
        assert min(abs(one - other).mean() for one, other in combinations(pictures, 2)) > 8


def test_a_map_shows_its_marks_and_obstacles_where_they_are(plan, campus):
    for question in of(plan, "detour")[:4]:
        ((_, chart),) = question.figures
        image = draw(Viewer(campus, Optics(width=512)), question)["map"].image()

        def pixel(east_m, north_m, chart=chart):
            offsets_m = np.array([chart.place.y_m - north_m, east_m - chart.place.x_m])
            return tuple(((offsets_m / chart.side_m + 0.5) * 512).astype(int))

        start, goal = (mark.place for mark in chart.marks)
        along = np.radians(start.heading_deg)
        east_m, north_m = 0.05 * chart.side_m * np.array([np.cos(along), np.sin(along)])
        assert painted(image)[pixel(goal.x_m, goal.y_m)]
        assert painted(image)[pixel(start.x_m + east_m, start.y_m + north_m)]
        assert not painted(image)[pixel(start.x_m - east_m, start.y_m - north_m)]

        ground = campus.scene.ground
        points = np.random.default_rng(0).uniform(-0.4, 0.4, (2000, 2)) * chart.side_m
        points += chart.place.x_m, chart.place.y_m
        grey = np.asarray(image.convert("L"))[pixel(*points.T)]
        hatched, blocked = (grey < 35) | (grey > 225), ~ground.walkable[ground.grid.cells(points)]
        assert hatched[blocked].mean() > 0.9
        assert hatched[~blocked].mean() < 0.1


def test_a_seed_decides_the_questions_and_a_larger_plan_holds_a_smaller(plan):
    few = "protocol.questions=4", "protocol.templates=[marker_distance,detour]"
    smaller = protocol(*few).plan().trials
    assert len(smaller) == 8
    assert all(trial in plan.trials for trial in smaller)
    assert not any(trial in plan.trials for trial in protocol(*few, "seed=1").plan().trials)
