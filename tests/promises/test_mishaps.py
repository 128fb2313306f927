"""What befalls a folder in a lab. Each command then works, or gives the cause and the cure."""

import shutil
import sys
from contextlib import suppress
from itertools import count

import pytest

import proctor
from proctor import ProctorError
from proctor.study.folder import Study
from tests.promises.commands import EXPORTED, handles, labelling, linked_files, refused, save_a_label
from tests.promises.kinds import ARMS, JOURNEYS, KINDS, STUDIES, WITH_DICE
from tests.promises.mishaps import contents, cut_short, disk_full_after, read_only, rewrite

pytestmark = pytest.mark.slow


def across(names):
    return pytest.mark.parametrize("name", list(names))


@across(["dice", *JOURNEYS, "collecting dice"])
def test_a_full_disk_is_explained_and_costs_neither_a_result_nor_a_retry(name, kind, root, tmp_path):
    whole = shutil.copytree(root, tmp_path / "whole")
    kind.resume(whole)
    before, after = kind.saved(root), kind.saved(whole)
    # Arms share their writes, so the cheapest takes every moment. Journeys do too, and take a third each.
    first, step = (0, 1) if name == "dice" else (list(WITH_DICE).index(name) % 3, 3)
    for syncs in count(first, step):
        copy = shutil.copytree(root, tmp_path / str(syncs))
        try:
            with disk_full_after(syncs, room_bytes=syncs % 2 * 500):
                kind.resume(copy, limit=1)
            break
        except ProctorError as error:
            told = str(error)
        assert "free space" in told
        assert before.items() <= kind.saved(copy).items()
        assert kind.resume(copy) == 0
        assert kind.saved(copy) == after
    assert syncs > 4


@across(KINDS)
def test_a_disk_that_fills_as_the_plan_is_frozen_leaves_nothing_in_the_way(name, kind, begun, tmp_path):
    saved, root = kind.saved(begun(name)), tmp_path / "study"
    with disk_full_after(1), refused("free space"):
        kind.begin(root, limit=1)
    assert kind.begin(root, limit=1) == 3
    assert kind.saved(root).items() < saved.items()


@across(["campus_qa"])
def test_a_report_and_an_export_on_a_full_disk_say_so_and_can_be_repeated(root, tmp_path):
    proctor.report(root)
    for write in (lambda: proctor.report(root), lambda: proctor.export(root, tmp_path / "exported")):
        with disk_full_after(0), refused("free space"):
            write()
        write()


@across(KINDS)
def test_a_second_writer_is_refused_while_the_first_runs_and_a_reader_or_a_rater_is_not(name, kind, root):
    def intrude(progress):
        if progress.done == 1:
            before = contents(root)
            with refused("Another Proctor.*Stop it"):
                kind.resume(root)
            if name in STUDIES:
                assert proctor.status(root).total.scored == 3
                with refused("Another Proctor"):
                    proctor.amend(root, withdraw_policies=kind.policies, reason="It is slow.")
            intrusions.append(contents(root) == before)
            if name in ARMS:
                with labelling(root) as page:
                    assert save_a_label(page).is_success

    intrusions = []
    assert kind.resume(root, on_progress=intrude) == 0
    assert intrusions == [True]
    assert name not in ARMS or len(Study.open(root).snapshot().label_log) == 1


@across(KINDS)
def test_a_read_only_folder_is_read_and_never_written(name, kind, root, tmp_path):
    before = contents(root)
    with read_only(root):
        with refused("Cannot write to.*permissions.*copy"):
            kind.resume(root)
        if name in STUDIES:
            assert proctor.status(root).total.scored == 2
            links = linked_files(proctor.report(root, out=tmp_path / "report"))
            assert [link.is_file() for link in links] == [True, True]
        if name in ("campus_nav", "cityarena"):
            with labelling(root) as page:
                assert "Cannot write to" in save_a_label(page).json()["detail"]
        if name not in JOURNEYS:
            assert not proctor.verify_dataset(kind.episodes(root)).errors
        if name in ARMS:
            with labelling(root) as page:
                assert page.get(f"/rollouts/{handles(page)[0]}/videos/0").is_success
                assert "Cannot write to" in save_a_label(page).json()["detail"]
        if name in EXPORTED:
            assert proctor.export(root, tmp_path / "exported").trials == 4
        if name == "campus_qa":
            with refused("Cannot write the report.*--out"):
                proctor.report(root)
    assert contents(root) == before


