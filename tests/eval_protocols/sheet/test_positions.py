"""One task with no file, and start positions."""

import re
from itertools import combinations, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from scipy.stats import qmc

import proctor
from proctor import ProctorError
from proctor.arm.tabletop.failure_modes import FailureDiagnosis, FailureEvent
from proctor.cli.plan import plan as plan_command
from proctor.cli.status import status as status_command
from proctor.core.footprints import footprint
from proctor.core.tabletop import Scene
from proctor.engine.overrides import resolve
from proctor.engine.protocol import open_protocol
from proctor.engine.schedule import schedule
from proctor.eval_protocols.sheet.positions import layouts
from proctor.eval_protocols.sheet.regions import StartRegion, parse_regions
from proctor.sim.tabletop import mujoco_model
from proctor.study.folder import Study
from proctor.study.records import Verdict
from tests.eval_protocols.sheet.test_sheet import ROOT, planned, table

SOCK = "sock: E6-J8, 8x5 cm, turn -45 to 45; drawer: L7, 10x10x6 cm"
SPA_BENCH_WORDS = r"spa.?bench|wrong.instance|no.intervention|spatial outcome|counterfactual|\bood\b"


def task(positions=SOCK, trials=8, instruction="Put the sock in the drawer"):
    own = {"instruction": instruction, "repeats": trials, "positions": positions}
    return {"protocol": "sheet", **{f"protocol.{key}": value for key, value in own.items()}}


def drawn(text, count, seed=0):
    return list(islice(layouts(parse_regions(text), seed, "trials"), count))


def places(trial):
    return [(p.item.name, p.x_m, p.y_m, p.yaw_deg) for p in Scene(**trial.setup["scene"]).placements]


@pytest.mark.parametrize("text", ["Lift it, then ${oc.env:HOME} [a] 'b'", "all", "把袜子放进抽屉", "?"])
def test_an_instruction_needs_no_file_and_stays_text(tmp_path, text):
    for _ in range(2):
        proctor.plan(tmp_path, (), task(None, 2, text))
    study = Study.open(tmp_path).snapshot()
    assert [(t.id, t.instruction) for t in study.trials] == [("trial-001", text), ("trial-002", text)]
    assert study.manifest.report.title == text


@pytest.mark.parametrize(
    "typed",
    [
        "sock: E6-J8, 8x5 cm, turn -45 to 45",
        " sock = j8:e6 8 x 5CM turn ±45° ;",
        "sock in E8 to J6, Turn +-45, size: 8\u00d75\u00d74",
        "sock\uff1aJ6\u2013E8\uff0c8cm x 5cm\nturn 45..-45 deg",
        "sock: 15-30 cm ahead, 15 cm left to 15 cm right, 8x5, turn \u221245 to +45",
    ],
)
def test_a_region_may_be_typed_in_many_ways(typed):
    assert parse_regions(typed) == (StartRegion("sock", (15, 30), (-15, 15), (8, 5, 4), (-45, 45)),)


def test_lists_mappings_and_the_order_of_objects_give_the_same_design(tmp_path):
    proctor.plan(tmp_path, (), task("sock: E6-J8, turn any; drawer: K4", 1))
    for same in (["drawer: k4", "sock: J8-E6", "turn any"], {"drawer": "K4", "sock": "E6:J8 turn any"}):
        proctor.plan(tmp_path, (), task(same, 1))
    with pytest.raises(ProctorError, match=r"positions: 'drawer: K4.* -> 'drawer: K5"):
        proctor.plan(tmp_path, (), task("sock: E6-J8, turn any; drawer: K5", 1))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (task("E6-J8"), "'E6-J8' is not understood"),
        (task("sock E6:J8"), "E6 could be a cell or part of the name"),
        (task("sock: E6, J8"), "two regions"),
        (task("sock: E6-J10"), "no cell J10"),
        (task("sock: E6-J8, 80x50 mm"), "'80x50 mm' is not understood"),
        (task("sock: 12,5 cm ahead, 3 cm left"), "not understood"),
        (task("sock: 20 cm ahead"), "both ahead and to the side"),
        (task("sock: 150-250 ahead, 0 left"), "Give lengths in centimetres"),
        (task("sock: E6; Sock: F8"), "the same name"),
        (task("; ".join(f"cube {n}: A1-N9" for n in range(13))), "over 12 objects"),
        (task("sock: E6-J8" + " " * 2000), "over 2000 characters"),
        (task("sock: E6-J6, 8x5 cm"), "5 cm deep and the object needs 8 cm"),
        (task("cube: E6-J6, turn any"), "when turned by"),
        (task("a: E6-F6; b: E6-F6; c: E6-F6"), "too little room to keep 1 cm from"),
        (task("sock: G2"), "from the robot's base"),
        (task(instruction=" "), "instruction is empty"),
        (task(trials=10**9), "at most 20,000 trials"),
        (task() | {"protocol.path": "prompts.csv"}, "only one of them"),
    ],
)
def test_a_doubtful_task_names_the_cause_and_freezes_nothing(tmp_path, settings, cause):
    with pytest.raises(ProctorError, match=re.escape(cause)):
        proctor.plan(tmp_path / "study", (), settings)
    assert not (tmp_path / "study").exists()


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(2, 8), st.integers(2, 6), st.sampled_from(["0", "90", "any", "10-32"]), st.booleans()
        ),
        min_size=1,
        max_size=3,
    ),
    st.integers(0, 99),
)
def test_objects_stay_in_their_regions_and_never_overlap(objects, seed):
    text = "; ".join(
        f"thing {n}: {'D5-K9' if in_cells else '12.3-30 ahead, 3.1 left to 22 right'}, {a}x{b}, turn {turn}"
        for n, (a, b, turn, in_cells) in enumerate(objects)
    )
    regions = parse_regions(text)
    assert parse_regions("; ".join(map(str, regions))) == regions
    for layout in drawn(text, 8, seed):
        corners_cm = [100 * np.array(footprint(placed).corners()) for placed in layout]
        for placed, region, corners in zip(layout, regions, corners_cm, strict=True):
            low, high = np.transpose([region.ahead_cm, region.left_cm])
            assert ((low - 1e-4 <= corners) & (corners <= high + 1e-4)).all()
            assert region.turn_deg[0] <= placed.yaw_deg <= region.turn_deg[1]
        outlines = [Polygon([*corners, corners[0]]) for corners in corners_cm]
        assert not any(first.intersects_path(second) for first, second in combinations(outlines, 2))


