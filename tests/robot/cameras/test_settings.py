import sys

import numpy as np
import pytest
import yaml

from proctor.core.errors import ProctorError
from proctor.engine.overrides import resolve
from proctor.robot.cameras.realsense import choose_serial
from proctor.robot.cameras.settings import CameraSettings
from tests.robot.cameras.watching import opened


def configured(name, *overrides):
    config = resolve(["rig=so101", *(f"rig.cameras.{name}.{override}" for override in overrides)])
    return CameraSettings.of(name, config.model_dump()["rig"]["cameras"][name])


def test_switching_a_cameras_kind_needs_only_that_kinds_keys():
    assert configured("wrist", "kind=realsense", "serial=012345670123").serial == "012345670123"
    assert configured("middle", "kind=usb", "device=2").device == 2


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("wrist", ["serial=123"], r"wrist\.kind=realsense"),
        ("middle", ["device=/dev/video2"], r"middle\.kind=usb"),
        ("middle", ["serial=123", "bag=a.bag"], "both a serial and a bag"),
        ("wrist", ["exposure=100"], r"wrist\.kind=realsense"),
        ("middle", ["gain=16", "bag=a.bag"], "cannot be adjusted"),
        ("middle", ["serial=1.5e11"], "serial"),
        ("wrist", ["kind=webcam"], "'usb' or 'realsense'"),
    ],
)
def test_a_setting_that_would_be_ignored_or_misread_is_refused(name, overrides, cause):
    with pytest.raises(ProctorError, match=cause):
        configured(name, *overrides)


def test_a_serial_finds_its_camera_however_it_is_typed():
    random = np.random.default_rng(0)
    serials = [
        "0" * zeros + "".join(map(str, random.integers(1, base, 12 - zeros)))
        for zeros in (0, 1, 2)
        for base in (8, 10)
        for _ in range(10)
    ]
    present = dict.fromkeys([*serials, "f0245826"], "D435")
    for serial in present:
        for typed in (serial, f"'{serial}'", f"_{serial}", serial.lstrip("0"), serial.upper()):
            assert choose_serial(yaml.safe_load(typed), present) == serial


def test_a_models_name_serves_for_a_serial_as_in_lerobot():
    assert choose_serial("RealSense D405", {"1": "RealSense D435", "2": "RealSense D405"}) == "2"


def test_a_number_that_could_be_either_of_two_cameras_is_refused():
    with pytest.raises(ProctorError, match=r"several.*in quotes"):
        choose_serial(yaml.safe_load("000000000010"), {"000000000010": "D435", "000000000008": "D405"})


@pytest.mark.parametrize(("kind", "module"), [("usb", "cv2"), ("realsense", "pyrealsense2")])
def test_a_missing_driver_names_its_extra(monkeypatch, kind, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"proctor.robot.cameras.{kind}", raising=False)
    with pytest.raises(ProctorError, match=f"{module} is not installed. Run `"):
        opened({"kind": kind})
