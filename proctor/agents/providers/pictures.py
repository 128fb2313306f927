"""Each provider's limits on pictures, and the tokens that it charges for one."""

import re
from dataclasses import replace
from math import ceil

from proctor.core.chat import Picture, Prompt
from proctor.policies.model_kinds import Provider

# The most bytes in one picture, and in all pictures of a request, before base64 adds a third.
_LIMITS: dict[Provider, tuple[int, int]] = {
    "openai": (15_000_000, 36_000_000),
    "azure": (15_000_000, 36_000_000),
    "anthropic": (7_500_000, 23_000_000),
    "gemini": (14_000_000, 14_000_000),
}
_ANTHROPIC_FEW_PICTURES = 20
_CLAUDE_BEFORE_4_7 = r"claude-(3|[a-z]+-4(-[0-6]\b|-\d{8}|@|$))"
# For models that use tiles: the base tokens of a picture, and the tokens of each tile.
_OPENAI_TILES = {r"gpt-4o-mini": (2833, 5667), r"gpt-5(\.1)?(-|$)": (70, 140), r"o[13]": (75, 150)}
# For models that use patches: tokens per patch, and the most patches at the default detail. First match wins.
_OPENAI_PATCHES = {
    r"gpt-(4\.1|5|5\.4)-mini": (1.62, 1536),
    r"gpt-(4\.1|5|5\.4)-nano": (2.46, 1536),
    r"o4-mini": (1.72, 1536),
    r"gpt-5\.[23]": (1.2, 1536),
    r"gpt-5\.4": (1.2, 2500),
    r"gpt-(5\.[5-9]|[6-9])": (1.2, 10_000),
}


def fitted(provider: Provider, prompt: Prompt) -> Prompt:
    """The prompt, with each picture that the provider would refuse converted to a smaller JPEG."""
    pictures = prompt.pictures
    if provider not in _LIMITS or not pictures:
        return prompt
    most_bytes, request_bytes = _LIMITS[provider]
    if sum(len(picture.data) for picture in pictures) > request_bytes:
        most_bytes = min(most_bytes, request_bytes // len(pictures))
    many = provider == "anthropic" and len(pictures) > _ANTHROPIC_FEW_PICTURES
    side_px = 2000 if many else 8000
    turns = (
        replace(
            turn,
            parts=tuple(p if isinstance(p, str) else _shrunk(p, most_bytes, side_px) for p in turn.parts),
        )
        for turn in prompt.turns
    )
    return replace(prompt, turns=tuple(turns))


def _shrunk(picture: Picture, most_bytes: int, side_px: int) -> Picture:
    image = picture.image()
    while len(picture.data) > most_bytes or max(image.size) > side_px:
        image.thumbnail((side_px, side_px))
        picture = Picture.of(image)
        if len(picture.data) > most_bytes:
            side_px = int(0.8 * max(image.size))
    return picture


def picture_tokens(provider: Provider, model: str, width: int, height: int) -> float:
    """A picture's tokens, by the provider's published rule. Compatible servers get `usual_tokens`."""
    if provider in ("openai", "azure"):
        return _openai_tokens(model, width, height)
    if provider == "anthropic":
        side_px, most = (1568, 1568) if re.search(_CLAUDE_BEFORE_4_7, model) else (2576, 4784)
        scale = min(1, side_px / max(width, height))
        return min(most, usual_tokens(round(width * scale), round(height * scale)))
    if provider == "gemini":
        return _gemini_tokens(model, width, height)
    return usual_tokens(width, height)


def usual_tokens(width: int, height: int) -> float:
    """The rule of Qwen2.5-VL and of Claude: one token for each square of 28 by 28 pixels."""
    return ceil(width / 28) * ceil(height / 28)


def _gemini_tokens(model: str, width: int, height: int) -> float:
    if not re.search(r"gemini-[12]\b", model):
        return 1120
    if max(width, height) <= 384:
        return 258
    tile_px = min(768, max(256, min(width, height) // 1.5))
    return 258 * ceil(width / tile_px) * ceil(height / tile_px)


def _openai_tokens(model: str, width: int, height: int) -> float:
    for pattern, (each, most) in _OPENAI_PATCHES.items():
        if re.match(pattern, model):
            return each * min(most, ceil(width / 32) * ceil(height / 32))
    whole, each = next((rule for name, rule in _OPENAI_TILES.items() if re.match(name, model)), (85, 170))
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return whole + each * ceil(round(width * scale) / 512) * ceil(round(height * scale) / 512)
