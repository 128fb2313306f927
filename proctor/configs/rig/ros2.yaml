# A rig across a ROS 2 graph. Only Proctor's own nodes read `arm`, `leader` and `cameras`. The one exception
# is a camera's `rotation`, which the recording side reads.
defaults:
  - so101
  - _self_

_target_: proctor.robot.ros.rig.open_rig
spec:
  live: true
ros:
  follower:
    states: /follower/joint_states
    qos: auto  # reliable, best_effort, or auto to match the publisher
    controllers:
      - {topic: /follower/forward_controller/commands, kind: forward, joints: null}
    stop: /follower/stop
    status: /follower/status
  leader_states: /leader/joint_states
  twin_scene: /twin/scene
  calibration: null  # a LeRobot calibration file, for a driver that counts radians from tick 2048
  joints: {}  # by the spec's name without `.pos`: name, sign, zero_rad or range_rad
  every_camera:
    image: /camera/NAME/color/image_raw
    info: /camera/NAME/color/camera_info
    depth: /camera/NAME/aligned_depth_to_color/image_raw
    compressed: false
    qos: auto
    align_by: null  # arrival, for a driver such as usb_cam that stamps its frames early
  cameras: {}  # by name: what differs from every_camera
  align_by: stamp  # or arrival, where the publishers' clocks differ from this machine's
  align_window_s: 0.1  # how far back an observation may reach to match its slowest stream
  discovery_timeout_s: 30
  states_per_s: 60  # how often the arm and twin nodes publish their joints
  command_timeout_s: 0.25  # those nodes hold the arm after this long without a command
