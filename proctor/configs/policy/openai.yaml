# OpenAI: `openai:MODEL`, with OPENAI_API_KEY. docs/navigation/models.md lists every setting.
_target_: proctor.agents.providers.model.openai
interface: chat
model: null
max_tokens: 8192
timeout_s: 150
retries: 6
longest_wait_s: 120
