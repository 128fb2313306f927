"""Each client, one exchange at a time."""

import io
import pickle
import socket
import time
from contextlib import ExitStack, suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from proctor import ProctorError
from proctor.core.arm import EpisodeContext, Frame, Observation
from proctor.core.errors import PolicyFaultError, UnfitPolicyError
from proctor.core.limits import SERVER_REPLY_BYTES
from proctor.engine.policy_specs import parse_policy
from proctor.policies.handles import LocalPolicy
from proctor.policies.remote import arrays
from proctor.policies.remote.images import resized
from proctor.policies.remote.settings import ImageSize
from proctor.policies.remote.transport import MismatchError
from tests.policies.remote.stand_ins import (
    EVERY_DIALECT,
    ONE_OF_EACH,
    STEPS,
    Groot15,
    Groot16,
    Groot17,
    Model,
    Openpi,
    Vla0,
    crash,
    to_npy,
    too_wide,
)
from tests.shipped import twin_spec

SPEC = twin_spec()
RANDOM = np.random.default_rng(0)
PIXELS = {name: RANDOM.integers(0, 256, (480, 640, 3), np.uint8) for name in SPEC.cameras}
JOINTS = np.array([1.5, -20, 30, 40, 5, 60], np.float32)
KEY = "s3cret-key"


class Client:
    def __init__(self, spec, **changes):
        request = parse_policy(spec)
        given = request.settings | {"deadline_s": 60, "reconnect_s": 0} | changes
        self.handle = LocalPolicy.build(request.name, request.kind, given, SPEC)

    def reset(self):
        self.handle.reset(EpisodeContext("Pick up the café's mug", 0))

    def ask(self):
        names = self.handle.config.camera_names(SPEC)
        frames = {theirs: Frame(PIXELS[ours], 0) for ours, theirs in names.items()}
        return self.handle.ask(Observation(JOINTS, 0, frames)).result().targets


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(spec, **changes):
            client = Client(spec, **changes)
            stack.callback(client.handle.unload)
            client.handle.load()
            client.reset()
            return client

        yield connect


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (Openpi, {"middle": "observation/image", "wrist": "observation/wrist_image"}),
        *((groot, {"middle": "front", "wrist": "wrist"}) for groot in (Groot15, Groot16, Groot17)),
        (Vla0, {"wrist": 0, "middle": 1}),
    ],
)
def test_the_observation_arrives_and_the_actions_return_exactly(start, connect, kind, keys):
    server = start(kind)
    targets = connect(server.spec, image_size=None).ask()

    ((instruction, joints, images),) = server.model.asked
    assert instruction == "Pick up the café's mug"
    assert list(joints) == list(JOINTS)
    assert len(images) == 2
    for camera, key in keys.items():
        assert np.array_equal(images[key], PIXELS[camera])
    assert targets.tolist() == [[1.5 + step, -20, 30, 40, 5, 60] for step in (1, 2, 3, 4)]


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_image_size_and_chunk_length_are_settings(start, connect, kind):
    server = start(kind)
    assert len(connect(server.spec, image_size={"width": 32, "height": 16}, actions_per_chunk=3).ask()) == 3
    assert {image.shape for image in server.model.asked[0][2].values()} == {(16, 32, 3)}


def test_openpis_images_can_be_nested_and_channels_first(start, connect):
    server = start(Openpi)
    connect(server.spec, cameras={"middle": "cam_high"}, images_key="images", channels_first=True).ask()
    assert {key: image.shape for key, image in server.last["images"].items()} == {"cam_high": (3, 224, 224)}


def test_padding_centres_the_picture_on_black():
    padded = resized(np.full((480, 640, 3), 200, np.uint8), ImageSize(width=224, height=224), "pad")
    assert padded[:, 0, 0].tolist() == [0] * 28 + [200] * 168 + [0] * 28


def test_groot_is_reset_for_each_attempt(start, connect):
    server = start(Groot17)
    client, before = connect(server.spec), server.resets
    client.reset()
    assert server.resets == before + 1


@pytest.mark.parametrize(
    ("says", "changes", "message"),
    [
        ({}, {"cameras": {"wrist": "wrist"}}, r"wants the video keys \['front', 'wrist'\].*Set `cameras`"),
        ({}, {"joint_groups": [{"key": "arm", "joints": 6}]}, "wants the state keys.*Set `joint_groups`"),
        ({}, {"joint_groups": [{"key": "arm", "joints": 5}]}, "share out the rig's 6 joints"),
        ({"delta_indices": [-1, 0]}, {}, "history of 2 observations"),
    ],
)
def test_groots_modalities_are_checked_first(start, connect, says, changes, message):
    server = start(Groot15, says=says)
    with pytest.raises(ProctorError, match=message):
        connect(server.spec, **changes)
    assert server.model.warm_ups == 0


