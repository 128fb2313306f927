"""The 30 Hz loop on an emulated SO-101 with two 640x480 cameras, beside LeRobot's own record loop.

python -m benchmarks.real_time [--seconds 300] [direct] [lerobot] [ros2]

The cameras play Motion JPEG of a moving photograph, with each frame's number in its pixels, so lost frames
are counted in the recorded video itself. The policy burns a core for 200 ms on every chunk.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import h5py
import numpy as np

import proctor
from benchmarks.recorder import FPS, INSTRUCTION, sample_frames
from proctor.core.arm import CameraSpec
from proctor.robot.cameras import open_camera
from proctor.study.folder import Study
from tests.emulators.so101 import HOME, JOINTS, EmulatedArm
from tests.robot.cameras.sources import BITS, number_in, picture
from tests.robot.live.operator import ScriptedOperator, policy_file
from tests.robot.ros.graph import Node, own_domain

ROOT = Path(__file__).parents[1]
CAMERAS, STRIP_PX = ("wrist", "middle"), 32
ROS_PYTHON = ROOT / ".venv-ros" / "bin" / "python"


def numbered_film(path: Path) -> Path:
    film = sample_frames()
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", FPS, options={"qmax": "5"})
        stream.width, stream.height, stream.pix_fmt = 640, 480, "yuvj422p"
        for number in range(2**BITS):
            pixels = np.vstack([picture(number, 640, STRIP_PX), film[number % len(film)][STRIP_PX:]])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path


@contextmanager
def emulated_servos(folder: Path) -> Iterator[EmulatedArm]:
    """Real servos have processors of their own, so these wait for nothing that shares the computer."""
    with EmulatedArm(folder / "servos") as servos:
        with suppress(PermissionError):
            os.sched_setscheduler(servos.pid, os.SCHED_FIFO, os.sched_param(90))
        yield servos


def show(
    title: str,
    seconds: int,
    late_ms: np.ndarray,
    servos: EmulatedArm,
    span_ns: tuple[int, int],
    videos: list[Path],
) -> None:
    steps = []
    for path in videos:
        with av.open(path) as video:
            numbers = [number_in(frame.to_ndarray(format="rgb24")[:STRIP_PX]) for frame in video.decode()]
        steps.append(np.diff(numbers) % 2**BITS)
    step = np.concatenate(steps)
    goals_ns = [
        write.time_ns
        for write in servos.writes()
        if (write.joint, write.register) == (JOINTS[0], "goal_position")
        and span_ns[0] <= write.time_ns <= span_ns[1]
    ]
    uneven_ms = abs(np.diff(goals_ns) / 1e6 - 1000 / FPS)
    print(
        f"{title}: {len(late_ms)} of {seconds * FPS} ticks; {np.mean(abs(late_ms) <= 5):.2%} within 5 ms of "
        f"schedule (99th percentile {np.percentile(abs(late_ms), 99):.1f} ms); "
        f"{(step[step > 1] - 1).sum()} camera frames lost and {(step == 0).sum()} repeated; "
        f"{np.mean(uneven_ms <= 5):.2%} of the gaps between commands at the servos within 5 ms of a period"
    )


def study_on(title: str, folder: Path, servos: EmulatedArm, seconds: int, rig: list[str]) -> None:
    policy = policy_file(folder, "sweep", think_s=0.2, overlap_s=0.4)
    overrides = [*rig, "protocol.fraction=0.01", f"protocol.time_limit_s={seconds}"]
    proctor.run(folder / "study", [policy], overrides, limit=1, judge=ScriptedOperator())
    show_study(title, folder / "study", servos, seconds)


def show_study(title: str, study: Path, servos: EmulatedArm, seconds: int) -> None:
    [attempt] = Study.open(study).snapshot().attempts
    if attempt.recording is None or attempt.void:
        sys.exit(f"{title}: {attempt.void}")
    with h5py.File(study / "traces" / "attempt-000001.h5") as trace:
        due_ns, began_ns = trace["ticks/due_ns"][()], trace["ticks/began_ns"][()]
        questions = len(trace["chunks/tick"])
    videos = [study / video for video in attempt.recording.videos.values()]
    title += f", asked {questions / seconds:.1f} times a second"
    show(title, seconds, (began_ns - due_ns) / 1e6, servos, (due_ns[0], due_ns[-1]), videos)


def devices(servos: EmulatedArm, film: Path) -> list[str]:
    return [*servos.overrides, *(f"rig.cameras.{name}={{kind:usb,device:{film}}}" for name in CAMERAS)]


@contextmanager
def running(rig: str, folder: Path, servos: EmulatedArm, film: Path) -> Iterator[list[str]]:
    """The rig's overrides, while any nodes that it needs are running."""
    overrides = [f"rig={rig}", *devices(servos, film)]
    with ExitStack() as stack:
        if rig == "ros2":
            overrides.append("rig.spec.simulated=true")
            stack.enter_context(own_domain())
            commands = [["arm"], *(["camera", name] for name in CAMERAS)]
            for node in [stack.enter_context(Node(folder, *command, *overrides)) for command in commands]:
                node.ready()
        yield overrides


