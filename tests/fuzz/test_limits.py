"""Each limit from both sides. Where the real figure would be costly to reach, it is lowered."""

import gzip
import io
import json
import struct
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import h5py
import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fastapi import APIRouter
from PIL import Image

import proctor
from proctor import ProctorError
from proctor.agents.models import open_model
from proctor.agents.prompts import PromptConfig, frozen_prompt_config
from proctor.console.server import Address, serve
from proctor.core import limits
from proctor.core.chat import Prompt, Turn
from proctor.core.errors import PolicyFaultError
from proctor.core.limits import Limit
from proctor.core.utils.files import read_json, read_yaml
from proctor.core.utils.pictures import DamagedPictureError, decoded
from proctor.core.utils.spreadsheets import read_sheet
from proctor.datasets.tools.metadata import COUNTERS, read_info
from proctor.datasets.tools.source import Dataset
from proctor.engine.overrides import overridden, resolve
from proctor.engine.protocol import open_protocol
from proctor.eval_protocols.campus.qa.runner import read_choice
from proctor.eval_protocols.cityarena.hub import read_rows
from proctor.policies.api_keys import Credentials
from proctor.policies.model_kinds import model_settings
from proctor.policies.remote import arrays
from proctor.policies.remote.transport import MismatchError
from proctor.sim.splat.scene.mask import is_painted
from tests.agents.scripted import Response, ScriptedServer, completion
from tests.datasets.tools import makers
from tests.datasets.tools.test_hdf5 import write_aloha
from tests.fuzz.mutations import from_file
from tests.scoring.importing.test_sheets import workbook

TASK = {"task_id": 1, "task_type": "counting", "prompt": "Count.", "initial_index": 0, "answer": "3"}


def sheet(path):
    return read_sheet(path, ["name"])


def prompt(path):
    return frozen_prompt_config({"prompt_file": path}, PromptConfig(prompt={"system": "a"}))


def png():
    file = io.BytesIO()
    Image.new("L", (8, 8), 128).save(file, "png")
    return file.getvalue()


@contextmanager
def refused_by(limit, error=ProctorError):
    with pytest.raises(error) as raised:
        yield
    assert limit.refusal("").strip(" .") in str(raised.value)


@pytest.fixture
def lower(monkeypatch):
    def to(name, most):
        limit = getattr(limits, name)
        monkeypatch.setattr(limits, name, Limit(most, "of them", limit.kind, limit.cure))
        return getattr(limits, name)

    return to


@pytest.fixture
def yaml_of(tmp_path):
    return lambda text: from_file(tmp_path / "lab.yaml", read_yaml)(text.encode())


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/formats.md").read_text()
    for name, limit in vars(limits).items():
        assert not isinstance(limit, Limit) or str(limit) in page, name


