# A person, who plays the navigation benchmarks in a browser and is shown what a model is sent.
# As for a model, `history`, `prompt` and `prompt_file` change what that is.
privileged: false
