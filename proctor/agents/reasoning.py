"""Removes the reasoning and the markers that some models put around their answers."""

import re

_REASONING = re.compile(
    r"<(think|thinking)>.*?(?:</\1>|\Z)|<\|(?:begin|end)_of_box\|>", re.DOTALL | re.IGNORECASE
)
_END = re.compile(r"</think(?:ing)?>", re.IGNORECASE)


def strip_reasoning(reply: str) -> str:
    """The reply without its `<think>` blocks.

    Some chat templates write the opening tag themselves, so a reply may contain only the closing tag.
    """
    return _END.split(_REASONING.sub("", reply))[-1]
