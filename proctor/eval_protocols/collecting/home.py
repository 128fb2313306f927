"""The home pose that was chosen for a dataset's demonstrations on a real arm."""

from collections.abc import Callable

from proctor.core import durable
from proctor.core.values import Frozen
from proctor.datasets import journal, layout
from proctor.eval_protocols.arm_setup import rig_spec
from proctor.eval_protocols.collecting.collection import Collection
from proctor.eval_protocols.config import StudyConfig
from proctor.eval_protocols.home import HomeQuestion, Pose, choose_home, with_home

_FILE = f"{layout.COLLECTION}/home.json"


class _HomeFile(Frozen):
    format_version: int = layout.FORMAT_VERSION
    pose: Pose


def with_the_datasets_home(
    collection: Collection, config: StudyConfig, ask: Callable[[HomeQuestion], Pose]
) -> StudyConfig:
    """The config, with a home for each joint. A person is asked until the dataset has an episode."""
    spec, path = rig_spec(config), collection.root / _FILE
    if spec.has_truth or spec.has_home:
        return config
    if not path.exists() or not (collection.kept or collection.undecided):
        durable.write_text(path, _HomeFile(pose=choose_home(config, (), ask)).model_dump_json())
    return with_home(config, journal.read(_HomeFile, path).pose)
