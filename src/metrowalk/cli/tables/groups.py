"""A column of labels as groups, in order of first appearance."""

from unicodedata import normalize

import numpy as np

from metrowalk.cli.tables.cells import label, plain
from metrowalk.cli.tables.table import Table, some

MAX_GROUPS = 5_000  # Each keeps tens of thousands of draws.
NO_GROUP = "(no group)"

Groups = tuple[list[str], np.ndarray]  # The labels, and each row's position among them.


def read_groups(table: Table, index: int | None) -> Groups:
    """With no column, each row is a group."""
    cells, codes = (table.lines, np.arange(len(table.lines))) if index is None else table.column(index)
    if len(cells) > MAX_GROUPS:
        raise ValueError(
            f"{table.path} has {len(cells):,} groups, and the limit is {MAX_GROUPS:,}. "
            "Choose a coarser column with --group, or add all rows together with --pool."
        )
    if index is None:
        return [f"line {line}" for line in cells], codes
    names = [label(cell) or NO_GROUP for cell in cells]
    if table.options.spellings != "keep":
        _merge_spellings(table, names, codes)
    positions = {name: at for at, name in enumerate(dict.fromkeys(names))}
    codes = np.array([positions[name] for name in names])[codes]
    if NO_GROUP in positions:
        lines = some([table.lines[at] for at in np.flatnonzero(codes == positions[NO_GROUP])])
        table.notes.append(f"Rows with nothing in {table.title(index)} form {NO_GROUP}: line {lines}.")
    return list(positions), codes


def _merge_spellings(table: Table, names: list[str], codes: np.ndarray) -> None:
    """Control and CONTROL are one group, under the commoner spelling. But genotypes AA and Aa are two."""
    commonest: dict[str, str] = {}
    merged = []
    for at in np.argsort(-np.bincount(codes), kind="stable"):
        name, key = names[at], plain(names[at])
        usual = names[at] = commonest.setdefault(key, name)
        forms = {normalize("NFKC", each).removesuffix(".") for each in (name, usual)}
        casings = {key, key.upper(), key.title(), key.capitalize()}
        is_one_word = len(forms) == 1 or (len(key) > 2 and forms <= casings)
        if not is_one_word and table.options.spellings != "merge":
            cure = "Say which with --spellings merge or --spellings keep."
            raise table.fault((codes == at).argmax(), f"{name!r} and {usual!r} are one group or two. {cure}")
        if name != usual:
            merged.append(f"{name!r} as {usual!r}")
    if merged:
        table.notes.append(f"Counted {some(merged)}. To keep them apart, add --spellings keep.")
