import csv
import sqlite3
from random import Random

import pytest

from proctor.core.errors import ProctorError
from proctor.study.folder import Study
from proctor.study.labels import Label
from proctor.study.manifest import Manifest
from proctor.study.records import PolicyEntry, Recording, Skip, Trial, Verdict, Void
from proctor.study.report_spec import ReportSpec
from proctor.study.vocabulary import Vocabulary

MANIFEST = Manifest(
    origin="planned",
    config={"protocol": {"limit_s": 60, "patience": float("inf")}, "runtime": {"port": 1}},
    report=ReportSpec(title="T", vocabulary=Vocabulary(tasks=(), conditions=(), failure_modes=())),
)
TRIAL = Trial(id="t", task="task", condition="id", instruction='=HYPERLINK("x")')


@pytest.fixture
def study(tmp_path):
    created = Study.create(tmp_path / "study", MANIFEST, [TRIAL], [PolicyEntry(name="p", kind="k")])
    with created.writing() as store:
        store.start_attempt("p", "t")
    return created


def verdict(success, kind, mode=""):
    return Verdict(success=success, author="a", author_kind=kind, failure_mode=mode)


def test_the_latest_verdict_counts_unless_undone_and_a_person_outranks_a_machine(study):
    with study.writing() as store:
        store.add(1, verdict(True, "simulator"))
        first = store.add(1, verdict(False, "person", "grasp"))
        second = store.add(1, verdict(False, "person", "drop"))
        store.add(1, verdict(False, "model", "drift"))
        assert store.attempts()[0].failure_mode == "drop"
        store.undo("verdicts", second, "a")
        assert store.attempts()[0].failure_mode == "grasp"
        store.undo("verdicts", first, "a")
        assert store.attempts()[0].failure_mode == "drift"


def test_a_models_label_yields_to_a_persons_verdict_and_a_persons_label_does_not(study):
    with study.writing() as store:
        store.add(1, verdict(False, "person", "grasp"))
        store.add(1, Label(failure_mode="drift", author="m", author_kind="model"))
        assert store.attempts()[0].failure_mode == "grasp"
        store.add(1, Label(failure_mode="drop", author="b", author_kind="person"))
        assert store.attempts()[0].failure_mode == "drop"


def test_a_void_attempt_is_not_scored_whatever_its_verdict(study):
    with study.writing() as store:
        store.add(1, verdict(True, "person"))
        store.add(1, Void(cause="operator", reason="wrong scene"))
    assert study.snapshot().remaining == {("p", "t")}


@pytest.mark.parametrize("statement", ["UPDATE attempts SET trial = 'x'", "DELETE FROM trials"])
def test_the_store_refuses_to_be_rewritten(study, statement):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sqlite3.connect(study.root / "study.sqlite").execute(statement)


def test_a_failed_transaction_leaves_nothing(study):
    def write_half():
        with study.writing() as store, store.transaction():
            store.add(1, verdict(True, "person"))
            store.start_attempt("nobody", "t")

    with pytest.raises(sqlite3.IntegrityError):
        write_half()
    assert not study.snapshot().scored


def test_a_prompt_stays_text_in_the_exported_plan(study):
    with (study.root / "plan.csv").open() as file:
        assert next(csv.DictReader(file))["instruction"] == "'" + TRIAL.instruction


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version: 1", "format_version: 99", "Upgrade Proctor"),
        ("plan_hash: ", "plan_hash: x", "not the one frozen"),
        ("limit_s: 60", "limit_s: 5", "config.protocol.limit_s: 60 -> 5"),
        ("judged_blind: false", "judged_blind: true", "judged_blind: False -> True"),
        ("title: T", "title: U", "report.title: 'T' -> 'U'"),
        ("seed: 0", "seed: 0\nseed: 1", "'seed' is given twice"),
        ("seed: 0", "seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(study, old, new, message):
    path = study.root / "study.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ProctorError, match=message):
        Study.open(study.root).snapshot()


def test_runtime_settings_may_be_edited(study):
    path = study.root / "study.yaml"
    path.write_text(path.read_text().replace("port: 1", "port: 2"))
    assert Study.open(study.root).snapshot().manifest.config["runtime"] == {"port": 2}


def test_creating_never_overwrites_results_or_other_files(study, tmp_path):
    with pytest.raises(ProctorError, match="already holds other files"):
        Study.create(tmp_path, MANIFEST)
    (study.root / "study.yaml").unlink()
    with pytest.raises(ProctorError, match="holds results"):
        Study.create(study.root, MANIFEST)


def test_a_creation_killed_before_its_manifest_can_be_repeated(tmp_path):
    Study.create(tmp_path, MANIFEST, [TRIAL])
    (tmp_path / "study.yaml").unlink()
    assert Study.create(tmp_path, MANIFEST, [TRIAL]).snapshot().trials == [TRIAL]


@pytest.mark.parametrize("seed", range(8))
def test_an_updated_snapshot_is_the_one_that_reading_everything_gives(tmp_path, seed):
    rng, trials = Random(seed), [Trial(id=f"t{n}", task="task", condition="id") for n in range(12)]
    policies = [PolicyEntry(name=name, kind="k") for name in "pq"]
    study, continued = Study.create(tmp_path / "study", MANIFEST, trials, policies), 0
    actions = {"go on": 24, "judge again": 1, "void": 1, "label": 1, "skip": 1, "undo": 1, "finish": 1}

    def act(store, now):
        unrecorded = [a.id for a in now.attempts if not a.recording]
        any_attempt, judgement = rng.choice(now.attempts or [None]), verdict(rng.random() < 0.5, "person")
        match rng.choices(list(actions), list(actions.values()))[0]:
            case "go on" if now.unjudged and rng.random() < 0.7:
                rng.choice([store.add, store.decide])(rng.choice(now.unjudged).id, judgement)
            case "go on" if unrecorded:
                store.add(rng.choice(unrecorded), Recording(duration_s=1, frames=rng.randrange(99)))
            case "go on":
                store.start_attempt(rng.choice("pq"), rng.choice(trials).id)
            case "judge again" if any_attempt:
                store.add(any_attempt.id, judgement)
            case "void" if any_attempt:
                store.decide(any_attempt.id, Void(cause="operator", reason="dark"))
            case "label" if any_attempt:
                store.add(any_attempt.id, Label(failure_mode="drop", author="b", author_kind="person"))
            case "skip":
                store.decide(None, Skip(scene="s", trials=(rng.choice(trials).id,), reason="r", author="a"))
            case "undo" if decision := store.last_decision():
                store.undo_decision(decision, "a")
            case "finish":
                store.finish("a")

    with study.writing() as store:
        snapshot = store.snapshot(MANIFEST, trials)
        for _ in range(40):
            for _ in range(rng.randint(1, 3)):
                act(store, store.snapshot(MANIFEST, trials))
            before, snapshot, whole = snapshot, store.updated(snapshot), store.snapshot(MANIFEST, trials)
            assert snapshot == whole
            for derived in ("scored", "remaining", "unjudged", "retries_used", "out_of_retries", "complete"):
                assert getattr(snapshot, derived) == getattr(whole, derived), derived
            if (new := snapshot.scored_since(before)) is not None:
                continued += 1
                assert new == [attempt for slot, attempt in whole.scored.items() if slot not in before.scored]
    assert 10 < continued < 40
