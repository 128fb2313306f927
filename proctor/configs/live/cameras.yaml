# Where each camera of `spec` is found. `usb` reads `device` and `format`; `realsense` reads `serial` or `bag`.
cameras:
  wrist: {kind: usb, device: /dev/video0, format: MJPG, serial: null, bag: null}
  middle: {kind: realsense, device: /dev/video0, format: MJPG, serial: null, bag: null}
