"""The commands and their flags."""

import argparse
import math
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "none": "\x1f"}
DECIMAL_MARKS = {"point": ".", ".": ".", "comma": ",", ",": ","}
FIGURES = ("trace", "marginal", "pairs", "corner", "autocorrelation")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    return _parsers()[0].parse_args(_join_ropes(sys.argv[1:] if argv is None else argv))


@cache
def flags_of(command: str) -> set[str]:
    return set(re.findall(r"--[\w-]+", _parsers()[1][command].format_usage()))


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The program's parser, and each command's."""
    parser = argparse.ArgumentParser(
        prog="metrowalk",
        description="The Metropolis algorithm with nothing to tune.",
        epilog="Exit status: 0 done, 2 bad input, 3 not converged. Each command has its own --help.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_flags in (
        ("islands", "walk a chain of islands, beside the exact theory of the walk", _islands),
        ("proportion", "infer a proportion, or one for each group, from successes and trials", _proportion),
        ("sample", "sample the density that a Python file defines", _sample),
        ("report", "summarise a saved run or a checkpoint", _report),
    ):
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        add_flags(command)
        _output_flags(command, has_draws=name != "islands")
    return parser, dict(commands.choices)


def _islands(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "file",
        nargs="?",
        type=_path,
        metavar="FILE",
        help="a table of names and populations: CSV, TSV or xlsx (default: seven islands, of 1 to 7)",
    )
    add = parser.add_argument
    source.add_argument(
        "--weights", type=_numbers, metavar="W,W,...", help="populations, such as 1,2,2,1,3,3,1"
    )
    add("--start", metavar="ISLAND", help="the first island's name or position (default: the middle one)")
    add(
        "--steps",
        type=_whole(1),
        metavar="N",
        help="visits to count (default: 50000, or more if the walk is slow)",
    )
    add(
        "--burn-in", type=_whole(0), default=0, metavar="N", help="steps to take before counting (default: 0)"
    )
    add(
        "--proposal",
        choices=["line", "ring", "uniform"],
        default="line",
        help="propose a neighbour on a line (the default) or on a ring, or any island",
    )
    add(
        "--tolerance",
        type=_share,
        default=0.01,
        metavar="D",
        help="the total variation from the target that ends the exact burn-in (default: 0.01)",
    )
    add("--explain", type=_whole(1), metavar="T", help="work out time T path by path; the start is T = 1")
    table = _table_flags(parser)
    table.add_argument("--name", metavar="COLUMN", help="the column of names")
    table.add_argument("--population", metavar="COLUMN", help="the column of populations")


def _proportion(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SUCCESSES|FILE", help="a count, or a table: CSV, TSV or xlsx")
    add("count", nargs="?", metavar="TRIALS", help="the number of trials, after a count of successes")
    add(
        "--prior",
        default="uniform",
        help="uniform (the default), jeffreys, a SciPy distribution such as 'beta(2, 2)', a formula such as "
        "'(cos(4*pi*theta) + 1)^2', or a file with columns theta and density",
    )
    _proportion_figure_flags(parser)
    add("--proposal-sd", type=_positive, metavar="SD", help="take the textbook's normal steps, of this size")
    add("--start", type=_share, metavar="THETA", help="where the steps of --proposal-sd start")
    _run_flags(parser, ess=10_000)
    table = _table_flags(parser)
    add = table.add_argument
    add("--successes", metavar="COLUMN", help="the column that counts successes")
    add("--trials", metavar="COLUMN", help="the column that counts trials")
    add("--outcome", metavar="COLUMN", help="with one row per trial, its column of 1/0, true/false or yes/no")
    add("--success", action="append", metavar="VALUE", help="an outcome that is a success (repeatable)")
    add("--failure", action="append", metavar="VALUE", help="an outcome that is a failure (repeatable)")
    add("--frequency", metavar="COLUMN", help="how many trials a row of outcomes stands for, or none")
    add("--spellings", choices=["merge", "keep"], help="whether groups such as Aa and AA are one or two")
    grouping = table.add_mutually_exclusive_group()
    grouping.add_argument("--group", metavar="COLUMN", help="one proportion for each value of this column")
    grouping.add_argument("--pool", action="store_true", help="one proportion for all the rows together")


def _sample(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=_path, metavar="MODEL.py", help="a Python file that defines log_density and params")
    _run_flags(parser, ess=2000)
    add("--workers", type=_whole(1), metavar="N", help="evaluate the density on N cores")
    add("--checkpoint", type=_path, metavar="FILE", help="save as the run goes; the same command resumes it")
    add("--starts", type=_path, metavar="RUN.nc", help="start from the draws of an earlier run")
    add("--max-evaluations", type=_whole(1), metavar="N", help="give up after N calls of the density")
    _prob_flag(parser)


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=_path, metavar="RUN.nc", help="a file from --out or --checkpoint")
    _proportion_figure_flags(parser)


def _prob_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prob", type=_share, default=0.95, help="the mass of each HDI (default: 0.95)")


def _proportion_figure_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--rope",
        type=_interval,
        metavar="LOW,HIGH",
        help="a region of practical equivalence for a proportion; one with LOW below 0 is for the "
        "difference between two groups (repeatable, for one of each)",
        action="append",
    )
    add("--compare", nargs=2, action="append", metavar=("A", "B"), help="compare two groups (repeatable)")
    _prob_flag(parser)


def _run_flags(parser: argparse.ArgumentParser, ess: int) -> None:
    length = parser.add_mutually_exclusive_group()
    length.add_argument(
        "--ess", type=_whole(1), metavar="N", help=f"effective draws to reach (default: {ess})"
    )
    length.add_argument("--draws", type=_whole(1), metavar="N", help="instead, exactly N draws a chain")
    add = parser.add_argument
    add("--chains", type=_whole(1), metavar="N", help="the number of chains (default: 4 or more)")
    add("--burn-in", type=_whole(0), metavar="N", help="draws to drop (default: decided from the chains)")
    add("--out", type=_path, metavar="RUN.nc", help="save the draws, even if the run does not converge")


def _table_flags(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading a table", "Give a COLUMN by name, in any case, or by number.")
    add = group.add_argument
    add("--delimiter", type=_delimiter, metavar="MARK", help="comma, semicolon, tab, none, or a character")
    add("--decimal", type=_decimal_mark, metavar="MARK", help="point or comma")
    add("--encoding", metavar="NAME", help="needed for other than UTF-8, UTF-16, cp932 and cp1252")
    add("--header-line", type=_whole(0), metavar="N", help="the line of column names; 0 if there is none")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--totals", choices=["drop", "keep"], help="what to do with a row that is marked as a total")
    return group


def _output_flags(parser: argparse.ArgumentParser, has_draws: bool) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the figures as JSON, alone on standard output")
    add("--seed", type=_whole(0), metavar="N", help="make the run repeatable")
    add("--plot", type=_path, metavar="FILE", help="save the main figure: .png, .svg, .pdf or .jpg")
    add("--report", type=_path, metavar="FILE.html", help="save a page that works offline")
    if has_draws:
        add("--figure", choices=FIGURES, help="the figure of the draws that --plot saves instead")
        add("--latex", type=_path, metavar="FILE.tex", help="save a table of medians with their errors")
        add(
            "--show",
            nargs="+",
            action="extend",
            metavar="NAME",
            help="the parameters, rows or groups for the figures of the draws, and for --latex",
        )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"metrowalk {version('metrowalk')}")
        parser.exit()


def _join_ropes(argv: Sequence[str]) -> list[str]:
    """`--rope LOW HIGH` and `--rope LOW,HIGH` as one word, since argparse takes -0.1,0.1 for a flag."""
    words = list(argv)
    while "--rope" in words[:-1]:
        at = words.index("--rope")
        length = 1 if re.search(r"\d\s*[,: ]\s*\S", words[at + 1]) else 2
        ends = [word.rstrip(",") for word in words[at + 1 : at + 1 + length]]
        words[at : at + 1 + length] = [f"--rope={','.join(ends)}"]
    return words


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def _numbers(text: str) -> list[float]:
    return [_number(part) for part in re.split(r"\s*,\s*|\s+", text.strip())]


def _interval(text: str) -> tuple[float, float]:
    ends = _numbers(text.replace(":", ","))
    if len(ends) != 2 or not -1 <= ends[0] < ends[1] <= 1:
        raise argparse.ArgumentTypeError(
            f"give LOW,HIGH in rising order and at most 1, such as 0.45,0.55, not {text!r}"
        )
    return ends[0], ends[1]


def _positive(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)


def _share(text: str) -> float:
    if not 0 < _number(text) < 1:
        raise argparse.ArgumentTypeError(f"must lie strictly between 0 and 1, not {text!r}")
    return float(text)


def _whole(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not (_number(text).is_integer() and float(text) >= least):
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}, not {text!r}")
        return int(text) if text.isdecimal() else int(float(text))

    return whole_number


def _delimiter(text: str) -> str:
    mark = DELIMITERS.get(text.lower(), text)
    if len(mark) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError(
            f"give comma, semicolon, tab, space, none or one character, not {text!r}"
        )
    return mark


def _decimal_mark(text: str) -> str:
    if text.lower() not in DECIMAL_MARKS:
        raise argparse.ArgumentTypeError(f"give point or comma, not {text!r}")
    return DECIMAL_MARKS[text.lower()]
