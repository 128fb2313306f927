"""One attempt by a vision-language model: the loop, prompts, providers and the token budget."""
