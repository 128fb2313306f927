# Where each camera of `spec` is found.
cameras:
  wrist: {kind: usb, device: /dev/video0}
  middle: {kind: realsense, serial: null}
