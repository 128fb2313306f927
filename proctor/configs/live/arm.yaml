# The follower and its leader, by LeRobot's names for their types and settings. `id` names the calibration
# file. Only teleoperation opens the leader.
arm: {type: so101_follower, port: /dev/ttyACM0, id: null}
leader: {type: so101_leader, port: /dev/ttyACM1, id: null}
