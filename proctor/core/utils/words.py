"""Wording that messages and reports share."""


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size_in_bytes(count: float) -> str:
    """In the unit that keeps a small size from reading as 0.0."""
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return counted(round(count), "byte")


def money(amount: float | None) -> str:
    """An amount without a currency sign, since it is in the currency of the user's prices."""
    if amount is None:
        return "no prices"
    return f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"
