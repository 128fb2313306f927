"""Small episodes in which every frame and row says which attempt, tick and camera it belongs to."""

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
    cameras={"wrist": CameraSpec(width=64, height=64), "middle": CameraSpec(width=96, height=64)},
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


def number_in(channels_first):
    centres = np.asarray(channels_first)[1, BLOCK // 2 : 4 * BLOCK : BLOCK, BLOCK // 2 : 4 * BLOCK : BLOCK]
    return int((centres.ravel() > 0.5) @ (1 << np.arange(16)))


def step(attempt, tick, spec=SPEC):
    scheduled = START_NS + tick * PERIOD_NS
    noise = np.random.default_rng([attempt, tick]).normal(0, 30)
    joints = np.array([attempt, tick, noise], dtype=np.float32)[: len(spec.joints)]
    frames = {
        name: Frame(picture(frame_id(attempt, tick, name), camera), scheduled - 1000 * len(name))
        for name, camera in spec.cameras.items()
    }
    return Step(scheduled, Observation(joints, scheduled + 7, frames), requested=joints + 2, sent=joints + 1)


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
