"""Count the rounds of calls that a run would take on many workers, with no workers and no clock."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from metrowalk.sampling import job
from metrowalk.sampling.evaluation.density import Density
from metrowalk.sampling.evaluation.target import Target
from metrowalk.sampling.workers.evaluators import Alone, Parts
from metrowalk.sampling.workers.hiring import Staff


class Rounds(Counter[str]):
    """Rounds by stage, where a batch of n calls takes ceil(n / workers) of them."""

    unused = 0  # Calls whose values the run never asked for.


@contextmanager
def counting_rounds(workers: int) -> Iterator[Rounds]:
    """Inside, `mw.sample` acts as with so many workers and a slow density, and makes every call itself."""
    rounds, targets = Rounds(), list[Target]()

    class Wide(Alone):
        def parts(self, x: np.ndarray, strict: bool) -> Parts:
            rounds[targets[-1].stage] += math.ceil(len(x) / workers)
            return super().parts(x, strict)

    def hire(density: Density, _: Any, stack: ExitStack) -> Staff:
        return replace(real_hire(density, None, stack), evaluator=Wide(density, workers, workers))

    def target(*arguments: Any, **named: Any) -> Target:
        targets.append(Target(*arguments, **named))
        return targets[-1]

    real_hire = job.hire
    with mock.patch.object(job, "hire", hire), mock.patch.object(job, "Target", target):
        try:
            yield rounds
        finally:
            rounds.unused = sum(each.tally.extra for each in targets)
