# Any LeRobot checkpoint: `lerobot:PATH_OR_HUB_ID`.
_target_: proctor.policies.lerobot.policy.LeRobotPolicy
path: null
revision: null           # for a model on the Hub
device: null             # null picks the best one present
actions_per_chunk: null  # how many to execute before asking again; null is the checkpoint's own number
rtc: auto                # real-time chunking: auto is as the checkpoint's config says; or false, true or its settings
fingerprint_version: 2   # version 1 left out an adapter's base model
spare_cameras: false     # allow camera inputs that the rig does not fill
