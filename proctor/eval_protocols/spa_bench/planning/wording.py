"""Instructions and scenes as text."""

import re
from collections.abc import Iterable, Mapping

from proctor.core.errors import ProctorError, unknown
from proctor.core.tabletop import Placement
from proctor.eval_protocols.spa_bench.planning import questions as q
from proctor.eval_protocols.spa_bench.planning.design import Wording

NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


def instruction(question: q.Question, wording: Mapping[str, Wording], variant: int, paraphrased: bool) -> str:
    """Questions worded with the same `variant` get the same frame, so matched prompts share their verb."""
    key, fields = _terms(question)
    if key not in wording:
        raise ProctorError(f"A task in `definitions` has no wording for {key!r}. Add one.")
    templates = wording[key].templates(paraphrased)
    if _may_be_plural(fields.get("target") or fields.get("category", "")):
        templates = [text for text in templates if not re.search(r"\bit\b", text)] or templates
    template = templates[variant % len(templates)]
    used = re.findall(r"\{(.*?)\}", template)
    if unrecognised := [field for field in used if field not in fields]:
        raise unknown(f"field in the wording {template!r}:", unrecognised[0], fields)
    return re.sub(r"\{(.*?)\}", lambda field: fields[field[1]], template)


def with_article(name: str) -> str:
    """ "A" or "an" where the spelling settles it. Otherwise "the", which is never wrong."""
    doubtful = r"[^a-zA-Z]|.[^a-z]|[^aeiouy\W]+\b|(?i:u|eu|ew|on[ec]|x|h(eir|erb|on|our))"
    if _may_be_plural(name) or re.match(doubtful, name):
        return f"the {name}"
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name}"


def describe(placements: Iterable[Placement]) -> str:
    return "; ".join(f"{_label(each)} {located(each)}, yaw {each.yaw_deg:.0f}°" for each in placements)


def located(placement: Placement) -> str:
    where = "in the bowl at" if placement.in_bowl else "at"
    return f"{where} ({placement.x_m * 100:.1f}, {placement.y_m * 100:.1f}) cm"


def state_of(placement: Placement) -> tuple[str, ...]:
    """The states that the item is in, out of those that it can have."""
    now = "closed" if placement.closed else "open", "upside-down" if placement.upside_down else "upright"
    return tuple(state for state in now if state in placement.item.states)


def _label(placement: Placement) -> str:
    states = ", ".join(state_of(placement))
    return placement.item.name + (f" ({states})" if states else "")


def _may_be_plural(name: str) -> bool:
    head = re.split(r" (?:of|with|without|for) ", name)[0]
    return re.search(r"[^s]s$", head.lower()) is not None


def _terms(question: q.Question) -> tuple[str, dict[str, str]]:
    """The key of the question's wording, and the fields that its templates may use."""
    match question:
        case q.ByName(target):
            return "direct", {"target": target, "a_target": with_article(target)}
        case q.ByState(category, state):
            return state, {"category": category}
        case q.BySize(extreme):
            return extreme, {}
        case q.ByReference(category, relation, references):
            named = zip(("reference", "other_reference"), references, strict=False)
            return relation, {"category": category, **dict(named)}
        case q.ByPosition(position, side):
            return "position", {"ordinal": ORDINALS[position - 1], "digit": str(position), "side": side}
        case q.PlaceBeside(target, reference, direction):
            return direction or "direct", {"target": target, "reference": reference}
        case q.MakeCount(count):
            return NUMBERS[count] if count < 2 else "many", {"number": NUMBERS[count], "digit": str(count)}
        case q.AddOrRemove(target, operation):
            return operation, {"target": target}
