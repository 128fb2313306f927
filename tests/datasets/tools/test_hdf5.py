import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import proctor
from proctor.datasets import layout
from proctor.datasets.tools.source import Dataset
from tests.datasets.recordings import frame_id, number_in, step
from tests.datasets.tools.makers import CUTS, EVERY_ROW, LENGTHS, action_of, assert_shows

ORANGE = (200, 90, 30)


def write_aloha(folder, number, jpeg=False, joints=14):
    """As ALOHA's recorder does: no rate and no instruction, and RGB handed to OpenCV as it is."""
    folder.mkdir(exist_ok=True)
    rng, pixels = np.random.default_rng(number), np.full((32, 48, 3), ORANGE, np.uint8)
    with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
        file.attrs["sim"] = False
        for name in ("observations/qpos", "observations/qvel", "observations/effort", "action"):
            file[name] = rng.normal(size=(6, joints))
        if jpeg:
            import cv2

            file.attrs["compress"] = True
            pixels = np.pad(cv2.imencode(".jpg", pixels)[1].ravel(), (0, 50))
        file["observations/images/cam_high"] = np.stack([pixels] * 6)
    return folder / f"episode_{number}.hdf5"


@pytest.mark.slow
@pytest.mark.parametrize("compress", [False, True], ids=["raw", "jpeg"])
def test_a_round_trip_keeps_states_and_actions_exactly(either, tmp_path, out, stock, compress):
    proctor.export_hdf5(either, tmp_path / "hdf5", compress=compress)
    proctor.import_hdf5(tmp_path / "hdf5", out)
    assert_shows(stock(out), EVERY_ROW)
    before, after = (json.loads((root / layout.INFO).read_text()) for root in (either, out))
    assert (after["fps"], after["robot_type"]) == (before["fps"], before["robot_type"])
    assert after["features"]["action"] == before["features"]["action"]
    assert Dataset.open(out).simulated is Dataset.open(either).simulated
    assert "observation.velocity" not in after["features"]
    assert not proctor.verify_dataset(out, decode=True).errors


@pytest.mark.parametrize("compress", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_export_reads_as_act_reads_it(ours, tmp_path, out, compress):
    proctor.trim_dataset(ours, tmp_path / "trimmed")
    proctor.export_hdf5(tmp_path / "trimmed", out, compress=compress)
    ticks = range(CUTS[0], LENGTHS[0])
    with h5py.File(out / "episode_0.hdf5") as file:
        assert (file.attrs["sim"], file.attrs["compress"]) == (True, compress)
        assert np.array_equal(file["/action"], [action_of(0, tick) for tick in ticks])
        assert np.array_equal(file["/observations/qpos"], [step(0, t).observation.joints for t in ticks])
        assert file["/observations/qvel"][3, 1] == 30
        for row, tick in enumerate(ticks):
            pixels = file["/observations/images/middle"][row]
            if compress:
                import cv2

                assert bytes(pixels[: int(file["/compress_len"][0, row])]).endswith(b"\xff\xd9")
                pixels = cv2.imdecode(pixels, 1)
            assert number_in(pixels.transpose(2, 0, 1) / 255) == frame_id(0, tick, "middle")
            assert pixels[32, 85] == pytest.approx(ORANGE, abs=6)


@pytest.mark.slow
@pytest.mark.parametrize("jpeg", [False, True], ids=["raw", "jpeg"])
def test_alohas_own_files(tmp_path, out, stock, jpeg):
    paths = [write_aloha(tmp_path / "aloha", number, jpeg) for number in (2, 10)]
    proctor.import_hdf5(tmp_path / "aloha", out, fps=50, instruction="Fold the towel.")
    item = stock(out)[8]
    assert item["task"] == "Fold the towel."
    assert item["observation.images.cam_high"][:, 9, 9].numpy() * 255 == pytest.approx(ORANGE, abs=6)
    assert pq.read_table(out / layout.listing_path(0))["source_file"].to_pylist() == [p.name for p in paths]
    proctor.export_hdf5(out, tmp_path / "again")
    with h5py.File(paths[1]) as before, h5py.File(tmp_path / "again" / "episode_1.hdf5") as after:
        for name in ("observations/qpos", "observations/qvel", "observations/effort", "action"):
            assert after[name].dtype == np.float64
            assert np.array_equal(after[name], before[name])


def replace_array(name, values):
    def change(file):
        del file[name]
        if values is not None:
            file[name] = values

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replace_array("action", None), "no /action"),
        (replace_array("observations/qpos", np.zeros((5, 14))), "not 6 rows"),
        (replace_array("observations/qpos", np.full((6, 14), np.nan)), "not finite"),
        (replace_array("observations/qpos", np.zeros((6, 7))), "differs from episode_0"),
        (replace_array("observations/images/cam_high", np.zeros((6, 32, 48, 3), "f4")), "height x width x 3"),
        (replace_array("observations/images/cam_high", np.zeros((6, 99), "u1")), "not a picture"),
        (lambda file: file.attrs.update(fps=30), "its rate is 30"),
    ],
)
def test_a_bad_file_is_named(tmp_path, out, change, message):
    paths = [write_aloha(tmp_path / "aloha", number) for number in range(2)]
    with h5py.File(paths[1], "r+") as file:
        change(file)
    with pytest.raises(proctor.ProctorError, match=f"episode_1.hdf5.*{message}"):
        proctor.import_hdf5(tmp_path / "aloha", out, fps=50, instruction="Fold the towel.")
    assert not out.exists()


def test_neither_rate_nor_instruction_is_guessed(tmp_path, out):
    path = write_aloha(tmp_path / "aloha", 0)
    with pytest.raises(proctor.ProctorError, match="--fps"):
        proctor.import_hdf5(path, out, instruction="Fold the towel.")
    with pytest.raises(proctor.ProctorError, match="--instruction"):
        proctor.import_hdf5(path, out, fps=50)


def test_options_that_the_files_overrule_are_not_passed_over_in_silence(tmp_path, out):
    write_aloha(tmp_path / "aloha", 0)
    with h5py.File(write_aloha(tmp_path / "aloha", 1), "a") as file:
        file.attrs.update(fps=50, instruction="Open the jar.")
    with pytest.raises(proctor.ProctorError, match="its rate is 50"):
        proctor.import_hdf5(tmp_path / "aloha", out, fps=30, instruction="Fold the towel.")
    written = proctor.import_hdf5(tmp_path / "aloha", out, fps=50, instruction="Fold the towel.")
    assert "own instruction in episode 1." in written.notes[0]
