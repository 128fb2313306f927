"""Parses Spa-Bench's requests as people word them. The text is normalised, with `@` for each object named.

A prompt is understood only if one concept and known filler account for every word of it. So a negation,
a second clause or an unknown object leaves it unread, and never misread.
"""

import re
from dataclasses import dataclass

from proctor.eval_protocols.spa_bench.planning.wording import NUMBERS, ORDINALS

NUMBER_WORDS = {
    **{word: count for count, word in enumerate(NUMBERS)},
    **{str(count): count for count in range(len(NUMBERS))},
    "no": 0,
    "nothing": 0,
    "empty": 0,
    "single": 1,
}
ORDINAL_WORDS = {
    **{word: place for place, word in enumerate(ORDINALS, 1)},
    **{f"{place}{end}": place for place, end in enumerate(["st", "nd", "rd", *["th"] * 7], 1)},
}
MASKED = ("direct", "near", "removal")
"""Requests that name what to move, and so need no spatial concept."""
DIRECTIONS = ("front", "behind", "left", "right")


@dataclass(frozen=True)
class ParsedRequest:
    """The spatial concept that a prompt asks for."""

    concept: str
    """A row of a matrix, or `position`, `count` or one of `MASKED`."""
    number: int = 0
    """The place in the row, or the count that the bowl must hold."""
    side: str = ""
    """Where a position is counted from, or whether a count is reached by `addition` or `removal`."""


_THE = r"(?:(?:the|an?) )?"
_IS = r"(?:(?:that|which) (?:is|lies|stands|sits) |standing |lying |sitting )?"
_THING = r"(?:object|item|thing|one|@)"
_THINGS = r"(?:objects?|items?|things?)"
_NUMBER = rf"(?P<number>{'|'.join(NUMBER_WORDS)})"
_ORDINAL = rf"(?P<number>{'|'.join(ORDINAL_WORDS)})"
_SIDE = rf"{_THE}(?:robot |your )?(?:far )?(?P<side>left|right)(?: hand)?(?: side| end)?"

_STATES = {
    "open": ("open|opened|uncovered|lidless", "without lid|with lid off|whose opening is not covered"),
    "closed": ("closed|shut|covered|lidded|sealed|capped", "with lid(?: on)?|whose opening is covered"),
    "upright": ("upright|(?:the )?right (?:side|way) up", "facing up"),
    "upside-down": ("upside down|inverted|overturned|upturned|flipped", "facing down"),
}
_SIZES = {
    "largest": ("largest|biggest", "larger|bigger"),
    "smallest": ("smallest|tiniest|littlest", "smaller|tinier"),
}
_DISTANCES = {
    "closest": "closest|nearest|closer|nearer|at the (?:shortest|smallest|least) distance",
    "furthest": "f[ua]rthe(?:st|r)(?: away)?|most distant|at the (?:greatest|longest|largest) distance",
}
_BETWEEN = "(?:in |midway )?between|in the middle of|flanked by"
_FACE = rf"side of {_THE}@ that is"
_PLACES = {
    "front": rf"(?:in )?front of {_THE}@|{_FACE} (?:nearer|nearest|closer|closest)(?: to)? the robot",
    "behind": rf"(?:behind|(?:in )?back of) {_THE}@|{_FACE} f[ua]rthe(?:r|st) from the robot",
    **{
        side: rf"{side}(?: hand)?(?: side)? of {_THE}@|{_FACE} on the robot {side}|@ {side}(?: side)?$"
        for side in ("left", "right")
    },
    "near": rf"(?:near(?: to)?|next to|beside|close to|alongside|adjacent to|by) {_THE}@",
}
_THAN_ANY = "than (?:any other|all the others)"
_IN_THE_ROW = "(?: in the (?:row|line))?"
_COUNTING = "(?: when you count| counting| starting)?"
_PLACE_IN_ROW = rf"(?P<number>[1-9]|{'|'.join([*ORDINAL_WORDS, *NUMBERS[1:]])})"
_PICKING = [
    *((state, rf"(?:{word}) @|@ {_IS}(?:{word}|{clause})") for state, (word, clause) in _STATES.items()),
    *(
        (size, rf"(?:{most}|{more}) {_THING}|{_THING} {_IS}{_THE}(?:{most}|(?:{more}) {_THAN_ANY})")
        for size, (most, more) in _SIZES.items()
    ),
    *(
        (relation, rf"@ {_IS}{_THE}(?:{words})(?: to| from)? {_THE}@|(?:{words}) @ (?:to|from) {_THE}@")
        for relation, words in _DISTANCES.items()
    ),
    (
        "between",
        rf"@ {_IS}(?:{_BETWEEN}) {_THE}(?:@ and {_THE}|two |both )?@",
    ),
    ("position", rf"{_ORDINAL}(?: {_THING})?{_IN_THE_ROW}{_COUNTING} (?:from|on) {_SIDE}"),
    ("position", rf"{_THING} (?:number |that comes |{_IS}){_PLACE_IN_ROW}{_COUNTING} from {_SIDE}"),
    ("position", rf"{_THING} {_IS}{_THE}(?:f[ua]rthest(?: to)?|(?:on|at) the far) {_SIDE}"),
    ("position", rf"(?P<side>left|right) ?most {_THING}{_IN_THE_ROW}"),
]
_INTO_BOWL = re.compile(r"\b(?:in|into|inside|to) (?:the |a )?bowl\b")
_OUT_OF_BOWL = re.compile(r"\b(?:from|out of) the bowl\b")
_COUNT = re.compile(rf"\b{_NUMBER}(?: {_THINGS})?\b")
_SO_THAT = r"\b(?:so|until|leaving)\b"
_STEP = re.compile(
    r"(add|remove|take(?: out| away)?|put|place)"
    rf"(?: (?:one|an|another)(?: more)?(?: {_THINGS})?(?= .*{_SO_THAT}))?"
)
_FILLER = """put place move pick up grab grasp take lift transfer set drop leave bring carry position get add
    toss throw deposit insert fetch select choose find retrieve collect shift relocate slide lay
    down the a an it and then to in into inside on onto at from of now carefully gently directly just"""
