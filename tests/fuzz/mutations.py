"""Seeded damage to bytes and to nested values. FUZZ_ROUNDS=50 makes every search fifty times as long."""

import os
import random
import re
import traceback
from copy import deepcopy

from proctor import ProctorError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
ODD_VALUES = (
    *(None, True, 0, -1, 0.5, 10**12, 10**400, 1e308, float("nan"), float("inf")),
    *("", "x", "\0", "../x", "{0}", [], [[]], [None], [0], [10**12], ["x", "x"], {}, {"x": {}}),
)
_ODD_WORDS = [
    word.encode()
    for word in (
        *"\0\t\n\r \"'`,;|:#&*!%?=+-_.()[]{}<>\\/\u0663\xb2\xbd\xa0\u2028\ufeff\u0130\U0001f600",
        *("", "0", "-1", "1e999", "nan", "1,234", "1.2.3", "1/0", "9" * 400, "9" * 5000, "0x_", "2024-13-45"),
        *(
            "null",
            "true",
            "#REF!",
            "=1/0",
            "${x}",
            "*a",
            "&a ",
            "<<: ",
            "!!int ",
            "!!set ",
            "\\ud800",
            "\n- ",
        ),
    )
] + [b"\xff"]
_WORD = re.compile(rb"[\w.]+|.", re.DOTALL)


def retyped(content, count):
    """Words and marks are replaced, added, dropped, swapped or cut off, up to three at a time."""
    rng, original = random.Random(0), _WORD.findall(content)
    for _ in range(count * ROUNDS):
        words = list(original)
        for _ in range(rng.randint(1, 3)):
            at, odd = rng.randrange(len(words)), rng.choice(_ODD_WORDS)
            words[at] = rng.choice([odd, odd, odd + words[at], words[at] + odd, b"", rng.choice(original)])
        yield b"".join(words[: rng.randrange(len(words))] if rng.random() < 0.05 else words)


def retyped_text(text, count):
    return (content.decode(errors="replace") for content in retyped(text.encode(), count))


def flipped(content, count):
    """Headers and footers get most of the damage."""
    rng = random.Random(0)
    for _ in range(count * ROUNDS):
        damaged = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at = rng.choice([1, -1]) * (int(len(content) ** rng.random()) - 1)
            damaged[at] = rng.choice([0, 255, rng.randrange(256)])
        yield bytes(damaged[: rng.randrange(len(content))] if rng.random() < 0.1 else damaged)


def sampled(choices, count):
    return random.Random(0).sample(choices, min(len(choices), count * ROUNDS))


def altered(value, count, odd_values=ODD_VALUES):
    """One part, at any depth, is dropped or replaced."""
    changes = [(path, odd) for path in _paths([value]) for odd in (..., *odd_values)]
    for (*parents, last), odd in sampled(changes, count):
        parent = whole = deepcopy([value])
        for key in parents:
            parent = parent[key]
        if odd is ...:
            del parent[last]
        else:
            parent[last] = deepcopy(odd)
        yield from whole


def _paths(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (key,)
        yield from ((key, *rest) for rest in _paths(value[key]))


def readings(read, inputs, refusal=ProctorError):
    """What was read. Fails on any other error, and unless some inputs are read and some refused."""
    results, refused, crashes = [], 0, {}
    for given in inputs:
        try:
            results.append(read(given))
        except refusal:
            refused += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [frame for frame in frames if "/proctor/" in frame.filename or frame is frames[0]][-1]
            crashes.setdefault(
                f"{type(error).__name__} at {place.filename}:{place.lineno}",
                f"{error!s:.200}\n  {given!r:.300}",
            )
    assert not crashes, "\n".join(f"{place}: {example}" for place, example in crashes.items())
    assert results
    assert refused
    return results


def from_file(path, read):
    def save_and_read(content):
        path.unlink(missing_ok=True)  # Truncating would wait for the disk.
        path.write_bytes(content)
        return read(path)

    return save_and_read
