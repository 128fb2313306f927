# VLA-0's HTTP service: `vla0://HOST:PORT`.
_target_: proctor.policies.remote.vla0.Vla0Policy
address: null
camera_order: [wrist, middle]  # the server identifies its images only by their order
image_size: null               # such as {width: 224, height: 224}; null sends each frame at its own size
resize: stretch                # or pad
actions_per_chunk: null        # how many to execute before asking again; null is all
reconnect_s: 120
api_key_env: null
