# Anthropic: `anthropic:MODEL`, with ANTHROPIC_API_KEY.
_target_: proctor.agents.providers.model.anthropic
interface: chat
model: null
max_tokens: 8192
timeout_s: 150
retries: 6
longest_wait_s: 120
