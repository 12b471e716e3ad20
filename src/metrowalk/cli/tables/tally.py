"""Tell a tally, with one row for each outcome and a column that counts it, from single trials."""

from operator import itemgetter

from metrowalk.cli.tables.cells import numbers
from metrowalk.cli.tables.table import HEAD_ROWS, Table

TALLY_ROWS = 10_000  # More than the head, since a tally may list every success before its first failure.
SURE_REPEATS = 8  # So many pairs of single trials all differ in outcome in one table of 2^8, at most.
FEW_ROWS = 12  # So few, with nothing that identifies them, may be two or three tallies in one.


def require_single_trials(table: Table, known: list[int], outcome_at: int, group_at: int | None) -> None:
    """In a tally, rows with the same labels never have the same outcome. `known` rows have an outcome."""
    others = sorted(table.filled([outcome_at, group_at]), key=table.is_numeric)
    if not (counts := [index for index in others if _may_count(table, index)]):
        return
    rows = [table.rows[at] for at in known]

    def repeats(*columns: int) -> int:
        return len(rows) - len(set(map(itemgetter(*columns), rows)))

    # Labels are what many rows share, unlike identifiers, remarks and percentages.
    labels = [] if group_at is None else [group_at]
    for index in others:
        tells_apart = repeats(*labels, index, outcome_at) < repeats(*labels, outcome_at)
        if tells_apart and repeats(*labels, index) >= min(len(rows) / 4, SURE_REPEATS):
            labels.append(index)
    is_short = len(rows) <= FEW_ROWS and all(index in counts or repeats(index) for index in others)
    if not (counts := [index for index in counts if index not in labels]):
        return
    title, name = table.title(counts[0]), table.names[counts[0]] or counts[0] + 1
    if is_short or not repeats(*labels, outcome_at):
        cure = f"Say which with --frequency none or --frequency {name!r}."
        raise table.fault(known[0], f"the row is one trial, or as many as {title} says. {cure}")
    table.notes.append(f"Counted each row as one trial. If {title} counts trials, add --frequency {name!r}.")


def _may_count(table: Table, index: int) -> bool:
    cells = list(filter(None, (numbers(row[index]) for row in table.rows[:HEAD_ROWS])))
    are_whole = all(any(value >= 0 and value.is_integer() for value in readings) for readings in cells)
    return (
        are_whole
        and table.is_numeric(index)
        and max(map(max, cells), default=0) > 1
        and not table.numbers_the_rows(index)
    )
