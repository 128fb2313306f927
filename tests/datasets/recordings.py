"""Small episodes in which every frame and row says which attempt, tick and camera it belongs to."""

from dataclasses import replace

import numpy as np

from proctor.core.arm import CameraSpec, Frame, JointSpec, Observation, RigSpec, Step
from proctor.datasets.episode_writer import EpisodeWriter

PERIOD_NS = 33_333_333
START_NS = 1_800_000_000_123_456_789  # Too large for a float to hold exactly.
BLOCK = 16

SPEC = RigSpec(
    robot_type="so_follower",
    simulated=True,
    fps=30,
    joints=tuple(
        JointSpec(name=f"{name}.pos", unit=unit, low=-100, high=100, home=0, max_speed_per_s=200)
        for name, unit in [("pan", "degrees"), ("lift", "degrees"), ("gripper", "percent")]
    ),
    cameras={"wrist": CameraSpec(width=64, height=64), "middle": CameraSpec(width=96, height=64, depth=True)},
)


def changed(**fields):
    return RigSpec.model_validate(SPEC.model_dump() | fields)


def frame_id(attempt, tick, camera):
    return attempt << 8 | tick << 1 | (camera == "wrist")


def picture(number, camera):
    """Sixteen black or white blocks that spell `number`, on a colour."""
    pixels = np.full((camera.height, camera.width, 3), (200, 90, 30), dtype=np.uint8)
    bits = (number >> np.arange(16) & 1).reshape(4, 4)
    pixels[: 4 * BLOCK, : 4 * BLOCK] = np.kron(bits * 255, np.ones((BLOCK, BLOCK)))[..., None]
    return pixels


def depth(attempt, tick, camera):
    return np.random.default_rng([attempt, tick]).integers(0, 2**16, (camera.height, camera.width), np.uint16)


def number_in(channels_first):
    centres = np.asarray(channels_first)[1, BLOCK // 2 : 4 * BLOCK : BLOCK, BLOCK // 2 : 4 * BLOCK : BLOCK]
    return int((centres.ravel() > 0.5) @ (1 << np.arange(16)))


def step(attempt, tick, spec=SPEC):
    scheduled = START_NS + tick * PERIOD_NS
    noise = np.random.default_rng([attempt, tick]).normal(0, 30)
    joints = np.array([attempt, tick, noise], dtype=np.float32)[: len(spec.joints)]
    frames = {
        name: Frame(
            picture(frame_id(attempt, tick, name), camera),
            scheduled - 1000 * len(name),
            hardware_ns=scheduled + 5 if name == "middle" else None,
            depth_mm=depth(attempt, tick, camera) if camera.depth else None,
        )
        for name, camera in spec.cameras.items()
    }
    return Step(scheduled, Observation(joints, scheduled + 7, frames), requested=joints + 2, sent=joints + 1)


def frame_counts(tick, spec, **pictures):
    fed = step(0, tick, spec)
    frames = {camera: Frame(pixels, fed.scheduled_ns) for camera, pixels in pictures.items()}
    return replace(fed, observation=replace(fed.observation, frames=frames))


def length_of(attempt):
    return (12, 1, 23, 5)[attempt % 4]


def instruction_of(attempt):
    return f'Pick up the "café" cup {attempt % 3}'


def stage(parent, attempt, spec=SPEC, steps=None):
    folder = parent / f"staged-{attempt}"
    with EpisodeWriter(folder, spec) as writer:
        for each in steps or (step(attempt, tick, spec) for tick in range(length_of(attempt))):
            writer.add(each)
        writer.finish(attempt=attempt, trial=f"trial-{attempt}", instruction=instruction_of(attempt))
    return folder


def assert_holds(dataset, attempts, spec=SPEC, every=1):
    """The rows that LeRobot's trainer could draw are the right ones, with the right pixels."""
    listed = dataset.meta.episodes
    assert list(listed["episode_index"]) == list(range(len(attempts)))
    first = 0
    for episode, attempt in enumerate(attempts):
        assert listed[episode]["dataset_from_index"] == first
        for tick in {0, *range(length_of(attempt) - 1, 0, -every)}:
            index = first + tick
            item, fed = dataset[index], step(attempt, tick, spec)
            assert (item["index"], item["episode_index"], item["frame_index"]) == (index, episode, tick)
            assert (item["attempt"], item["trial"]) == (attempt, f"trial-{attempt}")
            assert item["task"] == instruction_of(attempt)
            assert item["observation.state"].reshape(-1).tolist() == fed.observation.joints.tolist()
            for camera in spec.cameras:
                assert number_in(item[f"observation.images.{camera}"]) == frame_id(attempt, tick, camera)
        first += length_of(attempt)
        assert listed[episode]["dataset_to_index"] == first


def contents(root, pattern="*"):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob(pattern) if p.is_file()}
