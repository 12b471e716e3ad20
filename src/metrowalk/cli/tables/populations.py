"""A table of islands: a name and a population in each row."""

from pathlib import Path
from typing import Any

from metrowalk.cli.tables.cells import label
from metrowalk.cli.tables.layout import read_table
from metrowalk.cli.tables.numbers import drop_totals, read_numbers
from metrowalk.cli.tables.table import ReadOptions

NAME_COLUMNS = ("island", "islands", "name")
POPULATION_COLUMNS = ("population", "populations", "pop", "weight", "weights")


def read_populations(
    path: Path, options: ReadOptions, name: str | None = None, population: str | None = None
) -> tuple[dict[Any, float], list[str]]:
    """Each island's population in the file's order, and notes on how the file was read."""
    table = read_table(path, options, [*NAME_COLUMNS, *POPULATION_COLUMNS, name, population])
    weights_at = table.find("--population", population, POPULATION_COLUMNS)
    names_at = table.find("--name", name, NAME_COLUMNS, [weights_at])
    if weights_at is None:
        numeric = list(filter(table.is_numeric, table.filled([names_at])))
        if len(numeric) > 1 and not table.names[numeric[0]] and table.numbers_the_rows(numeric[0]):
            del numeric[0]
        if len(numeric) != 1:
            raise table.choice(f"has {len(numeric) or 'no'} columns of numbers", "--population")
        [weights_at] = numeric
        if table.names[weights_at]:
            table.notes.append(f"Took the populations from {table.title(weights_at)}.")
    if names_at is None:
        names_at = table.first_text([weights_at])

    [weights] = drop_totals(table, names_at, read_numbers(table, weights_at)[None]).tolist()
    if names_at is None:
        return dict(enumerate(weights, 1)), table.notes
    lines: dict[str, int] = {}
    for at, row in enumerate(table.rows):
        if not (island := label(row[names_at])):
            raise table.fault(at, f"the island has no name in {table.title(names_at)}.")
        if lines.setdefault(island, table.lines[at]) != table.lines[at]:
            cure = "Give each island one row, or choose the column of names with --name."
            raise table.fault(at, f"{island!r} is also on line {lines[island]}. {cure}")
    return dict(zip(lines, weights, strict=True)), table.notes
