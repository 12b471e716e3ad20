"""Command-line options that the sampling benchmarks share."""

import argparse
from collections.abc import Callable, Sequence


def chosen_among(names: Sequence[str]) -> Callable[[str], list[str]]:
    """The type of an option that lists some of the `names`, with commas."""

    def chosen(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"unknown {sorted(unknown)}; choose from {', '.join(names)}")
        return text.split(",")

    return chosen


def parser_for(description: str, names: Sequence[str], seeds: int) -> argparse.ArgumentParser:
    """A parser with `--only` (a choice among `names`), `--seeds` and `--first-seed`."""
    parser, chosen = argparse.ArgumentParser(description=description), chosen_among(names)
    parser.add_argument("--only", type=chosen, default=list(names), metavar="A,B", help=", ".join(names))
    parser.add_argument("--seeds", type=int, default=seeds, metavar="N", help=f"runs of each ({seeds})")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    return parser


def add_limit(parser: argparse.ArgumentParser, default: float | None) -> None:
    text = f"CPU seconds after which a run is unfinished ({default or 'no limit'})"
    parser.add_argument("--limit", type=float, default=default, metavar="SECONDS", help=text)


def seeds_of(options: argparse.Namespace) -> range:
    return range(options.first_seed, options.first_seed + options.seeds)
