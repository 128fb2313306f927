"""The emulator's own process: a bus of servos behind a pty, and the commands that its handle sends."""

import fcntl
import math
import os
import select
import signal
import sys
import termios
import time
import tty
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from tests.emulators.bodies import TOP_SPEED_PER_S, Kinematic, Physical
from tests.emulators.sts3215 import OVERLOAD, SUPPLY_V, Bus, Servo

_COUNTS_PER_DEGREE = 4095 / 360
_SAG_V = 0.35
"""For each servo at full duty."""
_STALLED_PER_S = 5
_GRIPPER = 5


class Board:
    def __init__(self, port, calibration, pose, scene, holding):
        self._port, self._pty = Path(port), None
        self._servos = {joint: Servo(joint, entry["id"]) for joint, entry in calibration.items()}
        self._bus = Bus(list(self._servos.values()))
        zeros, scales = [], []
        for joint, entry in calibration.items():
            servo, low, high = self._servos[joint], entry["range_min"], entry["range_max"]
            servo["min_position_limit"], servo["max_position_limit"] = low, high
            servo["homing_offset"] = entry["homing_offset"]
            zeros.append(entry["homing_offset"] + (low if joint == "gripper" else (low + high) / 2))
            scales.append((high - low) / 100 if joint == "gripper" else _COUNTS_PER_DEGREE)
        self._encoder_at_zero, self._counts_per_unit = np.array(zeros), np.array(scales)
        self._blocked, self._object_width, self._then_s = set(), None, time.monotonic()
        self._place(pose, scene)
        if holding:
            for servo in self._bus.servos:
                servo["goal_position"], servo["torque_enable"] = servo.encoder - servo["homing_offset"], 1
        self.replug()

    def serve(self, handle):
        while True:
            masters = self._pty[:1] if self._pty else ()
            ready, _, _ = select.select([*masters, handle], [], [], self._body.idle_step_s)
            self._advance()
            if masters and masters[0] in ready:
                os.write(masters[0], self._bus.receive(os.read(masters[0], 4096)))
                # A real port forgets a killed owner's claim. A pty would not, while we hold it open.
                fcntl.ioctl(self._pty[1], termios.TIOCNXCL)
            elif handle in ready:
                name, arguments = handle.recv()
                handle.send(getattr(self, name)(*arguments))

    def _place(self, pose, scene):
        self._scene = scene
        self._body = Physical(pose, scene) if scene else Kinematic(pose)
        self._targets = np.array(pose, float)
        self._sense()

    def _advance(self):
        # The gears hold a joint that has no torque where it was left.
        for index, (servo, goal) in enumerate(zip(self._bus.servos, self.goals(), strict=True)):
            if servo["torque_enable"] and servo.joint not in self._blocked and not servo.latched_alarms:
                self._targets[index] = goal
            elif abs(self._targets[index] - self._body.pose[index]) > 0.2:
                self._targets[index] = self._body.pose[index]
        before = self._body.pose.copy()
        if self._object_width is not None and before[_GRIPPER] >= self._object_width:
            self._targets[_GRIPPER] = max(self._targets[_GRIPPER], self._object_width)
        self._body.advance(self._targets)
        self._sense()
        self._load(abs(self._body.pose - before))

    def _load(self, travels):
        """Moving and pushing both draw current from the one supply."""
        then_s, self._then_s = self._then_s, time.monotonic()
        elapsed_s, servos = self._then_s - then_s, self._bus.servos
        speeds = travels / elapsed_s
        drawn = 0
        for servo, speed in zip(servos, speeds, strict=True):
            stalled = speed < _STALLED_PER_S
            servo.push(elapsed_s, stalled=stalled)
            drawn += servo.duty if stalled else min(1, speed / TOP_SPEED_PER_S)
        for servo in servos:
            servo["present_voltage"] = math.floor((servo.supply_v - _SAG_V * drawn) * 10 + 0.1)

    def _sense(self):
        counts = self._body.pose * self._counts_per_unit + self._encoder_at_zero
        for servo, count in zip(self._bus.servos, counts.tolist(), strict=True):
            servo.encoder = round(count)

    def joints(self):
        return self._body.pose

    def goals(self):
        wanted = [servo.wanted_encoder for servo in self._bus.servos]
        return (wanted - self._encoder_at_zero) / self._counts_per_unit

    def torque(self):
        return [bool(servo["torque_enable"]) for servo in self._bus.servos]

    def writes(self):
        return self._bus.writes

    def packets(self):
        return self._bus.packets

    def item_poses(self):
        return self._body.item_poses()

    def in_bowl(self):
        return self._body.in_bowl()

    def set_pose(self, pose):
        self._place(pose, self._scene)

    def set_scene(self, scene):
        self._place(self._body.pose, scene)

    def set_register(self, joint, name, value):
        self._servos[joint][name] = value

    def register(self, joint, name):
        return self._servos[joint][name]

    def set_object(self, width):
        self._object_width = width

    def set_voltage(self, joint, volts):
        self._servos[joint].supply_v = volts

    def drop(self, count):
        self._bus.to_drop = count

    def corrupt(self, count):
        self._bus.to_corrupt = count

    def drop_all(self):
        self._bus.deaf = True

    def silence(self, joint):
        self._bus.silent.add(joint)

    def block(self, joint):
        self._blocked.add(joint)

    def overload(self, joint, latched):
        if latched:
            self._servos[joint].latched_alarms = OVERLOAD
        else:
            self._servos[joint].alarms = OVERLOAD

    def heal(self):
        self._bus.deaf, self._bus.to_drop, self._bus.to_corrupt = False, 0, 0
        self._bus.silent.clear()
        self._blocked.clear()
        for servo in self._bus.servos:
            servo.alarms = servo.latched_alarms = 0
            servo["present_temperature"], servo.supply_v = 32, SUPPLY_V

    def power_cycle(self):
        for servo in self._bus.servos:
            servo["torque_enable"] = servo["goal_position"] = servo["acceleration"] = 0
            servo.alarms = servo.latched_alarms = 0

    def unplug(self):
        if self._pty:
            self._port.unlink()
            for end in self._pty:
                os.close(end)
            self._pty = None

    def replug(self):
        if not self._pty:
            self._pty = os.openpty()
            tty.setraw(self._pty[1])
            self._port.symlink_to(os.ttyname(self._pty[1]))


def main():
    # An arm outlives a Ctrl-C. This process ends when its handle does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    handle = Connection(int(sys.argv[1]))
    board = Board(*handle.recv())
    handle.send(None)
    try:
        board.serve(handle)
    except (EOFError, ConnectionError):
        board.unplug()


if __name__ == "__main__":
    main()
