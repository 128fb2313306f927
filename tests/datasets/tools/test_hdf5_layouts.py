"""robomimic's layout as each of its users writes it, and the variants of ALOHA's."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import proctor
from proctor.datasets.tools import aloha
from proctor.datasets.tools.source import Dataset, numbers
from proctor.datasets.tools.video_index import read_video_index
from tests.datasets.tools.test_hdf5 import ORANGE, replace_array, write_aloha

CORNER = np.zeros((32, 48, 3), np.uint8)
CORNER[:16, :16] = ORANGE


def ramp(width, start):
    return start + np.arange(6.0 * width).reshape(6, width)


def write_demos(path, observations, attributes, demos=(0,), **each):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update({k: json.dumps(v) for k, v in attributes.items()})
        for number in demos:
            demo = file["data"].create_group(f"demo_{number}")
            demo.attrs.update(num_samples=6, **each)
            demo.update(actions=ramp(7, number), states=ramp(9, 0), dones=np.uint8([0] * 5 + [1]))
            demo.update({f"obs/{name}": values for name, values in observations.items()})
    return path


def imported(source, out, **options):
    """The notes, the dataset, and each episode's rows and last picture."""
    notes = "\n".join(proctor.import_hdf5(source, out, **options).notes)
    dataset, episodes = Dataset.open(out), []
    for episode, rows in dataset.read():
        span = next(iter(episode.videos.values()))
        video = read_video_index(out, span.file)
        [frame] = video.pictures(video.first(span) + 5, 1)
        episodes.append((rows, frame.to_ndarray(format="rgb24")))
    return notes, dataset, episodes


@pytest.mark.slow
def test_libero(tmp_path, out, stock):
    observed = {"ee_states": ramp(6, 100), "gripper_states": ramp(2, 200), "joint_states": ramp(7, 300)}
    observed |= {"agentview_rgb": [CORNER[::-1, ::-1]] * 6, "agentview_depth": np.ones((6, 32, 48, 1))}
    for name, task in {"a": "open the drawer", "b": '"close the drawer"'}.items():
        settings = {"type": 1, "env_kwargs": {"control_freq": 20, "robots": ["Panda"]}}
        attributes = {"env_args": settings, "problem_info": {"language_instruction": task}}
        with h5py.File(write_demos(tmp_path / f"{name}.hdf5", observed, attributes, (2, 10)), "a") as file:
            file["data"].attrs["macros_image_convention"] = "opengl"
    notes, dataset, _ = imported(tmp_path, out)
    assert "180 degrees" in notes
    assert "obs/agentview_depth, states" in notes
    assert (dataset.info.fps, dataset.info.robot_type, dataset.simulated) == (20, "Panda", True)
    assert [each.listed["source_file"] for each in dataset.episodes()][1:3] == [
        "a.hdf5/demo_10",
        "b.hdf5/demo_2",
    ]
    item = stock(out)[23]
    assert (item["task"], item["next.done"], item["action"].tolist()) == (
        "close the drawer",
        1,
        [*ramp(7, 10)[5]],
    )
    assert item["observation.state"].tolist() == [*ramp(6, 100)[5], *ramp(2, 200)[5]]
    assert item["obs.joint_states"].tolist() == [*ramp(7, 300)[5]]
    assert item["observation.images.agentview"][:, 8, 8].numpy() * 255 == pytest.approx(ORANGE, abs=6)
    assert not proctor.verify_dataset(out).errors


def test_robocasa_keeps_true_poses_from_the_policy(tmp_path, out):
    observed = {
        "robot0_eef_pos": ramp(3, 0),
        "robot0_eef_quat": ramp(4, 0),
        "robot0_gripper_qpos": ramp(2, 0),
    }
    observed |= {"object": ramp(10, 0), "robot0_eye_in_hand_image": [CORNER] * 6}
    path = write_demos(tmp_path / "demo.hdf5", observed, {}, ep_meta=json.dumps({"lang": "Boil it."}))
    with pytest.raises(proctor.ProctorError, match="--fps"):
        proctor.import_hdf5(path, out)
    _, dataset, [(_, pixels)] = imported(path, out, fps=20)
    learned = {key: feature.shape for key, feature in dataset.info.features.items() if "observation" in key}
    assert learned == {"observation.state": (9,), "observation.images.robot0_eye_in_hand": (32, 48, 3)}
    assert dataset.tasks == ["Boil it."]
    assert pixels[8, 8] == pytest.approx(ORANGE, abs=6)


