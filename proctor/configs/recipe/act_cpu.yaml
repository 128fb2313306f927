# A small ACT that learns protocol=pick_place on rig=twin_small with two CPU cores. It downloads nothing.
epochs: 3
batch_size: 16
device_batch_size: 16
warm_up_updates: 150
checkpoints: 4
save_untrained: true
lerobot:
  num_workers: 0
  policy:
    type: act
    pretrained_backbone_weights: null
    dim_model: 128
    n_heads: 4
    dim_feedforward: 256
    n_encoder_layers: 1
    pre_norm: true
    dropout: 0
    use_vae: false
    chunk_size: 15
    n_action_steps: 5
  # ACT's own optimiser has no schedule, and its learning rate is meant for a pretrained backbone.
  use_policy_training_preset: false
  optimizer: {type: adamw, lr: 5.0e-4, weight_decay: 1.0e-4, grad_clip_norm: 1, fused: true}
  scheduler: {type: cosine_annealing_with_warmup, num_warmup_steps: "${warm_up_steps}"}
