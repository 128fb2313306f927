# What every recipe starts from. docs/guides/training.md explains the keys.
defaults:
  - _self_
  - recipe@_global_: act

seed: 0
units: null            # if the dataset does not say: degrees, normalised, radians, or one for each joint
processes: 1           # one for each GPU
warm_up_updates: 0
checkpoints: 12        # evenly spaced; the last is at the end
save_untrained: false  # also save the weights that training starts from, as checkpoint 000000
allow_leaks: false     # train although the audit finds what Spa-Bench withholds
new_layers: []         # layers that the pretrained weights lack, and that may start at random
corrections_only: true # of an episode with takeovers, leave out the frames in which the policy drove
adapt: false           # with --from: take the cameras, joints and normalisation from the data
lerobot:               # LeRobot's own settings, as `lerobot-train` takes them
  policy: {push_to_hub: false}
  trackio: {enable: false, push_to_hub: false}
