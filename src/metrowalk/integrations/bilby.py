"""The sampler of `bilby.run_sampler(sampler="metrowalk")`, which bilby finds by its entry point."""

import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from multiprocessing.pool import Pool, ThreadPool
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from bilby.core.sampler.base_sampler import Sampler, signal_wrapper
from bilby.core.utils import logger

import metrowalk as mw

OPTIONS = ("ess", "draws", "chains", "max_evaluations", "rng", "progress")  # Those of `mw.sample`.


class Metrowalk(Sampler):
    """Takes `ess`, `draws`, `chains`, `max_evaluations` and `progress`; and `seed`, `resume` and `pool`."""

    sampler_name = "metrowalk"
    sampling_seed_key = "rng"
    default_kwargs: ClassVar[dict[str, Any]] = dict.fromkeys(OPTIONS) | {"resume": True, "pool": None}

    @classmethod
    def get_expected_outputs(cls, outdir: Any = None, label: Any = None) -> tuple[list[str], list[str]]:
        """The files, and no folders, that bilby_pipe must carry from one job to the next."""
        return [str(Path(outdir, f"{label}_metrowalk.ckpt"))], []

    def run_sampler(self) -> Any:
        draws = self._draws_unless_stopped()
        if draws is None:
            sys.exit(self.exit_code)
        result = self.result
        result.samples = draws["x"].reshape(-1, self.ndim)
        result.log_likelihood_evaluations = draws.log_density.ravel()
        result.num_likelihood_evaluations = draws.evaluations
        try:
            log_evidence, result.log_evidence_err = draws.log_evidence()
        except ValueError as error:
            logger.warning(str(error))
        else:  # bilby's prior has unit mass inside its constraints.
            keys = (*self.search_parameter_keys, *self.fixed_parameter_keys)
            result.log_evidence = log_evidence + float(np.log(self.priors.normalize_constraint_factor(keys)))
        return result

    def _run_test(self) -> Any:
        """bilby's test mode: a few draws, which must not be left for the real run to resume."""
        self.kwargs.update(draws=10, resume=False)
        result = self.run_sampler()
        self._checkpoint.unlink()
        return result

    def write_current_state_and_exit(self, signum: Any = None, frame: Any = None) -> None:
        """bilby's handler of signals. An interrupted run saves its own checkpoint."""
        self._log_interruption(signum)
        raise KeyboardInterrupt

    @property
    def _checkpoint(self) -> Path:
        return Path(self.get_expected_outputs(self.outdir, self.label)[0][0])

    @signal_wrapper
    def _draws_unless_stopped(self) -> mw.Result | None:
        # Neither a pool nor bilby's shared counter can be sent to a worker. The run counts its own calls.
        pool, self.kwargs["pool"] = self.kwargs["pool"], None
        self.likelihood_benchmark, self.likelihood_count = False, None
        self._checkpoint.parent.mkdir(parents=True, exist_ok=True)
        if not self.kwargs["resume"]:
            self._checkpoint.unlink(missing_ok=True)
        keys = self.search_parameter_keys
        try:
            return mw.sample(
                self._constrained_log_likelihood,
                self.ndim,
                prior_transform=self._from_cube,
                names=keys,
                periodic=[j for j, key in enumerate(keys) if self.priors[key].boundary == "periodic"],
                workers=_workers(pool, self.npool),
                checkpoint=self._checkpoint,
                **{name: self.kwargs[name] for name in OPTIONS},
            )
        except KeyboardInterrupt:
            return None

    def _from_cube(self, cube: np.ndarray) -> np.ndarray:
        """A joint prior gives nothing for its first keys, and all its values for the last."""
        return np.hstack(self.prior_transform(cube))

    def _constrained_log_likelihood(self, theta: np.ndarray) -> float:
        point = self.parameters | dict(zip(self.search_parameter_keys, theta, strict=True))
        return self.log_likelihood(theta) if self.priors.evaluate_constraints(point) else -np.inf


def _workers(pool: Any, count: int | None) -> Executor | int | None:
    if pool is None:
        return None if count in (None, 1) else count
    if isinstance(pool, ThreadPool | ThreadPoolExecutor) or not isinstance(pool, Pool | Executor):
        raise TypeError(
            f"pool must be a multiprocessing.Pool or an Executor of processes, not {pool!r}. Threads cannot "
            "share bilby's likelihoods and priors, which hold state. For local processes, give npool."
        )
    return pool if isinstance(pool, Executor) else _PoolExecutor(pool)


class _PoolExecutor(Executor):
    def __init__(self, pool: Pool) -> None:
        self._pool, self.num_workers = pool, getattr(pool, "_processes", None)

    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A pool cannot take a task back.
        self._pool.apply_async(function, args, keywords, future.set_result, future.set_exception)
        return future
