# Where each camera of `spec` is found. `usb` reads `device` and `format`; `realsense` reads `serial` or `bag`.
# The other names are LeRobot's. Only `realsense` has `exposure`, `gain` and `white_balance`.
cameras:
  wrist:
    kind: usb
    device: /dev/video0
    format: MJPG
    serial: null
    bag: null
    rotation: 0  # degrees clockwise. `spec` gives the size after the rotation
    warmup_s: 1
    exposure: null
    gain: null
    white_balance: null
  middle:
    kind: realsense
    device: /dev/video0
    format: MJPG
    serial: null
    bag: null
    rotation: 0
    warmup_s: 1
    exposure: null
    gain: null
    white_balance: null