def direct(folder: Path, servos: EmulatedArm, film: Path, seconds: int, rig: str = "so101") -> None:
    with running(rig, folder, servos, film) as overrides:
        study_on(f"rig={rig}", folder, servos, seconds, overrides)


def ros2(folder: Path, servos: EmulatedArm, film: Path, seconds: int) -> None:
    direct(folder, servos, film, seconds, "ros2")


def lerobot(folder: Path, servos: EmulatedArm, film: Path, seconds: int) -> None:
    """That loop takes no policy, so it is given the lighter job: a teleoperator that answers at once."""
    from lerobot.configs.video import RGBEncoderConfig
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.processor import make_default_processors
    from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig
    from lerobot.scripts.lerobot_record import record_loop
    from lerobot.teleoperators.so_leader import SO101Leader
    from lerobot.utils.feature_utils import hw_to_dataset_features

    began_ns = []

    class Filmed(SO101Follower):
        """LeRobot's own cameras cannot play a file in real time, so it gets the same ones as Proctor."""

        def get_observation(self):
            began_ns.append(time.monotonic_ns())
            return super().get_observation() | {
                name: camera.latest().pixels for name, camera in cameras.items()
            }

    class Steady(SO101Leader):
        def __init__(self):
            pass

        def get_action(self):
            return {f"{joint}.pos": float(value) for joint, value in zip(JOINTS, HOME, strict=True)}

    robot = Filmed(
        SO101FollowerConfig(port=str(servos.port), id="follower", calibration_dir=servos.port.parent)
    )
    seen = robot.observation_features | dict.fromkeys(CAMERAS, (480, 640, 3))
    features = hw_to_dataset_features(robot.action_features, "action") | hw_to_dataset_features(
        seen, "observation"
    )
    encoder = RGBEncoderConfig(vcodec="h264", preset="ultrafast")
    dataset = LeRobotDataset.create(
        "local/peer", FPS, features, folder / "peer", streaming_encoding=True, rgb_encoder=encoder
    )
    with ExitStack() as stack:
        cameras = {
            name: open_camera(
                name, {"kind": "usb", "device": str(film)}, CameraSpec(width=640, height=480), FPS
            )
            for name in CAMERAS
        }
        for camera in cameras.values():
            stack.callback(camera.close)
        robot.connect()
        stack.callback(robot.disconnect)
        processors = make_default_processors()
        record_loop(robot, {"exit_early": False}, FPS, *processors, dataset, Steady(), seconds, INSTRUCTION)
    dataset.save_episode()
    dataset.finalize()
    # It schedules each tick from the one before, so that is what it is held to.
    late_ms = np.diff(began_ns, prepend=began_ns[0] - 1e9 / FPS) / 1e6 - 1000 / FPS
    show(
        "LeRobot's record loop",
        seconds,
        late_ms,
        servos,
        (began_ns[0], began_ns[-1]),
        sorted(dataset.root.rglob("*.mp4")),
    )


def main() -> None:
    loops = {"direct": direct, "lerobot": lerobot, "ros2": ros2}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("loops", nargs="*", choices=[*loops, []])
    arguments = parser.parse_args()
    # The policy is a plugin, which spawned processes must find too.
    sys.path.append(str(ROOT / "tests" / "outside"))
    for name in arguments.loops or loops:
        if name == "ros2" and not find_spec("rclpy"):
            command = [ROS_PYTHON, "-m", "benchmarks.real_time", "--seconds", str(arguments.seconds), name]
            subprocess.run(command, check=True)
            continue
        with TemporaryDirectory() as scratch, emulated_servos(Path(scratch)) as servos:
            loops[name](Path(scratch), servos, numbered_film(Path(scratch, "film.avi")), arguments.seconds)


if __name__ == "__main__":
    main()
