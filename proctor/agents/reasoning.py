"""What reasoning models wrap around their answers."""

import re

_THOUGHTS = re.compile(
    r"<(think|thinking)>.*?(?:</\1>|\Z)|<\|(?:begin|end)_of_box\|>", re.DOTALL | re.IGNORECASE
)
_END = re.compile(r"</think(?:ing)?>", re.IGNORECASE)


def strip_reasoning(reply: str) -> str:
    """Some chat templates open the thought themselves, so that a reply holds only its end."""
    return _END.split(_THOUGHTS.sub("", reply))[-1]
