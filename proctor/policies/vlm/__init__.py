"""Vision-language models behind a provider's API."""
