"""What to report, as data, so that a study reports without its protocol installed."""

from proctor.core.values import Frozen
from proctor.study.matrix import Matrix
from proctor.study.vocabulary import Vocabulary


class ReportSpec(Frozen):
    title: str
    vocabulary: Vocabulary
    matrices: tuple[Matrix, ...] = ()
