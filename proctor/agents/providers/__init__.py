"""Models behind the APIs of OpenAI, Anthropic, Google and compatible servers."""
