"""`proctor repair`."""

from pathlib import Path

from proctor.collection.dataset import read_plan, repair_collection
from proctor.core.errors import ProctorError
from proctor.engine.repair import plan_repair
from proctor.study.folder import Study
from proctor.training.run_folder import RunFolder


def repair(folder: str | Path) -> list[str]:
    """Mend a study, a collection or a training run that was copied while in use, so that it resumes.

    What does not fit the rest is moved to `.set_aside` in the folder, and nothing is deleted. Returns what
    was done, in sentences. The list is empty if nothing needed mending.
    """
    root = Path(folder)
    if Study.exists(root):
        return _repair_study(Study.open(root))
    if read_plan(root):
        return repair_collection(root)
    if (run := RunFolder(root)).exists():
        return run.repair()
    raise ProctorError(
        f"{root} is not a study, a collection or a training run. Give the folder that you gave to "
        "`proctor run`, `collect` or `train --out`."
    )


def _repair_study(study: Study) -> list[str]:
    if study.manifest.released:
        raise ProctorError(f"{study.root} is a released copy, which is never written to. Download it again.")
    told = study.salvage_store()
    with study.writing() as store:
        needed = plan_repair(study, store)
        return [*told, *(needed.carry_out() if needed.is_needed else ())]
