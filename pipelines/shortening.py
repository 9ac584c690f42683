"""Long ids and names, cut to a length that a page has room for."""

from hashlib import sha256

LONGEST = 60
MARK_DIGITS = 5


def shortened(text: str, longest: int = LONGEST) -> str:
    """Its start and its end, and a mark made from the whole, since two ids may differ only in the middle."""
    if len(text) <= longest:
        return text
    mark = f" #{sha256(text.encode(errors='replace')).hexdigest()[:MARK_DIGITS]}"
    kept = longest - len(mark) - 1
    return f"{text[: kept - kept // 3]}…{text[-(kept // 3) :]}{mark}"
