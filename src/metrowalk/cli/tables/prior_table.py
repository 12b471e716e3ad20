"""A prior as a table: values of θ, and the density at each."""

from pathlib import Path

import numpy as np

from metrowalk.cli.tables.layout import read_table
from metrowalk.cli.tables.numbers import read_numbers
from metrowalk.cli.tables.table import ReadOptions

THETA_COLUMNS = ("theta", "θ")
DENSITY_COLUMNS = ("density", "prior", "weight", "value")


def read_prior_table(path: Path, options: ReadOptions) -> tuple[np.ndarray, list[str]]:
    """A row of θ above a row of densities, and notes on how the file was read."""
    table = read_table(path, options, [*THETA_COLUMNS, *DENSITY_COLUMNS])
    named = [table.find("--prior", None, usual) for usual in (THETA_COLUMNS, DENSITY_COLUMNS)]
    unnamed = table.filled(named)
    if None in named and len(unnamed) != named.count(None):
        raise ValueError(f"The prior's table, {path}, needs two columns: theta and density.")
    columns = [unnamed.pop(0) if index is None else index for index in named]
    notes = [f"{path}: {note}" for note in table.notes]
    return np.array([read_numbers(table, index) for index in columns]), notes
