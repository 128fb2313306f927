"""What servers, models and Unity say is understood, or blamed on them."""

import json

import msgpack
import numpy as np
import pytest
from PIL import Image

from proctor.core.chat import Picture
from proctor.core.navigation import NavObservation, Pose2D
from proctor.eval_protocols.campus.nav.model_agent import UnparseableError, read_actions
from proctor.eval_protocols.campus.qa.runner import UnparseableChoiceError, read_choice
from proctor.eval_protocols.cityarena.replies import read_leniently
from proctor.policies.remote import arrays
from proctor.policies.remote.groot import DIALECTS, read_modalities
from proctor.policies.remote.transport import MismatchError
from proctor.sim.city import wire
from proctor.sim.city.actions import FRONT, MAP
from proctor.sim.city.unity.requests import BadRequestError, observation_of, read_request
from tests.eval_protocols.campus import drawn
from tests.fuzz.mutations import ODD_VALUES, altered, flipped, readings, retyped, retyped_text

PACKABLE = [
    *(value for value in ODD_VALUES if value != 10**400),
    b"",
    b"\xff",
    [2**40, 0],
    "O",
    "f4,f4",
    "(2,)f4",
]
CHUNK = np.ones((1, 2, 3), np.float32)
OPTIONS = {"A": "1.5 m", "B": "2.4 m"}


def unpacked_copy(message, encode):
    return msgpack.unpackb(arrays.pack(message, encode))


@pytest.mark.parametrize("encode", [arrays.as_openpi, arrays.as_npy_map, arrays.as_msgpack_numpy])
def test_a_servers_actions_and_description(encode):
    def act(payload):
        return DIALECTS["n1.7"].actions(arrays.unpack(payload), "arm", 3)

    message = unpacked_copy([{"arm": CHUNK}, {}], encode)
    payloads = [*flipped(msgpack.packb(message), 200), *map(msgpack.packb, altered(message, 200, PACKABLE))]
    assert all(actions.shape[1:] == (3,) for actions in readings(act, payloads, MismatchError))
    for said in readings(lambda payload: arrays.plain(arrays.unpack(payload)), payloads, MismatchError):
        assert json.loads(json.dumps(said, allow_nan=False, ensure_ascii=False).encode()) == said


def test_an_empty_array_of_a_trillion_rows_is_described_by_its_digest():
    assert arrays.plain(np.empty((2**40, 0))).startswith("sha256:")


@pytest.mark.parametrize("as_text", [False, True])
def test_groots_modalities(as_text):
    configs = altered({"modality_keys": ["state.arm"], "delta_indices": [0]}, 100)
    replies = ({"state": {"as_json": json.dumps(config) if as_text else config}} for config in configs)
    readings(read_modalities, replies, MismatchError)


def test_unitys_lines():
    def read(line):
        request = read_request(line)
        return observation_of(request, show_map=True) if isinstance(request, wire.Act) else None

    picture = Picture.of(Image.new("RGB", (4, 4), "red"), "png")
    act = wire.Act.of(NavObservation(Pose2D(x_m=1, y_m=2), {FRONT: picture, MAP: picture}))
    lines = [*retyped(act.line(), 200), *(json.dumps(v).encode() for v in altered(act.model_dump(), 100))]
    lines += [
        wire.Act.of(NavObservation(None, {FRONT: Picture(data, "png")})).line()
        for data in flipped(picture.data, 100)
    ]
    for sight in filter(None, readings(read, lines, BadRequestError)):
        assert sight.pictures[FRONT].image().getpixel((0, 0)) == (255, 0, 0)


def test_a_navigators_replies():
    allowed = drawn.settings().actions
    reply = '<think>Hm.</think>{"reasoning": "Near.", "actions": ["turn_left 45", {"forward": 2.5}]}'
    for actions in readings(
        lambda text: read_actions(text, allowed), retyped_text(reply, 400), UnparseableError
    ):
        assert all(action.name in allowed.names for action in actions)


def test_answers_to_questions():
    replies = retyped_text("It is not A, so the answer is **B** (2.4 m).", 400)
    assert set(readings(lambda text: read_choice(text, OPTIONS), replies, UnparseableChoiceError)) <= set(
        OPTIONS
    )


def test_a_city_agents_replies():
    replies = retyped_text('```json\n{"action": "ANSWER", "answer": 1.5e1, "memory": "a\\n"}\n```', 400)
    found = [read_leniently(text) for text in replies]
    assert all(bool(reading.action) != bool(reading.error) for reading in found)
    assert {"ANSWER", None} <= {reading.action for reading in found}