def test_isaac_lab_leaves_out_failed_and_empty_demonstrations(tmp_path, out):
    observed = {"joint_pos": ramp(6, 0), "actions": ramp(7, 0), "front": [CORNER] * 6}
    settings = {"env_args": {"type": 2, "sim_args": {"dt": 0.0083333, "decimation": 4}}}
    with h5py.File(
        path := write_demos(tmp_path / "d.hdf5", observed, settings, range(3), success=True), "a"
    ) as file:
        file["data/demo_0"].attrs["success"] = False
        del file["data/demo_2/actions"]
    notes, dataset, [(rows, _)] = imported(path, out, instruction="Lift it.")
    assert "marked as failures: 1, such as demo_0" in notes
    assert "have no actions: 1, such as demo_2" in notes
    assert dataset.info.fps == 30
    assert np.array_equal(numbers(rows, "action"), ramp(7, 1))
    assert np.array_equal(numbers(rows, "observation.state"), ramp(6, 0))


def test_a_sound_file_that_cannot_be_imported_is_not_called_broken(tmp_path, out):
    with h5py.File(tmp_path / "maniskill.h5", "w") as file:
        file["traj_0/actions"] = ramp(7, 0)
    write_demos(tmp_path / "raw.hdf5", {}, {})
    for name, message in {"maniskill.h5": "holds traj_0", "raw.hdf5": "dataset_states_to_obs"}.items():
        with pytest.raises(proctor.ProctorError, match=message) as refusal:
            proctor.import_hdf5(tmp_path / name, out, fps=20, instruction="Go.")
        assert "Mend" not in str(refusal.value)


def ragged_jpegs(file):
    del file["observations/images/cam_high"]
    array = file.create_dataset("observations/images/cam_high", (6,), h5py.vlen_dtype(np.uint8))
    for row in range(6):
        array[row] = np.frombuffer(aloha.to_jpeg(CORNER), np.uint8)


def pictures(one):
    return replace_array("observations/images/cam_high", np.array([one] * 6))


def beside(name, content):
    def change(file):
        (path := Path(file.filename).parent / name).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(content))

    return change


@pytest.mark.parametrize(
    ("store_pictures", "store_instruction"),
    [
        (ragged_jpegs, lambda file: file.update(language_raw=["Fold it."])),
        (pictures(aloha.to_jpeg(CORNER)), lambda file: file.update(instruction="Fold it.")),
        (
            pictures(CORNER.transpose(2, 0, 1)),
            lambda file: file.attrs.update(language_instruction=b"Fold it."),
        ),
        (
            pictures(np.dstack([CORNER, CORNER[..., 0]])),
            beside("../instructions/episode0.json", {"seen": ["Fold it."]}),
        ),
        (pictures(CORNER), beside("expanded_instruction_gpt-4-turbo.json", {"instruction": "Fold it."})),
    ],
)
def test_variants_of_aloha(tmp_path, out, store_pictures, store_instruction):
    (tmp_path / "in").mkdir()
    with h5py.File(write_aloha(tmp_path / "in/fold", 0), "a") as file:
        store_pictures(file)
        store_instruction(file)
        replace_array("observations/effort", np.full((6, 14), np.nan))(file)
    (tmp_path / "in/fold/._episode_0.hdf5").write_bytes(b"\0\5\26\7")
    notes, dataset, [(_, pixels)] = imported(tmp_path / "in", out, fps=50)
    assert dataset.tasks == ["Fold it."]
    assert "observation.effort" in notes
    assert pixels[8, 8] == pytest.approx(ORANGE, abs=8)
    assert pixels[24, 40].max() < 8
