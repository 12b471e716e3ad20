"""Run one command, and turn its ending into an exit status.

A command's module is imported only once it is chosen, so that --help needs nothing but argparse.
"""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from metrowalk.cli.arguments import parse_arguments

DONE = 0
BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130  # 128 + SIGINT, as shells report it.
BROKEN_PIPE = 141  # 128 + SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    from metrowalk.cli.outputs import check_outputs, deliver
    from metrowalk.cli.terminal import complain
    from metrowalk.floats import default_float_errors

    try:
        check_outputs(arguments)
        run = import_module(f"metrowalk.cli.commands.{arguments.command}").run
        report = default_float_errors(run)(arguments)
        default_float_errors(deliver)(report, arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains as it exits.
        return BROKEN_PIPE
    except (ValueError, OSError) as error:
        complain(error, arguments.command)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("metrowalk: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return NOT_CONVERGED if report.problems else DONE
