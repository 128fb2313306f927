"""Copies of demonstrations in which some are spoiled, each to a random degree."""

import shutil
from dataclasses import dataclass, replace

import numpy as np

from proctor.core.arm import Frame, Observation, Step
from proctor.datasets import layout
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.recorder import Recorder
from proctor.datasets.tools.source import Dataset, numbers
from proctor.datasets.tools.video_index import read_video_index


@dataclass(frozen=True)
class Demonstration:
    state: np.ndarray
    action: np.ndarray
    pictures: np.ndarray
    fps: int

    def taking(self, frames):
        return Demonstration(self.state[frames], self.action[frames], self.pictures[frames], self.fps)


def cut_short(demo, rng):
    return demo.taking(np.arange(int(len(demo.state) * rng.uniform(0.4, 0.7))))


def paused(demo, rng):
    at, frames = rng.integers(len(demo.state)), round(rng.uniform(1.5, 4) * demo.fps)
    longer = demo.taking(np.insert(np.arange(len(demo.state)), at, np.full(frames, at)))
    return replace(longer, state=longer.state + rng.normal(0, 0.05, longer.state.shape))


def jerked(demo, rng):
    """Three knocks of 10 to 25 degrees to the leader, which the follower half follows."""
    knocks = np.zeros_like(demo.action)
    for at in rng.choice(np.arange(1, len(knocks) - 2), 3, replace=False):
        knocks[at, rng.integers(knocks.shape[1] - 1)] = rng.choice([-1, 1]) * rng.uniform(10, 25)
    return replace(demo, action=demo.action + knocks, state=demo.state + np.roll(knocks, 1, axis=0) / 2)


def missed_grasp(demo, rng):
    """The gripper closes on nothing, or is never moved."""
    state, action = demo.state.copy(), demo.action.copy()
    if rng.random() < 0.5:
        action[:, -1] = action[0, -1]
    state[:, -1] = np.concatenate([action[:1, -1], action[:-1, -1]])
    return replace(demo, state=state, action=action)


def dead_camera(demo, rng):
    """It freezes or goes black, somewhere in the first two thirds."""
    pictures, at = demo.pictures.copy(), rng.integers(len(demo.state) * 2 // 3)
    pictures[at:] = pictures[at] if rng.random() < 0.5 else 0
    return replace(demo, pictures=pictures)


WAYS = (cut_short, paused, jerked, missed_grasp, dead_camera)


def demonstrations(root):
    """The episodes of a dataset with one camera."""
    dataset = Dataset.open(root)
    for episode, rows in dataset.read():
        [span] = episode.videos.values()
        video = read_video_index(root, span.file)
        pictures = [each.to_ndarray(format="rgb24") for each in video.pictures(video.first(span), len(rows))]
        joints = (numbers(rows, key) for key in (layout.STATE, layout.ACTION))
        yield Demonstration(*joints, np.array(pictures), dataset.info.fps)


def record(root, spec, demos, instruction="Put the ball in the bowl."):
    recorder, stage = Recorder(root, spec), root.with_name(f"{root.name}-staged")
    for number, demo in enumerate(demos):
        with EpisodeWriter(stage, spec) as writer:
            for tick, picture in enumerate(demo.pictures):
                now_ns = tick * 10**9 // demo.fps
                state, action = demo.state[tick].astype(np.float32), demo.action[tick].astype(np.float32)
                frames = dict.fromkeys(spec.cameras, Frame(picture, now_ns))
                writer.add(Step(now_ns, Observation(state, now_ns, frames), action, action))
            writer.finish(attempt=number, trial=f"demo-{number}", instruction=instruction)
        recorder.commit(stage)
        shutil.rmtree(stage)
    return root


def spoil(source, out, spec, count, seed):
    """Returns the way in which each spoiled episode was spoiled. Every episode is encoded again alike."""
    rng = np.random.default_rng(seed)
    chosen = rng.choice(Dataset.open(source).info.total_episodes, count, replace=False).tolist()
    ways = {index: WAYS[number % len(WAYS)] for number, index in enumerate(chosen)}
    demos = enumerate(demonstrations(source))
    record(out, spec, (ways[index](demo, rng) if index in ways else demo for index, demo in demos))
    return {index: way.__name__ for index, way in ways.items()}
