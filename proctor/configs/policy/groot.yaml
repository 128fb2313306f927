# GR00T's ZeroMQ server: `groot://HOST:PORT`. The keys are those of its SO-101 example.
_target_: proctor.policies.remote.groot.GrootPolicy
address: null
cameras: {middle: front, wrist: wrist}
joint_groups: [{key: single_arm, joints: 5}, {key: gripper, joints: 1}]
language_key: null       # null is the one that the server names
dialect: null            # n1.5, n1.6 or n1.7; null is the one that the server speaks
image_size: null         # such as {width: 640, height: 480}; null sends each frame at its own size
resize: stretch          # or pad
actions_per_chunk: 8     # how many to execute before asking again, as in that example; null is all
reconnect_s: 120
api_key_env: null
