import shlex

from typer.testing import CliRunner

import proctor
from proctor.cli.dataset import app
from proctor.core.progress import Progress
from proctor.datasets import layout


def test_each_command_in_turn(ours, copy, tmp_path, monkeypatch):
    root = copy(ours)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "masks.csv").write_text("episode,instruction\n2,Put the closed brown cup in the bowl\n")

    def run(line, exit_code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    assert "4 episodes of 85 frames: 0 errors" in run("verify copy --decode")
    assert "Episodes 0,3: cannot read" in run("audit copy", exit_code=1)
    run("relabel copy masked --sheet masks.csv")
    assert "ERROR    Episode 2: 'Put the closed brown cup" in run("audit masked", exit_code=2)
    assert "Cut 25 idle frames" in run("trim masked trimmed --keep 2 --threshold 3")
    assert "Wrote 2 episodes of 27 frames" in run("merge trimmed few --episodes 0-2 --drop 2 --camera wrist")
    run("export few hdf5 --compress")
    assert "Wrote 2 episodes of 27 frames" in run("import hdf5 back")
    (root / layout.video_path(3, "wrist")).unlink()
    assert "ERROR    Episode 3: videos/" in run("verify copy", exit_code=2)


def test_a_callback_gets_progress_events_unless_it_can_take_two_counts(ours):
    events, counts, anything = [], [], []
    proctor.verify_dataset(ours, on_progress=events.append)
    proctor.verify_dataset(ours, on_progress=lambda done, total=None: counts.append((done, total)))
    proctor.verify_dataset(ours, on_progress=lambda *arguments: anything.append(arguments))
    assert events == [Progress(done, 4) for done in (1, 2, 3, 4)]
    assert counts == anything == [(1, 4), (2, 4), (3, 4), (4, 4)]
