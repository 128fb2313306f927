"""Just enough of Dynamixel X servos, on protocol 2, for LeRobot's Koch driver. They do not move."""

import os
import select
import threading
import tty

_HEADER = b"\xff\xff\xfd\x00"
_READ, _WRITE, _STATUS, _SYNC_READ, _SYNC_WRITE = 0x02, 0x03, 0x55, 0x82, 0x83
_ACCESS_ERROR = 7
# Address and size. Those below torque_enable are EEPROM, which is locked under torque.
REGISTERS = {
    "model_number": (0, 2),
    "temperature_limit": (31, 1),
    "max_position_limit": (48, 4),
    "min_position_limit": (52, 4),
    "torque_enable": (64, 1),
    "hardware_error_status": (70, 1),
    "goal_position": (116, 4),
    "present_position": (132, 4),
    "present_input_voltage": (144, 2),
    "present_temperature": (146, 1),
}


def _crc(data):
    crc = 0
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x8005 * (crc >> 15)) & 0xFFFF
    return crc.to_bytes(2, "little")


def _status(servo_id, data=b"", error=0):
    body = (
        _HEADER + bytes([servo_id]) + (len(data) + 4).to_bytes(2, "little") + bytes([_STATUS, error]) + data
    )
    return body + _crc(body)


class DynamixelBus:
    """`servos` gives each id's registers by name."""

    def __init__(self, servos):
        self._tables = {servo_id: bytearray(256) for servo_id in servos}
        for servo_id, registers in servos.items():
            for name, value in registers.items():
                self.set(servo_id, name, value)
        self.writes = []
        self._pty = os.openpty()
        tty.setraw(self._pty[1])
        self.port, self._closing = os.ttyname(self._pty[1]), threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def set(self, servo_id, name, value):
        address, size = REGISTERS[name]
        self._tables[servo_id][address : address + size] = value.to_bytes(size, "little")

    def get(self, name):
        address, size = REGISTERS[name]
        return [int.from_bytes(table[address : address + size], "little") for table in self._tables.values()]

    def close(self):
        self._closing.set()
        self._thread.join()
        for end in self._pty:
            os.close(end)

    def _serve(self):
        received = b""
        while not self._closing.is_set():
            if select.select(self._pty[:1], [], [], 0.05)[0]:
                received += os.read(self._pty[0], 4096)
            while len(received) >= (end := 7 + int.from_bytes(received[5:7], "little")):
                request, received = received[:end], received[end:]
                os.write(self._pty[0], self._obey(request[4], request[7], request[8:-2]))

    def _obey(self, servo_id, instruction, data):
        address, size = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4], "little")
        if instruction in (_READ, _SYNC_READ):
            ids = data[4:] or [servo_id]
            return b"".join(_status(each, self._tables[each][address : address + size]) for each in ids)
        if instruction == _WRITE:
            return _status(servo_id, error=self._write(servo_id, address, data[2:]))
        assert instruction == _SYNC_WRITE
        for at in range(4, len(data), size + 1):
            self._write(data[at], address, data[at + 1 : at + 1 + size])
        return b""

    def _write(self, servo_id, address, data):
        table, (torque, _) = self._tables[servo_id], REGISTERS["torque_enable"]
        if address < torque and table[torque]:
            return _ACCESS_ERROR
        self.writes.append((servo_id, address, data))
        table[address : address + len(data)] = data
        return 0
