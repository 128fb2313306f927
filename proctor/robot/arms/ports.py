"""Why a serial port cannot be opened."""

import os
from pathlib import Path

from proctor.robot.arms.problems import Problem

_BY_ID = Path("/dev/serial/by-id")


def explain_port(port: str, key: str, error: BaseException) -> Problem:
    path = Path(port)
    if not path.exists():
        seen = ", ".join(map(str, sorted(_BY_ID.glob("*")))) or "none"
        return Problem(
            f"There is no port {port}.",
            f"Plug the USB cable in, or set {key}.port. lerobot-find-port tells which it is. "
            f"USB serial ports here: {seen}.",
        )
    if not os.access(path, os.R_OK | os.W_OK):
        return Problem(
            f"You may not use {port}.",
            "Join its group, which is dialout on most systems: sudo usermod -aG dialout $USER. "
            "Then log in again.",
        )
    if "busy" in str(error).lower() or "lock" in str(error).lower():
        return Problem(f"{port} is busy.", f"Close the program that has it open. fuser -v {port} names it.")
    return Problem(
        f"{port} cannot be opened as a serial port: {error}.", f"Set {key}.port. Try lerobot-find-port."
    )
