# The follower, by LeRobot's names for its type and settings. `id` names its calibration file.
arm: {type: so101_follower, port: /dev/ttyACM0, id: null}