_COUNT_FILLER = """make sure ensure that there is are be exactly precisely only just the bowl hold holds
    contain contains containing has have with in into inside should must end ends up finish leave leaving left
    remain remains a total of all so until it from out to"""


def understand(text: str) -> ParsedRequest | None:
    """Parse a normalised prompt, or return None. The first `@` is the object to be moved."""
    if "bowl" not in text.split():
        found = [place for place, words in _PLACES.items() if _places(words, text)]
        return ParsedRequest(found[0]) if len(found) == 1 else None
    if _OUT_OF_BOWL.search(text) and _is_filler(_OUT_OF_BOWL.sub("", text), "@", "table", "remove"):
        return ParsedRequest("removal") if text.count("@") == 1 else None
    picking, bowls = _INTO_BOWL.subn("", text)
    if bowls == 1:
        for concept, pattern in _PICKING:
            match = re.search(rf"(?<!\S)(?:{pattern})(?!\S)", picking)
            if match and _is_filler(picking.replace(match[0], "", 1), "table"):
                return _picked(concept, match)
        if picking.count("@") == 1 and _is_filler(picking, "@", "table"):
            return ParsedRequest("direct")
    return _count(text)


def _places(words: str, text: str) -> bool:
    """Two objects, one placed by the other, in either order of clauses."""
    rest, found = re.subn(rf"(?<!\S)(?:{words})(?!\S)", "", text, count=1)
    return bool(found) and rest.count("@") == 1 and _is_filler(rest, "@", "table")


def _picked(concept: str, match: re.Match[str]) -> ParsedRequest:
    if concept != "position":
        return ParsedRequest(concept)
    return ParsedRequest(
        concept, (NUMBER_WORDS | ORDINAL_WORDS)[match.groupdict().get("number", "1")], match["side"]
    )


def _count(text: str) -> ParsedRequest | None:
    """A step, as in "add one so that there are three", says how the count is reached."""
    step = _STEP.match(text)
    rest = text[step.end() :] if step else text
    counts = {NUMBER_WORDS[found] for found in _COUNT.findall(rest)}
    if len(counts) != 1 or not set(re.sub(_THINGS, "", _COUNT.sub("", rest)).split()) <= set(
        _COUNT_FILLER.split()
    ):
        return None
    if not step:
        return ParsedRequest("count", counts.pop())
    if not re.search(_SO_THAT, rest):
        return None  # "Put one object in the bowl" counts what is moved, and not what the bowl ends with.
    return ParsedRequest(
        "count", counts.pop(), "removal" if step[1].startswith(("remove", "take")) else "addition"
    )


def _is_filler(text: str, *also: str) -> bool:
    return set(text.split()) <= {*_FILLER.split(), *also}


def concept_words(words: set[str]) -> set[str]:
    """The words that name a state, a size, a distance or a place on their own."""
    names = "|".join(
        [*(pair[0] for pair in _STATES.values()), *sum(_SIZES.values(), ()), *_DISTANCES.values()]
    )
    return {word for word in words if re.fullmatch(f"{names}|alongside|flanked|distant", word)}