@across(KINDS)
def test_a_moved_folder_resumes_and_its_report_still_leads_to_its_files(name, kind, begun, root, tmp_path):
    report = proctor.report(root) if name in STUDIES else None
    assert not any(
        str(path).encode() in data for data in contents(root).values() for path in (root, begun(name))
    )

    moved = root.rename(tmp_path / "Prüfung #2 of 100%?")
    if report:
        links = linked_files(type(report)(moved / "report/index.html", report.headline))
        assert [link.is_file() and link.is_relative_to(moved) for link in links] == [True, True]
    assert kind.resume(moved) == 0
    assert kind.saved(begun(name)).items() < kind.saved(moved).items()
    assert not root.exists()
    if name in ARMS:
        with labelling(moved) as page:
            assert save_a_label(page).is_success


@across(KINDS)
def test_a_file_that_is_cut_short_is_named_and_its_result_still_counts(name, kind, root):
    video, trace = (min(root.rglob(pattern), default=None) for pattern in ("*.mp4", "*.h5"))
    for path in filter(None, (video, trace)):
        cut_short(path)

    if name in STUDIES:
        report = proctor.report(root)
        assert len((root / "report/results.csv").read_text().splitlines()) == 1 + 2
        for said in (" ".join(report.headline.conclusions), report.index.read_text()):
            assert f"cut short: 1 trace ({trace.relative_to(root)})" in said
            assert not video or f"cut short: 1 video ({video.relative_to(root)})" in said
    if name in ARMS:
        with labelling(root) as page:
            answers = [page.get(f"/rollouts/{handle}/videos/0").status_code for handle in handles(page)]
        assert sorted(answers) == [200, 404]
    told = []
    assert kind.resume(root, on_progress=told.append) == 0
    if video:
        assert any(str(video.relative_to(root)) in progress.notice for progress in told)
        assert {error.episodes for error in proctor.verify_dataset(kind.episodes(root)).errors} == {(0,)}


@across(STUDIES)
@pytest.mark.parametrize("file", ["study.sqlite", "study.yaml"])
def test_a_store_or_a_manifest_that_is_cut_short_stops_every_command(kind, root, file):
    cut_short(root / file)
    for command in (proctor.status, proctor.report, proctor.label, kind.resume):
        with refused(file):
            command(root)


@across(KINDS)
def test_a_frozen_plan_refuses_change_and_shows_it(name, kind, root):
    before = contents(root)
    with refused("is frozen.*seed: 0 -> 1"):
        kind.resume(root, ["seed=1"])
    assert contents(root) == before
    if name in STUDIES:
        rewrite(root, "trials", '"task":"', '"task":"easier ')
        for command in (proctor.status, proctor.report, proctor.label, kind.resume):
            with refused("not the one frozen"):
                command(root)


CANARY = "tests.promises.canary"


def edit_the_manifest(root, *changes):
    """In both of its copies, so that the study is as its sender froze it."""
    for (old, new), (old_json, new_json) in changes:
        text = (root / "study.yaml").read_text()
        assert old in text
        (root / "study.yaml").write_text(text.replace(old, new, 1))
        rewrite(root, "manifests", old_json, new_json)


@across(STUDIES)
def test_nothing_that_a_study_names_is_imported(name, kind, root, tmp_path):
    target = f"{CANARY}.sing"
    comma = "," if Study.open(root).snapshot().policies[0].config else ""
    rewrite(root, "policies", '"config":{', f'"config":{{"_target_":"{target}"{comma}')
    with suppress(ProctorError):
        kind.resume(root, limit=0)
    rewrite(root, "policies", f'"kind":"{kind.policies[0]}"', f'"kind":"{target}"')
    with refused("Unknown policy"):
        kind.resume(root)
    edit_the_manifest(
        root,
        (
            (f"    name: {name}\n", f"    name: {target}\n    _target_: {target}\n"),
            (f'"name":"{name}"', f'"name":"{target}","_target_":"{target}"'),
        ),
    )
    assert Study.open(root).manifest.config["protocol"]["_target_"] == target
    assert proctor.status(root).total.scored == 2
    if name in ("pick_place", "campus_qa"):
        proctor.report(root)
    if name in ARMS:
        with labelling(root) as page:
            assert save_a_label(page).is_success
    for command in (kind.resume, lambda root: proctor.export(root, tmp_path / "exported")):
        with refused("Unknown protocol"):
            command(root)

    with (root / "study.yaml").open("a") as manifest:
        manifest.write(f"seed: !!python/object/apply:importlib.import_module [{CANARY}]\n")
    with refused("not valid YAML"):
        proctor.status(root)
    assert CANARY not in sys.modules
