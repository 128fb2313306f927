# GR00T N1.7 as Spa-Bench's "Frozen LLM": all but the language model. The paper gave it the trimmed dataset.
epochs: 12
batch_size: 96
device_batch_size: 24
lerobot:
  policy:
    type: groot
    base_model_path: nvidia/GR00T-N1.7-3B
    chunk_size: 16
    n_action_steps: 16
    tune_llm: false
    tune_visual: true
    optimizer_lr: 1.0e-4
    optimizer_weight_decay: 1.0e-5
    warmup_ratio: 0.05
    max_steps: ${steps}  # the step count that the warm-up ratio applies to
