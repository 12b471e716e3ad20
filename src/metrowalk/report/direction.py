"""Keep names that run right to left from reordering the text around them."""

import re
from collections.abc import Iterable

# The blocks of Hebrew, Arabic and the other scripts that run right to left.
LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefe\U00010800-\U00010fff\U0001e800-\U0001efff"
PHRASE = re.compile(f"[{LETTERS}](?:[{LETTERS} \u200c\u200d]*[{LETTERS}])?")


def isolated(name: str) -> str:
    """For plain text: the name between Unicode's isolating marks, if it needs them."""
    return f"\u2068{name}\u2069" if PHRASE.search(name) else name


def splitter(names: Iterable[str]) -> re.Pattern[str]:
    """Splits a sentence so that each odd piece is one to isolate: one of `names`, or else such a phrase."""
    known = sorted({name for name in names if PHRASE.search(name)}, key=len, reverse=True)
    return re.compile(f"({'|'.join([*map(re.escape, known), PHRASE.pattern])})")
