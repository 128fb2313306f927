"""Which RealSense a `serial` setting means."""

import re
from collections.abc import Mapping

from proctor.core.errors import ProctorError


def choose_serial(typed: int | str | None, present: Mapping[str, str]) -> str:
    """`present` gives each connected camera's model by its serial number."""
    matches = [serial for serial in present if typed is None or _spells(typed, serial)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        problem = "There are several RealSense cameras that it could be. Set `serial`, in quotes."
    elif typed is None:
        problem = "No RealSense is connected. Plug one in, or set `kind` to usb."
    else:
        problem = f"No RealSense has the serial {typed}. Plug it in, or correct `serial`, in quotes."
    raise ProctorError(f"{problem} {listing(present)}")


def listing(present: Mapping[str, str]) -> str:
    listed = ", ".join(f'"{serial}" ({model})' for serial, model in sorted(present.items())) or "none"
    return f"RealSense cameras present: {listed}."


def _spells(typed: int | str, serial: str) -> bool:
    # A study's frozen config may hold 012345670123 as YAML 1.1 reads it, in base eight.
    if isinstance(typed, int) and re.fullmatch("0[0-7]+", serial) and int(serial, 8) == typed:
        return True
    # realsense-ros has its users put an underscore first, and spreadsheets drop leading zeros.
    return str(typed).strip().lstrip("_0").lower() == serial.lstrip("0").lower()
