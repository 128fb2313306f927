"""Each stored format, as a later Proctor might have left it."""

import json
import re

import h5py
import pytest

import proctor
from proctor.datasets import layout
from proctor.datasets.joint_log import JointLogInfo
from proctor.eval_protocols.campus.qa.questions import Question
from proctor.study.folder import Study
from proctor.study.served import read_served
from tests.promises.commands import refused
from tests.promises.kinds import ARMS, STUDIES
from tests.promises.mishaps import contents, make_newer, rewrite

pytestmark = pytest.mark.slow

NEWER = "format version 2.*reads up to 1.*Upgrade Proctor"


def every_command(kind, root):
    export = root.with_name("exported")
    return (
        proctor.status,
        proctor.report,
        proctor.label,
        kind.resume,
        lambda root: proctor.export(root, export),
    )


def check_refused(root, commands, words=NEWER):
    before = contents(root)
    for command in commands:
        with refused(words):
            command(root)
    assert contents(root) == before


@pytest.mark.parametrize("name", STUDIES)
def test_a_manifest(kind, root):
    text = (root / "study.yaml").read_text()
    (root / "study.yaml").write_text(
        re.sub(r"format_version: \d", "format_version: 99\nnovelty: true", text, count=1)
    )
    check_refused(root, every_command(kind, root), r"format version 99.*reads up to \d.*Upgrade Proctor")


@pytest.mark.parametrize("name", ["sheet"])
@pytest.mark.parametrize("table", ["trials", "policies", "recordings", "verdicts", "amendments", "manifests"])
def test_a_record_that_it_added_to_an_older_study(kind, root, table):
    rewrite(root, table, '{"', '{"novelty":true,"')
    check_refused(root, every_command(kind, root), r"cannot read \(\w+.*novelty\).*Upgrade Proctor")


@pytest.mark.parametrize("name", ["pick_place", "campus_qa"])
def test_a_trace(root):
    with h5py.File(min(root.rglob("*.h5")), "r+") as trace:
        trace.attrs["format_version"] = 2
    check_refused(root, [proctor.report])


@pytest.mark.parametrize("name", [*ARMS, "collecting"])
def test_a_dataset(kind, root):
    out = root.with_name("out")
    make_newer(kind.episodes(root) / layout.MANIFEST)
    check_refused(root, [kind.resume])
    tools = [
        proctor.verify_dataset,
        *(lambda d, f=f: f(d, out) for f in (proctor.trim_dataset, proctor.export_hdf5)),
    ]
    check_refused(kind.episodes(root), tools)


@pytest.mark.parametrize("name", ["collecting"])
@pytest.mark.parametrize(("file", "latest"), [("plan.json", 2), ("takes/1.json", 1)])
def test_the_records_of_a_collection(kind, root, file, latest):
    make_newer(root / layout.COLLECTION / file, latest + 1)
    check_refused(root, [kind.resume], f"format version {latest + 1}.*reads up to {latest}.*Upgrade Proctor")


def test_a_question_a_joint_log_and_what_servers_said(begun, tmp_path):
    [trial, *_], newer = Study.open(begun("campus_qa")).snapshot().trials, {"format_version": 2, "novelty": 1}
    with refused(NEWER):
        Question.model_validate(trial.setup | newer)
    with refused(NEWER):
        JointLogInfo.model_validate(newer)
    (tmp_path / "servers.json").write_text(json.dumps(newer))
    check_refused(tmp_path, [read_served])
