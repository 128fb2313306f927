"""Results and failure labels that were scored elsewhere, read into a study."""

from proctor.scoring.importing.importer import import_files
from proctor.scoring.importing.options import ImportOptions, SheetContents
from proctor.scoring.importing.rollouts import ImportedEpisode
from proctor.scoring.importing.summary import ImportSummary

__all__ = ["ImportOptions", "ImportSummary", "ImportedEpisode", "SheetContents", "import_files"]
