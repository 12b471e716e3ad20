"""A result as a terminal or a notebook shows it: the verdict, the table, then problems and notes."""

from metrowalk.results.choosing import bulky, choose, not_shown
from metrowalk.results.digits import printable
from metrowalk.results.result import Result
from metrowalk.results.table import html_remarks, html_table

MOST_ROWS = 60  # As many as pandas prints.


def as_text(result: Result) -> str:
    return "\n".join([_headline(result), result._printed_table(MOST_ROWS).to_string(), *_remarks(result)])


def as_html(result: Result) -> str:
    remarks = html_remarks(_remarks(result))
    table = html_table(result._printed_table(MOST_ROWS))
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{_headline(result)}</p>{table}{remarks}</div>'


def _headline(result: Result) -> str:
    chains, draws = result.log_density.shape
    return (
        f"{'Converged' if result.converged else 'NOT CONVERGED'}: {_counted(chains, 'chain')} of "
        f"{_counted(draws, 'draw')}, {_counted(result.evaluations, 'evaluation')}, "
        f"acceptance rate {result.acceptance_rate:.2f}. Intervals are 95% HDIs."
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _remarks(result: Result) -> list[str]:
    hidden = len(choose(result, None)) - MOST_ROWS
    return [
        *([f"... and {_counted(hidden, 'more row')}, which .summary() lists."] if hidden > 0 else []),
        *not_shown(bulky(result)),
        *(f"Problem: {printable(problem)}" for problem in result.problems),
        *(f"Note: {printable(note)}" for note in result.notes),
    ]
