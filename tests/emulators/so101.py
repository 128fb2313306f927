"""An SO-101 of six STS3215 servos on a pty, in a process of its own, for LeRobot's real driver to talk to.

    with EmulatedArm(folder) as servos:                # no physics: joints head for their goals
    with EmulatedArm(folder, scene=scene) as servos:   # the MuJoCo twin, on the wall clock
    with EmulatedArm(folder, leader=True) as handle:   # a leader, moved by `set_pose`

Or import the fixtures `servos` and `leader_servos` from `tests.emulators.fixtures` into a conftest.

Poses are six values, in degrees and a gripper of 0 to 100, whatever units the driver uses. A joint is named
as LeRobot names its motor, such as "elbow_flex".

It has a real arm's calibration, one of `tests.emulators.calibrations`, and a real arm's behaviour:
- It starts at `pose`, by default folded against its stops. It has no torque (unless `holding`) and a goal of
  zero counts, so a careless driver throws it. Writing a goal switches the torque on.
- Something in a joint's way or in its jaws stalls a servo, which raises its overload alarm after 2 s.
  LeRobot's settings make the gripper do that in any firm grasp.
- Its 5 V supply sags with the load. Three joints at full speed take it below 4 V, where the alarm begins.

Without torque a joint stays where it is.

Connecting
    port, calibration_file    A symlink that survives a replug; LeRobot's file, which matches the servos
    settings                  For `open_arm` or `open_leader`, with a timeout that suits a busy machine
    overrides                 The same as `rig.arm.*` or `rig.leader.*` overrides

Reading
    joints(), goals()         Arrays of six
    torque()                  Six booleans
    writes()                  Every `Write(time_ns, joint, register, value)` so far, on the monotonic clock
    packets()                 How many requests have arrived
    register(joint, name)     A raw value, by its name in `sts3215.REGISTERS`
    item_poses(), in_bowl()   With a scene: each item's position and quaternion; the ids of those in the bowl

Setting up
    set_pose(pose)            Put the arm there by hand. A scene's items go back to their places
    set_scene(scene)          Build a new scene
    set_register(joint, name, value)
    set_object(width)         Without a scene: jaws that have been wider stall on it. None removes it

Injecting faults
    drop(n), corrupt(n)       Ignore the next n requests that want an answer; spoil the next n checksums
    drop_all()                Ignore everything, goals too
    silence(joint)            One servo's cable is out
    block(joint)              Something is in the joint's way
    overload(joint)           Until it has been reported and a new goal arrives
    overload(joint, latched=True)    It is dead, and reports the overload, until `heal` or `power_cycle`
    set_temperature(joint, celsius), set_voltage(joint, volts)    Alarms start above 70 and outside 4 to 8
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

from tests.emulators.calibrations import FOLLOWER, JOINTS, LEADER, as_lerobot_saves_it

__all__ = ["HOME", "JOINTS", "EmulatedArm"]

HOME = (0, -104, 96, 70, 0, 2)
"""Where it rests. The shoulder is past the twin's limit, and the elbow is 36 degrees from the twin's home."""
_PATIENCE_S = 120


class EmulatedArm:
    def __init__(self, folder, *, scene=None, leader=False, pose=HOME, holding=False, calibration=None):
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
        calibration = as_lerobot_saves_it(calibration or (LEADER if leader else FOLLOWER))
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
    def pid(self):
        return self._process.pid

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
    set_object = partialmethod(_call, "set_object")
    set_voltage = partialmethod(_call, "set_voltage")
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
