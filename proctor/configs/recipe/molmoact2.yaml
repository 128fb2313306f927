# MolmoAct2 as Spa-Bench trained it, with only the token embeddings frozen.
epochs: 12
batch_size: 96
device_batch_size: 24
warm_up_updates: 200
lerobot:
  policy:
    type: molmoact2
    checkpoint_path: allenai/MolmoAct2
    chunk_size: 30
    n_action_steps: 30
    train_mode_vlm: fft
    freeze_embedding: true
    normalization_mapping: {VISUAL: IDENTITY, STATE: MIN_MAX, ACTION: MIN_MAX}
    optimizer_lr: 1.0e-5
    optimizer_vit_lr: 5.0e-6
    optimizer_connector_lr: 5.0e-6
    optimizer_action_expert_lr: 5.0e-5
    optimizer_weight_decay: 0
    scheduler_warmup_steps: ${warm_up_steps}
    scheduler_decay_steps: ${steps}
    # The rest is Proctor's choice. Its prompt names the robot, in the words of its own pretraining.
    setup_type: single so100/so101 robotic arm in molmoact2
    control_mode: absolute joint pose
    normalize_gripper: true  # otherwise the model expects -1 to 1
    gradient_checkpointing: true
