"""The recorder against LeRobot's own writer, at 1,200 episodes, and with five cameras.

python -m benchmarks.recorder [save] [growth] [cameras]
"""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import av
import numpy as np
import psutil
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread

from proctor.core.arm import CameraSpec, Frame, JointSpec, Observation, RigSpec, Step
from proctor.core.clock import NS_PER_S
from proctor.datasets import layout
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.recorder import Recorder

FPS, EPISODE_FRAMES, ROUNDS = 30, 300, 3
INSTRUCTION = "Put the cup in the bowl"


def rig(cameras: int, width: int = 640, height: int = 480) -> RigSpec:
    joints = tuple(
        JointSpec(name=f"joint_{n}.pos", unit="degrees", low=-100, high=100, home=0, max_speed_per_s=200)
        for n in range(6)
    )
    sizes = {f"camera_{n}": CameraSpec(width=width, height=height) for n in range(cameras)}
    return RigSpec(robot_type="so_follower", simulated=False, fps=FPS, joints=joints, cameras=sizes)


def sample_frames(width: int = 640, height: int = 480) -> list[np.ndarray]:
    """A camera circling over a photograph, with fresh sensor noise in each frame."""
    photograph = imread(get_sample_data("grace_hopper.jpg", asfileobj=False)).repeat(2, 0).repeat(2, 1)
    random = np.random.default_rng(0)
    frames = []
    for angle in np.linspace(0, 2 * np.pi, 90, endpoint=False):
        top, left = int(250 + 100 * np.sin(angle)), int(190 + 100 * np.cos(angle))
        view = photograph[top : top + height, left : left + width]
        frames.append((view + random.normal(0, 2, (height, width, 1))).clip(0, 255).astype(np.uint8))
    return frames


def steps(spec: RigSpec, images: list[np.ndarray], count: int, *, paced: bool = True) -> Iterator[Step]:
    """Each frame is a new array, as a camera's is, so that holding on to one would show as memory."""
    start_ns, random = time.monotonic_ns(), np.random.default_rng(count)
    for tick in range(count):
        scheduled_ns = start_ns + tick * NS_PER_S // FPS
        if paced:
            time.sleep(max(0, scheduled_ns - time.monotonic_ns()) / NS_PER_S)
        now_ns = time.monotonic_ns()
        frames = {
            name: Frame(images[(tick + 17 * n) % len(images)].copy(), now_ns)
            for n, name in enumerate(spec.cameras)
        }
        joints = random.uniform(-100, 100, 6).astype(np.float32) * np.float32(np.cos(start_ns))
        yield Step(scheduled_ns, Observation(joints, now_ns, frames), joints, joints)


def save(recorder: Recorder, folder: Path, spec: RigSpec, feed: Iterator[Step], attempt: int) -> float:
    """Returns the pause after the last frame. Each instruction is new, which is the worst case."""
    with EpisodeWriter(folder, spec) as writer:
        for step in feed:
            writer.add(step)
        start = time.perf_counter()
        writer.finish(attempt=attempt, trial=f"trial-{attempt}", instruction=f"{INSTRUCTION} {attempt}")
    recorder.commit(folder)
    pause_s = time.perf_counter() - start
    shutil.rmtree(folder)
    return pause_s


@dataclass(frozen=True)
class Cost:
    pause_s: float
    cpu_s: float

    def __str__(self) -> str:
        return f"pause {self.pause_s * 1000:.0f} ms, CPU {self.cpu_s:.2f} s"


def lerobot_writer(root: Path, spec: RigSpec, threads: int | None) -> Callable[[Iterator[Step], int], float]:
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    features = {
        key: {"dtype": feature["dtype"], "shape": tuple(feature["shape"]), "names": list(feature["names"])}
        for key, feature in layout.features(layout.RigIdentity.of(spec)).items()
        if key.startswith(("action", "observation"))
    }
    dataset = LeRobotDataset.create(
        "local/peer",
        FPS,
        features,
        root,
        streaming_encoding=True,
        rgb_encoder=RGBEncoderConfig(vcodec="h264", preset="ultrafast"),
        encoder_threads=threads,
    )

    def record(feed: Iterator[Step], attempt: int) -> float:
        for step in feed:
            images = {layout.video_key(name): frame.pixels for name, frame in step.observation.frames.items()}
            joints = {layout.ACTION: step.sent, layout.STATE: step.observation.joints}
            dataset.add_frame({**joints, **images, "task": INSTRUCTION})
        start = time.perf_counter()
        dataset.save_episode()
        pause_s = time.perf_counter() - start
        if attempt == ROUNDS - 1:
            dataset.finalize()
        return pause_s

    return record


