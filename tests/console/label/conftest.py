import shutil

import pytest

from proctor.study.folder import Study
from tests.console.label.studies import filmed_study, labelling


@pytest.fixture(scope="session")
def filmed(tmp_path_factory):
    return filmed_study(tmp_path_factory.mktemp("filmed") / "study")


@pytest.fixture
def study(filmed, tmp_path):
    return Study.open(shutil.copytree(filmed.root, tmp_path / "study"))


@pytest.fixture
def raters(study):
    with labelling(study) as opened:
        yield opened
