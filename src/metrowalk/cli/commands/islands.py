"""`metrowalk islands`: one simulated walk, beside the exact theory of its chain."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from metrowalk.cli.explanation import explain
from metrowalk.cli.tables.cells import label, word
from metrowalk.cli.tables.populations import read_populations
from metrowalk.cli.tables.table import ReadOptions
from metrowalk.finite.chain import FiniteChain
from metrowalk.finite.checks import SMALLEST_TOLERANCE
from metrowalk.finite.evolution import total_variation
from metrowalk.report.page_content import MOST_ROWS, Illustration, Report, TextTable
from metrowalk.report.page_settling import settling

SEVEN_ISLANDS = (1, 2, 3, 4, 5, 6, 7)
# The default walk grows from the book's length until it has this many effective draws, or takes too long.
WANTED_EFFECTIVE_DRAWS = 2_000
DEFAULT_STEPS = (50_000, 100_000, 200_000, 500_000, 1_000_000, 2_000_000, 5_000_000, 10_000_000)
FEW_EFFECTIVE_DRAWS = 100  # With fewer, a share of visits can be off by 0.1.

T = TypeVar("T")


def run(arguments: Namespace) -> Report:
    if arguments.tolerance < SMALLEST_TOLERANCE:
        raise ValueError(f"--tolerance must be at least {SMALLEST_TOLERANCE:g}: less is lost in rounding.")
    islands, notes = _islands(arguments)
    names = list(islands)
    try:
        chain = FiniteChain(islands, arguments.proposal)
    except ValueError as error:
        if "unreachable" in str(error):
            error.add_note("Remove the islands where nobody lives, or add --proposal uniform.")
        raise
    start = _start(islands, arguments.start)
    explanation = explain(chain, start, arguments.explain) if arguments.explain else None
    tolerance = arguments.tolerance

    def if_it_exists(name: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except ValueError as error:
            notes.append(f"No {name} is given. {error}")
            return None

    ess_per_step = None
    if np.count_nonzero(chain.target) > 1:
        ess_per_step = if_it_exists("number of effective draws", lambda: chain.ess(1, np.arange(len(names))))
    burn_in = if_it_exists("burn-in", lambda: chain.burn_in(start, tolerance))
    steps = arguments.steps or _enough_steps(ess_per_step)
    ess = None if ess_per_step is None else steps * ess_per_step
    walk = chain.walk(steps, start, burn_in=arguments.burn_in, rng=arguments.seed)
    distance = float(total_variation(walk.frequencies, chain.target))

    columns = (names, list(islands.values()), chain.target, walk.frequencies, walk.visits)
    rows = [
        [str(name), f"{population:,.15g}", _share(target), _share(share), f"{visits:,}"]
        for name, population, target, share, visits in zip(
            *(each[:MOST_ROWS] for each in columns), strict=True
        )
    ]
    facts = [("Walk", f"{_steps(steps)} from island {start}, with the {arguments.proposal} proposal")]
    if arguments.burn_in:
        facts.append(("Not counted", f"the first {_steps(arguments.burn_in)}"))
    if burn_in is not None:
        facts.append(("Exact burn-in", f"{_steps(burn_in)}, to within {tolerance:g} of the target"))
    if ess is not None:
        facts.append(("Effective draws", f"{_rounded(ess)}, for the island's position in the chain"))

    def data() -> dict[str, Any]:
        keys = ("name", "population", "target", "frequency", "visits")
        return {
            "islands": [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)],
            "start": start,
            "steps": steps,
            "steps_dropped": arguments.burn_in,
            "proposal": arguments.proposal,
            "tolerance": tolerance,
            "burn_in": burn_in,
            "effective_draws": ess,
            "distance": distance,
            "explanation": explanation and explanation.data(),
        }

    illustrations = [
        Illustration(
            "The visits, the path of the walk, and the target that the visits come to match.", walk.plot
        ),
        Illustration("The exact distribution at each time t, and the target.", partial(chain.plot, start)),
    ]
    if burn_in is not None:
        caption = "The distance from the target at each step, with the burn-in marked."
        illustrations.append(Illustration(caption, partial(chain.plot_distance, start, tolerance)))
    return Report(
        title=f"A walk on {len(names):,} island{'s' * (len(names) > 1)}"
        + (f", from {arguments.file.name}" if arguments.file else ""),
        verdict=_verdict(steps, arguments.burn_in, distance, burn_in, ess),
        table=TextTable(
            ["island", "population", "target", "share of visits", "visits"], rows, len(names) - len(rows)
        ),
        facts=facts,
        sections=[explanation.section()] if explanation else [],
        notes=notes,
        data=data,
        illustrations=illustrations,
        settling=partial(settling, chain, start, burn_in),
    )


def _islands(arguments: Namespace) -> tuple[dict[Any, float], list[str]]:
    if arguments.file:
        options = ReadOptions.from_flags(arguments)
        return read_populations(arguments.file, options, arguments.name, arguments.population)
    if arguments.name or arguments.population:
        raise ValueError("--name and --population choose the columns of a table. Give its file.")
    return dict(enumerate(arguments.weights or SEVEN_ISLANDS, 1)), []


def _start(islands: dict[Any, float], given: str | None) -> Any:
    names = list(islands)
    if given is None:
        inhabited = np.flatnonzero(list(islands.values()))
        return names[inhabited[abs(inhabited - (len(names) - 1) // 2).argmin()]]
    for spelling in (label, word):
        wanted = spelling(given)
        if found := [name for name in names if spelling(str(name)) == wanted]:
            return found[0]
    if given.isdecimal() and 1 <= int(given) <= len(names):
        return names[int(given) - 1]
    raise ValueError(
        f"--start {given!r} is no island. Give a position from 1 to {len(names):,}, or a name: "
        f"{', '.join(map(str, names[:10]))}{', ...' * (len(names) > 10)}"
    )


def _enough_steps(ess_per_step: float | None) -> int:
    if ess_per_step is None:
        return DEFAULT_STEPS[0]
    enough = (steps for steps in DEFAULT_STEPS if steps * ess_per_step >= WANTED_EFFECTIVE_DRAWS)
    return next(enough, DEFAULT_STEPS[-1])


def _share(value: float) -> str:
    return f"{value:.4f}" if value == 0 or value >= 1e-4 else f"{value:.1e}"


def _steps(count: int) -> str:
    return f"{count:,} step{'s' * (count != 1)}"


def _rounded(count: float) -> str:
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def _verdict(steps: int, dropped: int, distance: float, burn_in: int | None, ess: float | None) -> str:
    sentences = [
        f"After {_steps(steps)}, {distance:.2%} of the visits would have to move to another island for every "
        "island's share to match its population."
    ]
    if burn_in is not None:
        sentences.append(f"The walk takes {_steps(burn_in)} to settle from its start.")
    if ess is not None:
        sentences.append(f"Its visits are worth {_rounded(ess)} independent draws.")
    too_short = burn_in is not None and burn_in > dropped + steps
    if too_short or (ess is not None and ess < FEW_EFFECTIVE_DRAWS):
        sentences.append("The walk is too short to stand for the target: raise --steps.")
    return " ".join(sentences)
