import pytest
import yaml


@pytest.fixture
def policy_file(tmp_path):
    def write(name, **settings):
        path = tmp_path / f"{name}.yaml"
        path.write_text(yaml.safe_dump(settings))
        return str(path)

    return write
