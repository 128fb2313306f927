"""Checkpoints as they are found: adapters, training runs on the Hub, and shapes with the channels last."""

import hashlib
import json
import shutil

import pytest

import proctor
from proctor import ProctorError
from proctor.policies.lerobot.checkpoint import Checkpoint
from proctor.study.folder import Study
from tests.policies.checkpoints import edit_json, edit_tensors
from tests.policies.studies import ONE_TRIAL, SEEN, SPEC, earlier_defaults, load

pytestmark = pytest.mark.slow

COMMIT = "c0ffee" + "0" * 34


@pytest.fixture
def adapter(act_copy, tmp_path):
    """A LoRA over `act_copy`, saved as LeRobot's trainer saves one."""
    from lerobot.policies import get_policy_class
    from peft import LoraConfig

    folder = shutil.copytree(act_copy, tmp_path / "lora", ignore=shutil.ignore_patterns("model.safetensors"))
    lora = LoraConfig(r=2, target_modules=["action_head"], init_lora_weights=False)
    model = get_policy_class("act").from_pretrained(act_copy).wrap_with_peft(lora)
    model.save_pretrained(folder)
    model.config.save_pretrained(folder)
    return folder


def retrain(folder):
    head = "model.action_head.bias"
    edit_tensors(folder / "model.safetensors", lambda saved: saved | {head: saved[head] + 1})


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
def test_an_adapter_changes_its_base_and_both_must_be_whole(adapter, act_copy):
    adapted, plain = (load(folder, checked=True).policy.act(SEEN).targets for folder in (adapter, act_copy))
    assert abs(adapted - plain).max() > 0.1

    edit_tensors(adapter / "adapter_model.safetensors", lambda saved: dict([saved.popitem()]))
    with pytest.raises(ProctorError, match=r"lacks weights.*lora_"):
        load(adapter)
    shutil.rmtree(act_copy)
    with pytest.raises(ProctorError, match="its base model is not to be found"):
        load(adapter, checked=True)


def test_an_adapters_base_may_move_but_not_change(adapter, act_copy, study, tmp_path):
    proctor.plan(study, [f"lerobot:{adapter}"], ONE_TRIAL)
    moved = act_copy.rename(tmp_path / "moved")
    edit_json(adapter / "adapter_config.json", base_model_name_or_path=str(moved))
    assert proctor.plan(study).policies == ("lora",)

    edit_json(adapter / "adapter_config.json", lora_alpha=64)
    with pytest.raises(ProctorError, match="fingerprint"):
        proctor.plan(study)
    edit_json(adapter / "adapter_config.json", lora_alpha=8)
    proctor.plan(study)
    retrain(moved)
    with pytest.raises(ProctorError, match="fingerprint"):
        proctor.plan(study)


def test_a_study_frozen_before_bases_were_fingerprinted_resumes(adapter, study, tmp_path):
    command = ([f"lerobot:{adapter}"], ONE_TRIAL)
    with earlier_defaults(without=["rtc", "fingerprint_version"]):
        proctor.plan(study, *command)
    (frozen,) = Study.open(study).snapshot().policies
    files = sorted(p for p in adapter.iterdir() if p.name not in ("adapter_config.json", "README.md"))
    digests = b"".join(hashlib.sha256(path.read_bytes()).digest() for path in files)
    assert frozen.fingerprint == hashlib.sha256(digests).hexdigest()

    assert proctor.plan(study, *command).policies == proctor.plan(study).policies == ("lora",)
    renamed = shutil.copytree(adapter, tmp_path / "renamed")
    assert proctor.plan(study, [f"lerobot:{renamed}"]).policies == ("lora",)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The files of the model `lab/run`. The real client is answered in this process, and opens no socket."""
    import httpx
    from huggingface_hub import constants, set_client_factory
    from huggingface_hub.utils._http import default_client_factory

    files, endpoint = {}, "http://127.0.0.1:9"

    def answer(request):
        path = request.url.path
        if name := path.partition(f"/resolve/{COMMIT}/")[2]:
            headers = {"ETag": _oid(files[name]), "X-Repo-Commit": COMMIT}
            return httpx.Response(200, headers=headers, content=files[name])
        if path.startswith("/api/models/lab/run/tree/"):
            tree = [{"type": "file", "path": n, "size": len(b), "oid": _oid(b)} for n, b in files.items()]
            return httpx.Response(200, json=tree)
        if path.startswith("/api/models/lab/run"):
            siblings = [{"rfilename": name} for name in files]
            return httpx.Response(200, json={"id": "lab/run", "sha": COMMIT, "siblings": siblings})
        return httpx.Response(404)

    for name, value in {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path),
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(answer)))
    yield files
    set_client_factory(default_client_factory)


def _oid(content):
    return hashlib.sha1(content).hexdigest()


@pytest.mark.parametrize("has_its_own", [False, True])
def test_a_run_on_the_hub_stands_for_its_own_model_or_else_its_newest(hub, saved_act, tmp_path, has_its_own):
    newest = "checkpoints/100000/pretrained_model/"
    folders = ["checkpoints/20000/pretrained_model/", newest, *[""] * has_its_own]
    for folder in folders:
        hub |= {folder + path.name: path.read_bytes() for path in saved_act.glob("*.json")}
        hub[f"{folder}model.safetensors"] = f"weights of /{folder}".encode()
    hub["checkpoints/100000/training_state/optimizer_state.safetensors"] = b"optimiser"

    found = Checkpoint.find("lab/run", None).folder
    assert (found / "model.safetensors").read_text() == f"weights of /{folders[-1]}"
    assert list(tmp_path.rglob("*.safetensors")) == [found / "model.safetensors"]


@pytest.mark.parametrize("shape", [[3, 24, 32], [24, 32, 3]])
def test_an_images_channels_may_come_first_or_last(act_copy, shape):
    inputs = json.loads((act_copy / "config.json").read_text())["input_features"]
    inputs["observation.images.wrist"]["shape"] = shape
    edit_json(act_copy / "config.json", input_features=inputs)
    assert Checkpoint.find(str(act_copy), None).image_sizes(SPEC) == {"wrist": (24, 32)}
    assert load(act_copy).policy.act(SEEN).targets.shape == (8, 6)