def test_a_groot_server_without_modalities_needs_its_dialect_named(start, connect):
    server = start(Groot16)
    server.get_modality_config = lambda _: {}
    with pytest.raises(ProctorError, match="Set `dialect`"):
        connect(server.spec)
    assert len(connect(server.spec, dialect="n1.6", language_key="annotation.task").ask()) == STEPS


def test_a_wrong_key_is_shown_in_the_servers_words(start, connect):
    with pytest.raises(
        ProctorError, match=r"(?s)KeyError\('observation/state'\).*keys, cameras and image size"
    ):
        connect(start(Openpi).spec, state_key="state", reconnect_s=600)
    with pytest.raises(ProctorError, match=r"no 'action', only \['actions', 'server_timing'\]"):
        connect(start(Openpi).spec, actions_key="action")


@pytest.mark.parametrize("kind", EVERY_DIALECT)
def test_a_wrong_shape_is_found_while_warming_up(start, connect, kind):
    server = start(kind)
    server.model.warm_up_mishap = too_wide
    with pytest.raises(ProctorError, match=r"returned actions of shape \((1, )?4, [27]\)"):
        connect(server.spec)


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_warming_up_has_its_own_deadline(start, connect, kind):
    def slowly(model, actions):
        time.sleep(0.2)
        return actions

    server = start(kind, Model({1: slowly}))
    server.model.warm_up_mishap = slowly
    client = connect(server.spec, deadline_s=0.05)
    with pytest.raises(PolicyFaultError, match=r"no reply within 0\.05 s"):
        client.ask()
    with pytest.raises(PolicyFaultError, match="lost earlier in this attempt"):
        client.ask()
    with pytest.raises(ProctorError, match=r"no reply within 0\.05 s.*`warm_up_s`"):
        connect(server.spec, warm_up_s=0.05)


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_servers_own_error_is_a_fault_and_the_next_attempt_goes_on(start, connect, kind):
    client = connect(start(kind, Model({1: crash})).spec)
    with pytest.raises(PolicyFaultError, match="CUDA out of memory"):
        client.ask()
    client.reset()
    assert len(client.ask()) == STEPS


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_restart_between_attempts_spoils_none_unless_the_model_changed(start, connect, kind):
    server = start(kind, says={"checkpoint": "a"})
    client = connect(server.spec, reconnect_s=60)
    server.close()
    server = start(kind, says={"checkpoint": "a"}, port=server.port)
    client.reset()
    assert len(client.ask()) == STEPS

    server.close()
    start(kind, says={"checkpoint": "b"}, port=server.port)
    with pytest.raises(UnfitPolicyError) as unfit:
        client.reset()
    assert "checkpoint: 'a' -> 'b'" in unfit.value.details


def test_a_health_page_that_counts_requests_needs_that_entry_marked_volatile(start, connect):
    def count(model, actions):
        server.says = {"requests": model.warm_ups}
        return actions

    server = start(Vla0, says={"requests": 0})
    server.model.warm_up_mishap = count
    with pytest.raises(ProctorError, match=r"(?s)requests: 0 -> 1.*`volatile`"):
        connect(server.spec, reconnect_s=60)
    assert len(connect(server.spec, volatile=["requests"]).ask()) == STEPS


def test_n15_squeezes_a_chunk_of_one_step(start, connect):
    server = start(Groot15)
    server.raw = msgpack.packb(
        {"action.single_arm": np.arange(5.0), "action.gripper": np.array(5.0)}, default=server.encode
    )
    assert connect(server.spec).ask().tolist() == [[0, 1, 2, 3, 4, 5]]


def test_a_server_that_stops_reading_cannot_hold_up_a_send(start, connect):
    server = start(Openpi)
    client = connect(server.spec, deadline_s=0.3, image_size={"width": 2000, "height": 2000})
    # Its reader blocks as soon as it needs this lock.
    with server.connections[0].protocol_mutex, pytest.raises(PolicyFaultError, match="no reply within"):
        client.ask()


