"""Feetech STS3215 servos on one bus: the packets, the control table and the firmware's behaviour."""

import time
from typing import NamedTuple

PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 0x01, 0x02, 0x03, 0x82, 0x83
HEADER = b"\xff\xff"
VOLTAGE, SENSOR, OVERHEAT, OVERCURRENT, OVERLOAD = 1, 2, 4, 8, 32
COUNTS = 4096
SUPPLY_V = 5.0
"""The standard kit's."""
_FULL_DUTY_ERROR = 114
"""In counts: ten degrees from its goal, the motor is driven as hard as it may be."""

# Address, size and value at power-on.
REGISTERS = {
    "firmware_major_version": (0, 1, 3),
    "firmware_minor_version": (1, 1, 10),
    "model_number": (3, 2, 777),
    "id": (5, 1, 1),
    "return_delay_time": (7, 1, 250),
    "min_position_limit": (9, 2, 0),
    "max_position_limit": (11, 2, 4095),
    "max_temperature_limit": (13, 1, 70),
    "max_voltage_limit": (14, 1, 80),
    "min_voltage_limit": (15, 1, 40),
    "max_torque_limit": (16, 2, 1000),
    "phase": (18, 1, 12),
    "p_coefficient": (21, 1, 32),
    "d_coefficient": (22, 1, 32),
    "i_coefficient": (23, 1, 0),
    "protection_current": (28, 2, 500),
    "homing_offset": (31, 2, 0),
    "operating_mode": (33, 1, 0),
    "protection_time": (35, 1, 200),
    "overload_torque": (36, 1, 80),
    "torque_enable": (40, 1, 0),
    "acceleration": (41, 1, 0),
    "goal_position": (42, 2, 0),
    "lock": (55, 1, 1),
    "present_position": (56, 2, 0),
    "present_voltage": (62, 1, 50),
    "present_temperature": (63, 1, 32),
    "status": (65, 1, 0),
    "maximum_acceleration": (85, 1, 50),
}
_NAMES = {address: name for name, (address, _, _) in REGISTERS.items()}
_SIGN_BITS = {"homing_offset": 1 << 11, "goal_position": 1 << 15, "present_position": 1 << 15}


class Write(NamedTuple):
    time_ns: int
    joint: str
    register: str
    value: int


def packet(servo_id, code, data=b""):
    body = bytes([servo_id, len(data) + 2, code, *data])
    return HEADER + body + bytes([~sum(body) & 0xFF])


class Servo:
    def __init__(self, joint, servo_id):
        self.joint, self._table = joint, bytearray(256)
        for name, (_, _, value) in REGISTERS.items():
            self[name] = value
        self["id"] = servo_id
        self.encoder = 0
        self.alarms = self.latched_alarms = 0
        self.supply_v = SUPPLY_V
        self._alarms_reported = False
        self._overloaded_s = 0.0

    def __getitem__(self, name):
        address, size, _ = REGISTERS[name]
        raw, sign = int.from_bytes(self._table[address : address + size], "little"), _SIGN_BITS.get(name, 0)
        return -(raw ^ sign) if raw & sign else raw

    def __setitem__(self, name, value):
        address, size, _ = REGISTERS[name]
        raw = -value | _SIGN_BITS[name] if value < 0 else value
        self._table[address : address + size] = raw.to_bytes(size, "little")

    @property
    def status(self):
        powered = self["min_voltage_limit"] <= self["present_voltage"] <= self["max_voltage_limit"]
        hot = self["present_temperature"] > self["max_temperature_limit"]
        return self.alarms | self.latched_alarms | OVERHEAT * hot | VOLTAGE * (not powered)

    @property
    def wanted_encoder(self):
        """The firmware clamps a goal to the limits, and leaves the register as it was written."""
        goal = min(max(self["goal_position"], self["min_position_limit"]), self["max_position_limit"])
        return goal + self["homing_offset"]

    @property
    def duty(self):
        """The share of its full torque with which it pushes towards its goal."""
        if not self["torque_enable"] or self.latched_alarms:
            return 0
        return min(
            abs(self.wanted_encoder - self.encoder) / _FULL_DUTY_ERROR, self["max_torque_limit"] / 1000
        )

    def push(self, elapsed_s, *, stalled):
        """The alarm comes once it has stalled above `overload_torque` percent for `protection_time`."""
        overloaded = stalled and self.duty * 100 > self["overload_torque"]
        self._overloaded_s = self._overloaded_s + elapsed_s if overloaded else 0
        if self._overloaded_s >= self["protection_time"] / 100:
            self.alarms, self._overloaded_s = self.alarms | OVERLOAD, 0

    def read(self, address, size):
        self["present_position"] = (self.encoder - self["homing_offset"]) % COUNTS
        self["status"] = self.status
        if address <= REGISTERS["status"][0] < address + size:
            self._alarms_reported = bool(self.alarms)
        return self.reply(self._table[address : address + size])

    def write(self, address, data):
        self._table[address : address + len(data)] = data
        name = _NAMES.get(address)
        if name == "goal_position":
            # A goal switches the torque on, and ends the protection against an overload.
            self["torque_enable"] = 1
            if self._alarms_reported:
                self.alarms, self._alarms_reported = 0, False
        value = self[name] if name else int.from_bytes(data, "little")
        return Write(time.monotonic_ns(), self.joint, name or f"address_{address}", value)

    def reply(self, data=b""):
        return packet(self["id"], self.status, data)


class Bus:
    def __init__(self, servos):
        self.servos, self.writes = servos, []
        self.silent = set()
        self.deaf = False
        self.to_drop = self.to_corrupt = self.packets = 0
        self._received = b""

    def receive(self, data):
        """The answer to the last request only: a host that has sent another has given up on the earlier."""
        self._received += data
        answer = b""
        while (start := self._received.find(HEADER)) >= 0 and len(self._received) >= start + 4:
            end = start + 4 + self._received[start + 3]
            if len(self._received) < end:
                break
            request, self._received = self._received[start:end], self._received[end:]
            if len(request) >= 6 and request == packet(request[2], request[4], request[5:-1]):
                answer = self._deliver(request[2], request[4], request[5:-1])
        return answer

    def _deliver(self, servo_id, instruction, data):
        self.packets += 1
        if self.deaf:
            return b""
        if self.to_drop and instruction != SYNC_WRITE:
            self.to_drop -= 1
            return b""
        answer = self._obey(servo_id, instruction, data)
        if self.to_corrupt and answer:
            self.to_corrupt -= 1
            return answer[:-1] + bytes([answer[-1] ^ 0xFF])
        return answer

    def _obey(self, servo_id, instruction, data):
        present = {servo["id"]: servo for servo in self.servos if servo.joint not in self.silent}
        if instruction == SYNC_READ:
            return b"".join(present[each].read(data[0], data[1]) for each in data[2:] if each in present)
        if instruction == SYNC_WRITE:
            for at in range(2, len(data), data[1] + 1):
                if data[at] in present:
                    self.writes.append(present[data[at]].write(data[0], data[at + 1 : at + 1 + data[1]]))
            return b""
        if (servo := present.get(servo_id)) is None:
            return b""
        if instruction == READ:
            return servo.read(data[0], data[1])
        if instruction == WRITE:
            self.writes.append(servo.write(data[0], data[1:]))
        elif instruction != PING:
            self.writes.append(Write(time.monotonic_ns(), servo.joint, "instruction", instruction))
        return servo.reply()
