"""`metrowalk proportion`: counts from the command line or a table, through `metrowalk.proportion`."""

import os
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import metrowalk as mw
from metrowalk.cli.priors import parse_prior
from metrowalk.cli.proportions import describe_proportion, read_questions
from metrowalk.cli.running import given_options, run_and_save
from metrowalk.cli.tables.cells import number
from metrowalk.cli.tables.prior_table import read_prior_table
from metrowalk.cli.tables.table import ReadOptions
from metrowalk.cli.tables.trials import Counts, TrialColumns, read_trials
from metrowalk.report.page_content import Report


def run(arguments: Namespace) -> Report:
    if arguments.start is not None and arguments.proposal_sd is None:
        raise ValueError("--start is where the steps of --proposal-sd begin. The default sampler needs none.")
    prior, prior_notes = _prior(arguments)
    counts = _counts(arguments)
    questions = read_questions(arguments, counts.groups)
    options = given_options(arguments, "start")
    if arguments.proposal_sd is not None:
        options["proposal"] = mw.RandomWalk(arguments.proposal_sd)
    successes, trials = (
        column[0] if counts.groups is None else dict(zip(counts.groups, column, strict=True))
        for column in (counts.successes, counts.trials)
    )
    infer = partial(mw.proportion, successes, trials, prior, **options)
    result = run_and_save(infer, arguments.out, [*counts.notes, *prior_notes], prior=arguments.prior)
    title = f"Proportions in {Path(arguments.source).name}" if arguments.count is None else "A proportion"
    report = describe_proportion(result, title, questions)
    return replace(report, data=lambda: report.data() | {"lines_left_out": counts.lines_left_out})


def _prior(arguments: Namespace) -> tuple[Any, list[str]]:
    if arguments.prior.lower() not in ("uniform", "jeffreys") and os.path.exists(arguments.prior):
        return read_prior_table(Path(arguments.prior), ReadOptions(decimal=arguments.decimal))
    return parse_prior(arguments.prior), []


def _counts(arguments: Namespace) -> Counts:
    chosen = TrialColumns(
        successes=arguments.successes,
        trials=arguments.trials,
        outcome=arguments.outcome,
        frequency=arguments.frequency,
        group=arguments.group,
        success=arguments.success or (),
        failure=arguments.failure or (),
        pool=arguments.pool,
    )
    if arguments.count is not None:
        if chosen != TrialColumns():
            raise ValueError(
                "Flags that choose columns are for a table. Give a file, or only the two counts."
            )
        decimal = arguments.decimal or "."
        return Counts(None, [_count(arguments.source, decimal)], [_count(arguments.count, decimal)])
    path = Path(arguments.source).expanduser()
    if not path.exists() and number(arguments.source, ".") is not None:
        raise ValueError(f"Give the number of trials too, as in: metrowalk proportion {arguments.source} 20")
    return read_trials(path, ReadOptions.from_flags(arguments), chosen)


def _count(text: str, decimal: str) -> Any:
    """A number, left for `proportion` to refuse if it is no count."""
    value = number(text, decimal)
    if value is None:
        raise ValueError(f"{text!r} is not a count. Give successes and trials, such as 14 20, or one file.")
    return int(value) if value.is_integer() else value
