# Azure OpenAI: `azure:DEPLOYMENT`, with AZURE_OPENAI_ENDPOINT and AZURE_OPENAI_API_KEY.
_target_: proctor.agents.providers.model.azure
interface: chat
model: null
max_tokens: 8192
timeout_s: 150
retries: 6
longest_wait_s: 120