@pytest.mark.parametrize(
    ("name", "read", "content"),
    [
        ("SHEET_BYTES", sheet, b"name\npen"),
        ("YAML_BYTES", read_yaml, b"a: 1"),
        ("JSON_BYTES", read_json, b"{}"),
        ("PROMPT_BYTES", prompt, b"Go."),
        ("PICTURE_BYTES", is_painted, png()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_files_size(tmp_path, lower, name, read, content):
    with (tmp_path / "file").open("wb") as sparse:
        sparse.truncate(getattr(limits, name).most + 1)
    with refused_by(getattr(limits, name)):
        read(tmp_path / "file")
    limit, read = lower(name, len(content)), from_file(tmp_path / "file", read)
    read(content)
    with refused_by(limit):
        read(content + b" ")


def test_a_file_with_no_end():
    with refused_by(limits.PROMPT_BYTES):
        prompt(Path("/dev/zero"))


def test_cells_and_an_unpacked_workbook(tmp_path, lower):
    limit, read = lower("SHEET_CELLS", 4), from_file(tmp_path / "a.csv", sheet)
    assert len(read(b"name,count\npen,1\n").rows) == 1
    with refused_by(limit):
        read(b"name,count\npen,1\ncup\n")
    assert len(sheet(workbook(tmp_path, A=[["name"], *[["pen"]] * 3])).rows) == 3
    with refused_by(limit):
        sheet(path := workbook(tmp_path, A=[["name"], *[["pen"]] * 4]))
    with refused_by(lower("WORKBOOK_BYTES", path.stat().st_size)):
        sheet(path)


def test_yamls_nesting(yaml_of):
    assert json.dumps(yaml_of("[" * 50 + "]" * 50)) == "[" * 50 + "]" * 50
    chained = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(49))
    assert len(yaml_of(chained.rpartition("a49:")[0])) == 49
    for text in ("[" * 51 + "]" * 51, "- " * 10**5, chained):
        with refused_by(limits.YAML_LEVELS):
            yaml_of(text)
    with pytest.raises(ProctorError, match="names nothing that ends before it"):
        yaml_of("&a [*a]")


def test_yamls_aliases_count_as_what_they_stand_for(yaml_of):
    def tenfold(first, times):
        return f"- &a0 {first}\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(times))

    assert np.shape(yaml_of(tenfold("x", 5))[-1]) == (10,) * 5
    with refused_by(limits.YAML_VALUES):
        yaml_of(tenfold("x", 7))
    with refused_by(limits.YAML_BYTES):
        yaml_of(tenfold("x" * 1000, 5))


def test_nesting_in_json_and_overrides(tmp_path):
    with pytest.raises(ProctorError, match="recursion limit"):
        from_file(tmp_path / "a.json", read_json)(b"[" * 10**5)
    assert json.dumps(overridden({"a": 1}, [f"a={'[' * 20}{']' * 20}"])["a"]).count("[") == 20
    for override in (f"a={'[' * 21}{']' * 21}", f"+{'a.' * 21}a=1"):
        with refused_by(limits.OVERRIDE_LEVELS):
            overridden({"a": 1}, [override])


def test_a_count_of_trials():
    def settings(trials):
        return open_protocol(resolve(["protocol=pick_place", f"protocol.trials={trials}"])).config.protocol

    assert settings(100_000).trials == 100_000
    with pytest.raises(ProctorError, match=r"trials: .* less than or equal to 100000"):
        settings(100_001)


def test_a_pictures_pixels_are_counted_from_its_header():
    def claiming(width, height):
        header = b"IHDR" + struct.pack(">II", width, height) + png()[24:29]
        return png()[:12] + header + struct.pack(">I", zlib.crc32(header)) + png()[33:-20]

    with pytest.raises(DamagedPictureError):
        decoded(claiming(10_000, 8_000), "it")
    for size in ((10_000, 8_001), (10**6, 10**6)):
        with refused_by(limits.PICTURE_PIXELS):
            decoded(claiming(*size), "it")


def test_parquet_tasks(tmp_path, lower):
    def read(rows):
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
        return len(list(read_rows([tmp_path / "test.parquet"])))

    rows, unpacked = lower("TASK_ROWS", 20), lower("TASK_BYTES", 10_000)
    assert read([TASK] * 20) == 20
    with refused_by(rows):
        read([TASK] * 21)
    for copies, length in ((1, 10_000), (20, 1_000)):
        with refused_by(unpacked):
            read([TASK | {"prompt": "x" * length}] * copies)


def test_what_a_dataset_claims(tmp_path):
    def read(episodes, width):
        features = {key: {"dtype": "int64", "shape": [width]} for key in COUNTERS}
        info = {"codebase_version": "v3.0", "fps": 30, "total_episodes": episodes, "features": features}
        (tmp_path / "meta/info.json").write_text(json.dumps(info))
        return read_info(tmp_path)

    (tmp_path / "meta").mkdir()
    assert read(10**7, 10**5).total_episodes == 10**7
    with refused_by(limits.DATASET_EPISODES):
        read(10**7 + 1, 1)
    with refused_by(limits.FEATURE_VALUES):
        read(1, 10**5 + 1)


@pytest.mark.parametrize(
    ("name", "shape", "kind", "limit"),
    [
        ("action", (10**6 + 1, 14), "f4", limits.EPISODE_ROWS),
        ("observations/qpos", (6, 10**9), "f4", limits.ARRAY_BYTES),
        ("observations/images/cam_high", (6, 10**10), "u1", limits.ARRAY_BYTES),
        ("observations/images/cam_high", (6, 10**4, 10**4, 3), "u1", limits.PICTURE_PIXELS),
    ],
)
def test_what_an_hdf5_file_claims(tmp_path, name, shape, kind, limit):
    with h5py.File(path := write_aloha(tmp_path / "in", 0), "r+") as file:
        del file[name]
        file.create_dataset(name, shape, kind, chunks=True)
    with refused_by(limit):
        proctor.import_hdf5(path, tmp_path / "out", fps=50, instruction="Go.")


def test_a_datasets_rows(tmp_path, lower):
    dataset = Dataset.open(makers.record(tmp_path))
    lower("EPISODE_ROWS", max(makers.LENGTHS))
    assert len(list(dataset.read())) == len(makers.LENGTHS)
    with refused_by(lower("EPISODE_ROWS", max(makers.LENGTHS) - 1)):
        list(dataset.read())
    with refused_by(lower("TASK_BYTES", 10)):
        assert dataset.tasks


def test_a_servers_nesting():
    assert json.dumps(arrays.plain(arrays.unpack(b"\x91" * 50 + b"\x01"))).count("[") == 50
    for levels in (51, 1000):
        with refused_by(limits.SERVER_LEVELS, MismatchError):
            arrays.plain(arrays.unpack(b"\x91" * levels + b"\x01"))


@pytest.mark.slow
def test_a_models_reply_is_measured_as_it_unpacks(monkeypatch):
    body = json.dumps(completion("Yes.")).encode().ljust(10_000)
    limit, bodies = Limit(len(body), "of them", "a reply", "Say less."), [body + b" ", body]
    monkeypatch.setattr("proctor.agents.providers.sdk_models.MODEL_REPLY_BYTES", limit)
    question = Prompt("", (Turn("user", ("Well?",)),))
    packed = {"content-encoding": "gzip"}
    with ScriptedServer(lambda _: Response(200, gzip.compress(bodies.pop()), packed)) as server:
        settings = model_settings("openai-compatible", {"model": "m", "base_url": server.url, "retries": 0})
        with closing(open_model(*settings, Credentials())) as model:
            assert model.ask(question).text == "Yes."
            with refused_by(limit, PolicyFaultError):
                model.ask(question)


def test_a_model_that_loops_is_still_read():
    assert read_choice("The answer is A. " * 30_000 + "Answer: B", {"A": "1 m", "B": "2 m"}) == "B"


def test_a_pages_request():
    router, most = APIRouter(), limits.PAGE_MESSAGE_BYTES.most
    router.add_api_route("/labels", lambda: "saved", methods=["POST"])
    with serve("label", Address("127.0.0.1", 0), router) as url:
        statuses = [
            httpx.post(f"{url}labels", content=body, trust_env=False, timeout=60).status_code
            for body in (bytes(most), bytes(most + 1), iter([b"{}"]))
        ]
    assert statuses == [200, 413, 411]