def test_an_unasked_message_is_never_taken_for_a_reply(start, connect):
    server = start(Openpi)
    client = connect(server.spec)
    server.connections[0].send(msgpack.packb({"actions": [[9] * 6]}))
    client.reset()
    assert len(client.ask()) == STEPS


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(start, connect, tmp_path):
    trap = np.array([Trap(tmp_path / "sprung")])
    pickled = {b"nd": True, b"type": "|O", b"kind": b"O", b"shape": [1], b"data": pickle.dumps(trap)}
    in_npy = {"__ndarray_class__": True, "as_npy": to_npy(trap)}
    pointers = {b"__ndarray__": True, b"dtype": "|O", b"shape": [1], b"data": bytes(8)}
    replies = [
        (Groot17, msgpack.packb([{"single_arm": pickled}, {}]), "not an array of numbers"),
        (Groot16, msgpack.packb([{"single_arm": in_npy}, {}]), "not an array of numbers"),
        (Openpi, msgpack.packb({"actions": pointers}), "not an array of numbers"),
        (Groot17, b"PK\x03\x04" + pickle.dumps(trap), "N1's pickles"),
        (Openpi, pickle.dumps(trap), "not msgpack"),
        (Vla0, pickle.dumps(trap), "not JSON"),
    ]
    for kind, raw, message in replies:
        server = start(kind)
        server.raw = raw
        with pytest.raises(ProctorError, match=message):
            connect(server.spec)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_reply_past_the_limit_is_refused(start, connect, kind):
    server = start(kind)
    server.raw = bytes(SERVER_REPLY_BYTES.most + 1)
    with pytest.raises(ProctorError, match=r"over 16 MiB|too large a reply"):
        connect(server.spec)


@pytest.mark.parametrize("actions", [[["1"] * 6], [[True] * 6], [[1] * 6, [1]], {"a": 1}, None, [[10**400]]])
def test_only_numbers_are_actions(actions):
    with pytest.raises(MismatchError):
        arrays.numbers(actions)


def test_null_and_overflow_are_left_for_the_guard():
    assert np.isfinite(arrays.numbers([[1, None, 1e300]])).tolist() == [[True, False, False]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st_numpy.arrays(st_numpy.floating_dtypes() | st_numpy.integer_dtypes(), st_numpy.array_shapes()),
    st.sampled_from([arrays.as_openpi, arrays.as_npy_map, arrays.as_msgpack_numpy]),
    st.data(),
)
def test_arrays_survive_each_encoding_and_damage_is_never_a_crash(array, encode, data):
    packed = arrays.pack(array.T, encode)
    np.testing.assert_array_equal(arrays.unpack(packed), array.T, strict=True)

    damaged = bytearray(packed)
    damaged[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    with suppress(MismatchError):
        assert arrays.numbers(arrays.unpack(bytes(damaged))).dtype == np.float32


def test_a_npy_header_cannot_claim_memory():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    claim = {"__ndarray_class__": True, "as_npy": header.getvalue()}
    assert arrays.unpack(msgpack.packb(claim)) == claim


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_key_goes_to_its_own_server_alone(start, connect, monkeypatch, kind):
    own, other = start(kind, key=KEY), start(kind)
    with pytest.raises(ProctorError, match="Set PROCTOR_TEST_KEY"):
        connect(own.spec, api_key_env="PROCTOR_TEST_KEY")
    monkeypatch.setenv("PROCTOR_TEST_KEY", "mistaken-key")
    with pytest.raises(ProctorError, match=r"refuses access|Unauthorized") as refusal:
        connect(own.spec, api_key_env="PROCTOR_TEST_KEY")
    assert "mistaken-key" not in str(refusal.value)

    monkeypatch.setenv("PROCTOR_TEST_KEY", KEY)
    assert len(connect(own.spec, api_key_env="PROCTOR_TEST_KEY").ask()) == STEPS
    connect(other.spec).ask()
    assert other.keys_seen == {None}


@pytest.mark.parametrize("scheme", ["openpi", "vla0"])
def test_a_redirect_is_not_followed(start, connect, scheme):
    first, elsewhere = start(Vla0), start(Vla0)
    first.redirect = f"{'ws' if scheme == 'openpi' else 'http'}://{elsewhere.address}/health"
    with pytest.raises(ProctorError, match=r"redirects|HTTP 307"):
        connect(f"{scheme}://{first.address}")
    assert first.keys_seen
    assert not elsewhere.keys_seen


@pytest.mark.parametrize("kind", [Openpi, Vla0])
def test_the_environments_proxies_are_passed_by(start, connect, monkeypatch, kind):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy", "ws_proxy", "all_proxy", "no_proxy"):
            value = "" if name == "no_proxy" else f"http://127.0.0.1:{proxy.getsockname()[1]}"
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        assert len(connect(start(kind).spec).ask()) == STEPS
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
