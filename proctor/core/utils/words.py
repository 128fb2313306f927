"""Wording that messages and reports share."""


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def money(amount: float | None) -> str:
    """With no currency, which is whichever the user's prices are in."""
    if amount is None:
        return "no prices"
    return f"{amount:.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"
