# vLLM, Ollama, `transformers serve` and the like: `openai-compatible:MODEL@URL`.
_target_: proctor.agents.providers.model.compatible
interface: chat
model: null
max_tokens: 8192
timeout_s: 150
retries: 6
longest_wait_s: 120