def against_lerobot(scratch: Path) -> None:
    spec, images = rig(2), sample_frames()
    recorder = Recorder(scratch / "ours", spec)
    writers = {
        "Proctor": lambda feed, attempt: save(recorder, scratch / "staged", spec, feed, attempt),
        "LeRobot, its choice of threads": lerobot_writer(scratch / "automatic", spec, None),
        "LeRobot, one encoder thread": lerobot_writer(scratch / "single", spec, 1),
    }
    rounds: dict[str, list[Cost]] = {name: [] for name in writers}
    for attempt in range(ROUNDS):
        for name, record in writers.items():
            start = time.process_time()
            pause_s = record(steps(spec, images, EPISODE_FRAMES), attempt)
            rounds[name].append(Cost(pause_s, time.process_time() - start))
    print(f"Two 640x480 cameras, 10 s at 30 fps; median of {ROUNDS} episodes")
    medians = [Cost(median(c.pause_s for c in cs), median(c.cpu_s for c in cs)) for cs in rounds.values()]
    for name, cost in zip(rounds, medians, strict=True):
        print(f"  {name}: {cost}")
    ours, *peers = medians
    print(f"  pause / LeRobot's best: {ours.pause_s / min(p.pause_s for p in peers):.2f} (at most 0.5)")
    print(f"  CPU / LeRobot's best: {ours.cpu_s / min(p.cpu_s for p in peers):.2f} (at most 1)")


def growth(scratch: Path) -> None:
    """The video is tiny, so that nothing hides the part of a save that could grow."""
    spec, images = rig(2, 32, 32), sample_frames(32, 32)
    attempts = iter(range(10_000))

    def append(recorder: Recorder, frames: int) -> float:
        feed = steps(spec, images, frames, paced=False)
        return save(recorder, scratch / "staged", spec, feed, next(attempts))

    young, old = Recorder(scratch / "young", spec), Recorder(scratch / "old", spec)
    for recorder, episodes, frames in ((young, 5, EPISODE_FRAMES), (old, 1195, 10)):
        for _ in range(episodes):
            append(recorder, frames)
    # In turn, so that both meet the same load on the machine.
    pairs = [(append(young, EPISODE_FRAMES), append(old, EPISODE_FRAMES)) for _ in range(9)]
    early_s, late_s = map(median, zip(*pairs, strict=True))
    start = time.perf_counter()
    Recorder(scratch / "old", spec)
    opening_s = time.perf_counter() - start
    print("A growing dataset; median of the nine saves around each episode")
    print(f"  episode 10: {early_s * 1000:.0f} ms; episode 1,200: {late_s * 1000:.0f} ms")
    print(f"  episode 1,200 / episode 10: {late_s / early_s:.2f} (at most 2)")
    print(f"  opening it: {opening_s * 1000:.0f} ms")


def five_cameras(scratch: Path, seconds: int = 30) -> None:
    spec, images, process = rig(5), sample_frames(), psutil.Process()
    memory_mb, start_cpu_s = [], time.process_time()
    with EpisodeWriter(scratch / "staged", spec) as writer:
        for tick, step in enumerate(steps(spec, images, seconds * FPS)):
            writer.add(step)
            if tick % FPS == 0:
                memory_mb.append(process.memory_info().rss / 1e6)
        staged = writer.finish(attempt=0, trial="trial", instruction=INSTRUCTION)
    cores = (time.process_time() - start_cpu_s) / seconds
    decoded = 0
    for video in Recorder(scratch / "five", spec).commit(scratch / "staged").videos.values():
        with av.open(scratch / "five" / video) as container:
            decoded += sum(1 for _ in container.decode(video=0))
    early_mb, late_mb = median(memory_mb[2:7]), median(memory_mb[-5:])
    print(f"Five 640x480 cameras, {seconds} s at 30 fps, on {cores:.2f} cores")
    print(f"  frames decoded / fed: {decoded} / {5 * seconds * FPS}; late ticks: {staged.late_frames}")
    print(f"  memory at the end / at the start: {late_mb / early_mb:.3f} ({late_mb:.0f} / {early_mb:.0f} MB)")


if __name__ == "__main__":
    # LeRobot comes last, so that torch is no part of the memory measured.
    parts = {"cameras": five_cameras, "growth": growth, "save": against_lerobot}
    for part in sys.argv[1:] or parts:
        # Beside the checkout, since syncing costs nothing where /tmp is in memory.
        with TemporaryDirectory(prefix=".benchmark-", dir=".") as folder:
            parts[part](Path(folder))
