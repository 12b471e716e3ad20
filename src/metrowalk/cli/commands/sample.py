"""`metrowalk sample MODEL.py`: run the user's file, and sample the density that it defines."""

import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

import metrowalk as mw
from metrowalk.cli.running import given_options, run_and_save
from metrowalk.cli.summaries import describe_draws
from metrowalk.report.page_content import Report

MODULE_NAME = "metrowalk_model"
FUNCTIONS = ("log_density", "log_likelihood")  # The first that the model defines is sampled.
OPTIONS = ("args", "starts", "vectorized", "proposal")
VECTOR_OPTIONS = ("bounds", "names", "prior_transform", "periodic")


def run(arguments: Namespace) -> Report:
    path: Path = arguments.file
    source = path.read_bytes()
    # An np.seterr in the model ends with its run.
    with _prints_to_standard_error(), _model_errors(path), np.errstate():
        model = _load(path, source)
        names = OPTIONS if isinstance(model["params"], Mapping) else OPTIONS + VECTOR_OPTIONS
        from_model = {name: model[name] for name in names if name in model}
        options = given_options(arguments, "workers", "checkpoint", "max_evaluations") | from_model
        if arguments.starts:
            options["starts"] = mw.load(arguments.starts)
        function = next(name for name in FUNCTIONS if name in model)
        result = run_and_save(lambda: mw.sample(model[function], model["params"], **options), arguments.out)
    facts = [("From the model", ", ".join([function, "params", *from_model]))] if from_model else []
    return describe_draws(result, f"Draws from {path.name}", arguments.prob, facts)


def _load(path: Path, source: bytes) -> dict[str, Any]:
    module = sys.modules[MODULE_NAME] = ModuleType(MODULE_NAME)
    module.__file__ = str(path.resolve())
    sys.path.insert(0, str(path.resolve().parent))  # As `python MODEL.py` does, for the files beside it.
    cloudpickle.register_pickle_by_value(module)  # Workers could not import it by this name.
    exec(compile(source, module.__file__, "exec"), vars(module))
    needed = [FUNCTIONS, ("params",)]
    if missing := [names[0] for names in needed if not any(name in vars(module) for name in names)]:
        raise ValueError(
            f"{path} does not define {' or '.join(missing)}. It needs a function, log_density(theta), and "
            'its parameters, params = {"theta": metrowalk.Real(0, 1)}. With priors in params, the function '
            "may be called log_likelihood."
        )
    return vars(module)


@contextmanager
def _model_errors(path: Path) -> Iterator[None]:
    """Make a fault in the model bad input, shown with the model's own part of the traceback."""
    try:
        yield
    except SystemExit:
        raise ValueError(f'{path} called exit. Put that under `if __name__ == "__main__":`.') from None
    except Exception as error:
        summary = traceback.TracebackException.from_exception(error)
        files = [frame.filename for frame in summary.stack]
        if str(path.resolve()) in files:
            del summary.stack[: files.index(str(path.resolve()))]
        elif isinstance(error, ValueError | OSError):
            raise
        elif isinstance(error, TypeError):
            raise ValueError("\n".join([str(error), *getattr(error, "__notes__", [])])) from None
        elif isinstance(error, SyntaxError):  # It names its own line.
            summary.stack.clear()
        raise ValueError(f"The run of {path} failed.\n{''.join(summary.format()).rstrip()}") from None


@contextmanager
def _prints_to_standard_error() -> Iterator[None]:
    """Keep standard output for the report, whatever the model, its libraries or its workers print."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
