# openpi's websocket server: `openpi://HOST:PORT`. The keys are those of its LIBERO example.
_target_: proctor.policies.remote.openpi.OpenpiPolicy
address: null
cameras: {middle: observation/image, wrist: observation/wrist_image}
state_key: observation/state
prompt_key: prompt
actions_key: actions
images_key: null         # nest the images under this key, as ALOHA's transform wants
channels_first: false
image_size: {width: 224, height: 224}  # null sends each frame at its own size
resize: pad              # or stretch
actions_per_chunk: 5     # how many to execute before asking again, as in that example; null is all
reconnect_s: 120
api_key_env: null
