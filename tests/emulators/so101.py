"""An SO-101 of six STS3215 servos on a pty, in a process of its own, for LeRobot's real driver to talk to.

    with EmulatedArm(folder) as servos:                # no physics: joints head for their goals
    with EmulatedArm(folder, scene=scene) as servos:   # the MuJoCo twin, on the wall clock
    with EmulatedArm(folder, leader=True) as handle:   # a leader, moved by `set_pose`

Or import the fixtures `servos` and `leader_servos` from `tests.emulators.fixtures` into a conftest.

Poses are six values in the twin's units, degrees and a gripper of 0 to 100, whatever units the driver uses.
A joint is named as LeRobot names its motor, such as "elbow_flex". The arm starts at `pose`, without torque
(unless `holding`) and with a goal of zero counts, so a careless driver throws it against its stops. As on the
real servo, writing a goal switches the torque on. Without torque a joint stays where it is.

Connecting
    port, calibration_file    A symlink that survives a replug; LeRobot's file, which matches the servos
    settings                  For `open_arm` or `open_leader`, with a timeout that suits a busy machine
    overrides                 The same as `rig.arm.*` or `rig.leader.*` overrides

Looking
    joints(), goals()         Arrays of six
    torque()                  Six booleans
    writes()                  Every `Write(time_ns, joint, register, value)` so far, on the monotonic clock
    packets()                 How many requests have arrived
    register(joint, name)     A raw value, by its name in `sts3215.REGISTERS`
    item_poses(), in_bowl()   With a scene: each item's position and quaternion; the ids of those in the bowl

Arranging
    set_pose(pose)            Put the arm there by hand. A scene's items go back to their places
    set_scene(scene)          Lay the table anew
    set_register(joint, name, value)

Breaking
    drop(n), corrupt(n)       Ignore the next n requests that want an answer; spoil the next n checksums
    drop_all()                Ignore everything, goals too
    silence(joint)            One servo's cable is out
    block(joint)              Something is in the joint's way
    overload(joint)           Until it has been reported and a new goal arrives; with `latched`, until `heal`
    set_temperature(joint, celsius), set_voltage(joint, volts)    Alarms start above 70 and outside 4 to 14
    heal()                    Ends all the above
    unplug(), replug()        The USB cable. The servos keep their power, torque and goals
    power_cycle()             They lose their torque and goals

The handle may be used from any thread.
"""

import json
import subprocess
import sys
import threading
from functools import partialmethod
from multiprocessing import Pipe
from pathlib import Path

HOME = (0, -95, 60, 70, 0, 5)
# Each joint's travel is the twin's, in counts.
_TRAVEL = {
    "shoulder_pan": (796, 3300),
    "shoulder_lift": (880, 3156),
    "elbow_flex": (962, 3166),
    "wrist_flex": (950, 3112),
    "wrist_roll": (0, 4095),
    "gripper": (2030, 3281),
}
JOINTS = tuple(_TRAVEL)
_FOLLOWER_OFFSETS = (-1470, 157, 1012, -603, 88, 1391)
_LEADER_OFFSETS = (310, -922, 45, 1207, -1533, -260)
_PATIENCE_S = 120


class EmulatedArm:
    def __init__(self, folder, *, scene=None, leader=False, pose=HOME, holding=False):
        name, self._key = ("leader", "leader") if leader else ("follower", "arm")
        folder = Path(folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        self.port, self.calibration_file = folder / f"usb-{name}", folder / f"{name}.json"
        self.settings = {
            "type": f"so101_{name}",
            "port": str(self.port),
            "id": name,
            "calibration_dir": str(folder),
            "reply_timeout_s": 0.5,
        }
        calibration = _calibration(_LEADER_OFFSETS if leader else _FOLLOWER_OFFSETS)
        self.calibration_file.write_text(json.dumps(calibration, indent=4))
        self._lock = threading.Lock()
        self._board, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "tests.emulators.board", str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                pass_fds=[theirs.fileno()],
            )
        self._exchange((self.port, calibration, pose, scene, holding))

    @property
    def overrides(self):
        return [f"++rig.{self._key}.{name}={json.dumps(value)}" for name, value in self.settings.items()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._process.kill()
        self._process.wait()
        self._board.close()
        self.port.unlink(missing_ok=True)

    def _exchange(self, message):
        with self._lock:
            self._board.send(message)
            if not self._board.poll(_PATIENCE_S):
                raise TimeoutError("The emulated arm does not answer.")
            return self._board.recv()

    def _call(self, name, *arguments):
        return self._exchange((name, arguments))

    joints = partialmethod(_call, "joints")
    goals = partialmethod(_call, "goals")
    torque = partialmethod(_call, "torque")
    writes = partialmethod(_call, "writes")
    packets = partialmethod(_call, "packets")
    register = partialmethod(_call, "register")
    item_poses = partialmethod(_call, "item_poses")
    in_bowl = partialmethod(_call, "in_bowl")
    set_pose = partialmethod(_call, "set_pose")
    set_scene = partialmethod(_call, "set_scene")
    set_register = partialmethod(_call, "set_register")
    drop = partialmethod(_call, "drop")
    corrupt = partialmethod(_call, "corrupt")
    drop_all = partialmethod(_call, "drop_all")
    silence = partialmethod(_call, "silence")
    block = partialmethod(_call, "block")
    heal = partialmethod(_call, "heal")
    unplug = partialmethod(_call, "unplug")
    replug = partialmethod(_call, "replug")
    power_cycle = partialmethod(_call, "power_cycle")

    def overload(self, joint, *, latched=False):
        self._call("overload", joint, latched)

    def set_temperature(self, joint, celsius):
        self.set_register(joint, "present_temperature", celsius)

    def set_voltage(self, joint, volts):
        self.set_register(joint, "present_voltage", round(volts * 10))


def _calibration(offsets):
    return {
        joint: {"id": number, "drive_mode": 0, "homing_offset": offset, "range_min": low, "range_max": high}
        for number, ((joint, (low, high)), offset) in enumerate(zip(_TRAVEL.items(), offsets, strict=True), 1)
    }