def test_every_prefix_is_better_spread_than_random_places_and_objects_are_independent():
    """SciPy's centred discrepancy is not the one that the sampler lowers."""
    text = "a: 10-34 ahead, 5-29 left; b: 10-34 ahead, 5-29 right"
    centres = np.array(
        [[[(p.x_m, abs(p.y_m)) for p in both] for both in drawn(text, 40, s)] for s in range(10)]
    )
    unit = (centres - (0.1175, 0.0675)) / 0.205
    for count in range(6, 41):
        at_random = ((5 / 4) ** 2 - (13 / 12) ** 2) / count
        assert np.mean([qmc.discrepancy(points[:count, 0]) for points in unit]) < 0.6 * at_random
    correlations = [np.corrcoef(points.reshape(40, 4).T)[:2, 2:] for points in unit]
    assert np.abs(correlations).mean() < 0.2


def test_a_seed_gives_the_same_positions_in_every_release():
    socks = [(sock.x_m, sock.y_m, sock.yaw_deg) for _, sock in drawn(SOCK, 3)]
    assert socks == [(0.205, 0.035, -35.0), (0.235, -0.06, 15.0), (0.225, 0.055, -45.0)]
    assert drawn(SOCK, 3, seed=1) != drawn(SOCK, 3)


def test_next_weeks_study_runs_the_same_positions_in_the_same_order(tmp_path):
    proctor.plan(tmp_path / "short", ["a=still", "b=still"], task(trials=6))
    proctor.plan(tmp_path / "long", ["c=still"], task(trials=11))
    short, long = (Study.open(tmp_path / name).snapshot() for name in ("short", "long"))
    assert list(short.trials) == list(long.trials[:6])
    assert [trial.id for _, trial in schedule(long.trials, ["c"], 0, 1)] == [t.id for t in long.trials]
    assert [trial for _, trial in schedule(short.trials, "ab", 0, 1)][::2] == list(short.trials)


def test_demonstrations_use_the_regions_but_not_the_trials_positions():
    protocol = open_protocol(resolve(task()))
    trials, demonstrations = protocol.plan().trials, protocol.demonstration_plan().trials
    assert len(demonstrations) == 8
    assert not [shown for shown in demonstrations if places(shown) in map(places, trials)]


def test_the_twin_has_only_the_named_objects():
    protocol = open_protocol(resolve(task()))
    trial = protocol.plan().trials[0]
    model = mujoco_model.build(protocol.arm_rules().scene(trial))
    assert model.nbody == mujoco_model.build(None).nbody + 2
    assert model.body_pos[-2:, :2] == pytest.approx(np.array([place[1:3] for place in places(trial)]))


