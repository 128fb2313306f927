"""Removes the reasoning and the markers that some models put around their answers."""

import re

# Each way of opening reasoning, and what closes it.
_MARKERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma 4
    # OpenAI's harmony format, in which everything before the final channel is reasoning.
    "<|channel|>analysis": "<|channel|>final",
    "<|channel|>commentary": "<|channel|>final",
}
_REASONING = re.compile(
    "|".join(rf"{re.escape(start)}.*?(?:{re.escape(end)}|\Z)" for start, end in _MARKERS.items())
    # Harmony again, from a server that drops special tokens.
    + r"|\Aanalysis.*?assistantfinal",
    re.DOTALL | re.IGNORECASE,
)
_END = re.compile("|".join(map(re.escape, _MARKERS.values())), re.IGNORECASE)
_AROUND_AN_ANSWER = re.compile(
    r"<\|start\|>assistant|<\|constrain\|>\w*"
    r"|<\|(?:message|return|end|(?:begin|end)_of_(?:box|solution)|(?:start|end)_response)\|>",
    re.IGNORECASE,
)
_BOX = re.compile(r"<\|begin_of_box\|>([^<]*)<\|end_of_box\|>", re.IGNORECASE)


def strip_reasoning(reply: str) -> str:
    """The reply without its reasoning. Reasoning that is never closed runs to the end."""
    return _AROUND_AN_ANSWER.sub("", _after_reasoning(reply))


def boxed_answer(reply: str) -> str:
    """What GLM last put in its answer box, outside its reasoning. Empty if there is no box."""
    return str((_BOX.findall(_after_reasoning(reply)) or [""])[-1]).strip()


def _after_reasoning(reply: str) -> str:
    # Some chat templates write the opening marker themselves, so a reply may contain only the closing one.
    return _END.split(_REASONING.sub("", reply))[-1]
