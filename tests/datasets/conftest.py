import pytest

from proctor.datasets.recorder import Recorder
from tests.datasets.recordings import SPEC, stage


@pytest.fixture
def stock(monkeypatch, tmp_path):
    """Opens a dataset with stock LeRobot, and fails the test if that turns to the Hub."""
    import datasets
    from lerobot.datasets import dataset_metadata, lerobot_dataset

    def refuse(*_, **__):
        pytest.fail("LeRobot found the dataset incomplete and turned to the Hub")

    monkeypatch.setattr(dataset_metadata, "get_safe_version", refuse)
    monkeypatch.setattr(dataset_metadata, "snapshot_download", refuse)
    monkeypatch.setattr(lerobot_dataset, "snapshot_download", refuse)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda root, **options: lerobot_dataset.LeRobotDataset("local/episodes", root=root, **options)


@pytest.fixture
def recorded(tmp_path):
    """A dataset of attempts 0 to 3."""
    recorder = Recorder(tmp_path / "episodes", SPEC)
    for attempt in range(4):
        recorder.commit(stage(tmp_path, attempt))
    return tmp_path / "episodes"
