"""A table of trials: counts of successes and trials in each row, or one row for each trial or outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metrowalk.cli.tables.cells import MISSING_WORDS, Cell, numbers, plain, word
from metrowalk.cli.tables.groups import Groups, read_groups
from metrowalk.cli.tables.layout import read_table
from metrowalk.cli.tables.numbers import drop_totals, is_total, read_numbers
from metrowalk.cli.tables.table import ReadOptions, Table, some
from metrowalk.cli.tables.tally import TALLY_ROWS, require_single_trials

SUCCESS_COLUMNS = ("successes", "success", "heads", "hits", "conversions", "z", "k")
TRIAL_COLUMNS = ("trials", "flips", "attempts", "n", "total")
OUTCOME_COLUMNS = ("outcome", "outcomes", "result", "success", "response", "y")
GROUP_COLUMNS = ("group", "groups", "variant", "arm", "condition", "treatment", "name", "label")
# Spreadsheets write TRUE and FALSE in their own language.
OPPOSITES = (
    *[("1", "0"), ("true", "false"), ("t", "f"), ("yes", "no"), ("y", "n"), ("success", "failure")],
    *[("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso")],
)
YES = frozenset(yes for yes, _ in OPPOSITES)
NO = frozenset(no for _, no in OPPOSITES)


@dataclass(frozen=True)
class TrialColumns:
    """The columns and outcomes that the user named."""

    successes: str | None = None
    trials: str | None = None
    outcome: str | None = None
    frequency: str | None = None
    group: str | None = None
    success: Sequence[str] = ()
    failure: Sequence[str] = ()
    pool: bool = False


@dataclass(frozen=True)
class Counts:
    groups: list[str] | None  # None for a single proportion.
    successes: list[int]
    trials: list[int]
    notes: Sequence[str] = ()
    lines_left_out: Sequence[int] = ()


def read_trials(path: Path, options: ReadOptions, chosen: TrialColumns) -> Counts:
    """Successes and trials for each group, in order of first appearance."""
    by_count = chosen.successes or chosen.trials
    by_trial = chosen.outcome or chosen.frequency or chosen.success or chosen.failure
    if by_count and by_trial:
        raise ValueError("Give --successes and --trials for counts, or --outcome for outcomes, not both.")
    outcomes = {_outcome(value) for value in (*chosen.success, *chosen.failure)}
    usual = {*SUCCESS_COLUMNS, *TRIAL_COLUMNS, *OUTCOME_COLUMNS, *GROUP_COLUMNS} - (outcomes - {"success"})
    given = [chosen.successes, chosen.trials, chosen.outcome, chosen.frequency, chosen.group]
    table = read_table(path, options, [*usual, *given], values=[*OPPOSITES, outcomes])
    group_at = table.find("--group", chosen.group, ())
    if not by_trial:
        successes_at = table.find("--successes", chosen.successes, SUCCESS_COLUMNS, [group_at])
        trials_at = table.find("--trials", chosen.trials, TRIAL_COLUMNS, [group_at, successes_at])
        if successes_at is not None and trials_at is not None:
            # As in a table of n and success, where n numbers the trials.
            is_named_so = not by_count and word(table.names[successes_at]) in OUTCOME_COLUMNS
            if is_named_so and set(map(_outcome, table.column(successes_at)[0])) <= YES | NO | MISSING_WORDS:
                problem = f"may hold counts or outcomes in {table.title(successes_at)}"
                raise table.choice(problem, "--successes or --outcome")
            return _from_counts(table, [successes_at, trials_at], group_at, chosen.pool)
        if by_count:
            missing = "successes" if successes_at is None else "trials"
            raise table.choice(f"has no column of {missing}", f"--{missing}")

    outcome_at = table.find("--outcome", chosen.outcome, OUTCOME_COLUMNS, [group_at])
    if outcome_at is None:
        if len(others := table.filled([group_at])) != 1:
            raise table.choice("has no column with a usual name", "--successes and --trials, or --outcome")
        [outcome_at] = others
        if table.names[outcome_at]:
            table.notes.append(f"Took {table.names[outcome_at]!r} for the name of the column of outcomes.")
    named = [name for name in table.names if word(name) in GROUP_COLUMNS]
    if named and group_at is None and not chosen.pool:
        table.notes.append(f"Pooled all rows. For one proportion per group, add --group {named[0]!r}.")
    return _from_outcomes(table, outcome_at, group_at, chosen)


def _from_counts(table: Table, columns: list[int], group_at: int | None, pool: bool) -> Counts:
    named_at = table.find("--group", None, GROUP_COLUMNS, columns) if group_at is None else group_at
    labels_at = table.first_text(columns) if named_at is None else named_at
    counts = drop_totals(table, labels_at, np.array([read_numbers(table, i, whole=True) for i in columns]))
    for at in np.flatnonzero(counts[0] > counts[1]):
        raise table.fault(at, f"{counts[0, at]:.0f} successes are more than the {counts[1, at]:.0f} trials.")
    if pool or (len(table.rows) == 1 and labels_at is None):
        return _added_up(table, None, counts)
    if labels_at is not None and named_at is None and len(table.column(labels_at)[0]) < len(table.rows):
        labels_at = None  # Words that repeat, under an unknown name, may be remarks.
    return _added_up(table, read_groups(table, labels_at), counts)


def _from_outcomes(table: Table, outcome_at: int, group_at: int | None, chosen: TrialColumns) -> Counts:
    each: np.ndarray | int = 1
    if chosen.frequency and word(chosen.frequency) != "none":
        index = table.find("--frequency", chosen.frequency, (), [outcome_at, group_at])
        assert index is not None
        labels_at = table.first_text([index]) if group_at is None else group_at
        [each] = drop_totals(table, labels_at, read_numbers(table, index, whole=True)[None])
    elif table.options.totals != "keep" and len(table.rows) > 1 and any(map(is_total, table.rows[-1])):
        cells, codes = table.column(outcome_at)
        successes = np.array([_outcome(cell) in YES for cell in cells])[codes[:-1]].sum()
        if _outcome(cells[codes[-1]]) in ("", str(successes)):
            table.drop(-1, "it is a total")

    cells, codes = table.column(outcome_at)
    outcomes = list(map(_outcome, cells))
    success, failure = _meanings(table, outcome_at, outcomes, codes, chosen)
    is_success = np.array([key in success for key in outcomes])[codes]
    is_known = is_success | np.array([key in failure for key in outcomes])[codes]
    left_out = {table.lines[at]: outcomes[codes[at]] for at in np.flatnonzero(~is_known).tolist()}
    if len(table.names) == 1:  # There an empty outcome is an empty line.
        span = np.arange(table.lines[0], table.lines[-1] + 1)
        left_out |= dict.fromkeys(np.setdiff1d(span, table.lines, assume_unique=True).tolist(), "")
    lines = sorted(left_out)
    listed = some([f"{line} ({left_out[line][:30] or 'empty'})" for line in lines])
    if not is_known.any():
        raise ValueError(f"{table.path} has no outcome in {table.title(outcome_at)}: see line {listed}.")
    if lines:
        table.notes.append(
            f"Left out {len(lines):,} of {len(lines) + is_known.sum():,} rows, whose outcome is empty or "
            f"unknown: line{'s' * (len(lines) > 1)} {listed}."
        )
    if not chosen.frequency:
        require_single_trials(table, np.flatnonzero(is_known)[:TALLY_ROWS].tolist(), outcome_at, group_at)
    groups = None if group_at is None else read_groups(table, group_at)
    return _added_up(table, groups, each * np.array([is_success, is_known]), lines)


def _outcome(cell: Cell) -> str:
    """One spelling for an outcome, so that 1, 1.0 and 1,00 agree."""
    return word(values[0]) if (values := numbers(cell)) else plain(cell)


def _meanings(
    table: Table, index: int, seen: list[str], codes: np.ndarray, chosen: TrialColumns
) -> tuple[frozenset[str], frozenset[str]]:
    """The outcomes that count as a success, and as a failure."""
    success, failure = (frozenset(map(_outcome, given)) for given in (chosen.success, chosen.failure))
    if success & failure:
        raise ValueError(f"{min(success & failure)!r} is given to both --success and --failure.")
    present = [key for key in dict.fromkeys(seen) if key not in MISSING_WORDS]
    others = [key for key in present if key not in success | failure]

    def unclear(problem: str, flags: str) -> ValueError:
        at, listed = (codes == seen.index(others[-1])).argmax(), some([repr(key[:30]) for key in present])
        return table.fault(at, f"{table.title(index)} holds {listed}, and {problem}. Say with {flags}.")

    if success and failure:
        return success, failure
    named = success or failure
    if not named or named <= YES or named <= NO:
        yes, no = (NO, YES) if (success and success <= NO) or (failure and failure <= YES) else (YES, NO)
        unknown = set(others) - yes - no
        # In a column of 1 and 2, or of M and F, the one familiar value does not mean what it usually does.
        if unknown and (yes.isdisjoint(seen) or no.isdisjoint(seen)):
            raise unclear("it is not clear which is a success", "--success VALUE and --failure VALUE")
        return yes, no
    flag, opposite = ("--success", "failure") if success else ("--failure", "success")
    if len(others) > 1:
        if named.isdisjoint(seen):
            raise unclear(f"none is {min(named)!r}", f"{flag} VALUE")
        raise unclear(f"it is not clear which is a {opposite}", f"--{opposite} VALUE, once for each")
    if others:
        table.notes.append(f"Counted {others[0]!r} as a {opposite}.")
    return success or frozenset(others), failure or frozenset(others)


def _added_up(table: Table, groups: Groups | None, counts: np.ndarray, lines: Sequence[int] = ()) -> Counts:
    """`counts` has each row's successes above its trials. `lines` were left out."""
    labels, codes = groups or (None, np.zeros(len(table.rows), np.intp))
    successes, trials = (list(map(int, np.bincount(codes, each))) for each in counts)
    return Counts(labels, successes, trials, table.notes, lines)