def test_a_sheet_gives_positions_by_row_family_or_task(tmp_path):
    rows = ['Tidy,a,Dim,k,"sock: E6-J8\ncup: L7"', "Tidy,b,Lit,k,", "Tidy,c,Dim,m,", "Wipe,d,Dim,n,-"]
    text = "\n".join(["Task,Prompt,Condition,Family,Start positions", *rows])
    study, _ = planned(tmp_path, text, "protocol.positions=sponge: F7")
    a, b, c, d = map(places, study.trials)
    assert a == b
    assert [place[0] for place in c] == ["cup", "sock"]
    assert d == [("sponge", 0.225, -0.075, 0)]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,k,left", "line 2: cannot read the start positions"),
        ("a,k,sock: E6\nb,k,sock: E7", "share a scene"),
        ("a,k,sock: E6\nb,m,sock: E7\nc,n,", "sheet-002 has no start positions"),
    ],
)
def test_a_doubtful_column_names_the_cause(tmp_path, rows, cause):
    with pytest.raises(ProctorError, match=cause):
        planned(tmp_path, f"Prompt,Family,Start Positions\n{rows}\n")


def test_a_study_from_before_positions_ignores_that_column_and_keeps_its_bowl(tmp_path):
    (tmp_path / "p.csv").write_text("Prompt,Start positions\nGo,left\n")
    frozen = resolve(["protocol=sheet", f"protocol.path={tmp_path / 'p.csv'}"]).model_dump(mode="json")
    for key in ("instruction", "positions", "bowl"):
        del frozen["protocol"][key]
    del frozen["protocol"]["columns"]["positions"]
    protocol = open_protocol(resolve(frozen=frozen))
    (trial,) = protocol.plan().trials
    assert (trial.tags, trial.setup) == ({}, {})
    assert protocol.arm_rules().scene(trial).bowl


@pytest.mark.slow
@pytest.mark.parametrize("own", [True, False])
def test_a_study_shows_where_a_policy_fails_and_no_word_of_spa_bench(tmp_path, own, capsys):
    study = tmp_path / "study"
    overrides = task() if own else {"protocol": "pick_place", "protocol.trials": 8}
    proctor.plan(study, ["a=still", "b=still"], overrides)
    snapshot = Study.open(study).snapshot()
    with Study.open(study).writing() as store:
        for policy, trial in schedule(snapshot.trials, "ab", 0, 1):
            success = policy == "a" or places(trial)[-1][2] >= 0
            mode = "" if success else "misplaced"
            verdict = Verdict(success=success, failure_mode=mode, author="operator-1", author_kind="person")
            store.add(store.start_attempt(policy, trial.id), verdict)
    plan_command(study)
    status_command(study)
    folder = proctor.report(study).index.parent
    files = [study / "plan.csv", *folder.glob("*.csv"), *folder.rglob("*.tex")]
    page = re.sub(
        r"(?s)<(style|script(?! type=\"application/json)).*?</(style|script)>",
        "",
        (folder / "index.html").read_text(),
    )
    shown = "\n".join([capsys.readouterr().out, page, *(path.read_text() for path in files)])
    codebook = snapshot.manifest.report.vocabulary.codebook.model_dump_json()
    assert "Wrong position" in shown
    assert not re.findall(rf"(?i).{{0,40}}(?:{SPA_BENCH_WORDS}|concept).{{0,40}}", shown + codebook)
    if own:
        assert not re.findall(r"(?i).{0,40}(?:\bsheet|bowl|standard trials|on all trials).{0,40}", shown)
        assert "By start position" in page
        failed = [row for row in table(folder / "results.csv") if row["success"] == "0"]
        assert failed
        assert all(float(row["sock_left_cm"]) < 0 and "right" in row["sock_start"] for row in failed)
        assert min(float(row["sock_left_cm"]) for row in table(study / "plan.csv")) < 0


def test_the_pages_own_text_has_no_word_of_spa_bench():
    pages = [path for path in (ROOT / "proctor/console/static").rglob("*") if path.suffix in (".js", ".html")]
    assert pages
    assert not [path for path in pages if re.search(rf"(?i){SPA_BENCH_WORDS}", path.read_text())]


def test_the_twin_names_pick_and_place_failures_by_the_general_modes(tmp_path, monkeypatch):
    events = [FailureEvent(0, "spatial_outcome", "Beside the bowl."), FailureEvent(1, "timeout", "Late.")]
    monkeypatch.setattr(FailureDiagnosis, "events", lambda self: events)
    short = {"protocol.trials": 1, "protocol.time_limit_s": 0.1, "record": False}
    proctor.run(tmp_path, ["still"], {"protocol": "pick_place", **short})
    study = Study.open(tmp_path).snapshot()
    assert (study.attempts[0].verdict.failure_mode, study.attempts[0].verdict.flags) == (
        "misplaced",
        ("timeout",),
    )
    modes = {mode.id for mode in study.manifest.report.vocabulary.failure_modes}
    assert modes >= {"no_action", "grasp", "drop", "misplaced", "release", "drift", "timeout", "other"}
