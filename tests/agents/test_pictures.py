"""Pictures as each provider takes them: their limits in bytes, and their cost in tokens."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from proctor.agents.providers.pictures import fitted, picture_tokens
from proctor.core.chat import Picture, Prompt, Turn


def test_only_a_picture_that_would_be_refused_is_shrunk():
    noise = np.random.default_rng(0).integers(0, 256, (1400, 1900, 3), np.uint8)
    heavy, wide = Picture.of(Image.fromarray(noise), "png"), Picture.of(Image.new("RGB", (2400, 120)), "png")

    def sent(provider, *parts):
        return fitted(provider, Prompt("", (Turn("user", parts),))).turns[0].parts

    assert len(base64.b64encode(heavy.data)) > 10**7
    lighter, *rest = sent("anthropic", heavy, wide, "Text")
    assert (len(base64.b64encode(lighter.data)) < 10**7, rest) == (True, [wide, "Text"])
    assert Image.open(io.BytesIO(lighter.data)).size == (1900, 1400)
    assert sent("anthropic", *[wide] * 21)[0].image().size == (2000, 100)
    assert sent("openai", heavy) == (heavy,)
    assert sum(len(picture.data) for picture in sent("gemini", *[heavy] * 2)) * 4 / 3 < 20e6


@pytest.mark.parametrize(
    ("provider", "model", "size", "tokens"),
    [
        ("openai", "gpt-4o", (1024, 1024), 765),
        ("openai", "gpt-4o", (2048, 4096), 1105),
        ("openai", "gpt-4.1-mini", (1024, 1024), 1024 * 1.62),
        ("openai", "gpt-5.4-nano", (1024, 1024), 1024 * 2.46),
        ("openai", "gpt-5.5", (1024, 1024), 1024 * 1.2),
        ("anthropic", "claude-sonnet-4-5", (1000, 1000), 1296),
        ("anthropic", "claude-sonnet-4-20250514", (2000, 1500), 1568),
        ("anthropic", "claude-opus-4-7", (1920, 1080), 2691),
        ("anthropic", "claude-sonnet-5-5", (3840, 2160), 4784),
        ("gemini", "gemini-2.5-flash", (960, 540), 6 * 258),
        ("gemini", "gemini-2.5-flash", (320, 240), 258),
    ],
)
def test_picture_tokens_match_the_providers_worked_examples(provider, model, size, tokens):
    assert picture_tokens(provider, model, *size) == pytest.approx(tokens, abs=1)
