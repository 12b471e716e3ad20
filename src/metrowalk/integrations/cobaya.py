"""The sampler of cobaya's `sampler: {metrowalk: }`. It writes its chains as cobaya's own MCMC does."""

import math
import os
import re
from dataclasses import replace
from importlib.metadata import version
from typing import Any, ClassVar

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.log import LoggedError
from cobaya.sampler import Sampler

import metrowalk as mw

OPTIONS = ("ess", "draws", "chains", "max_evaluations", "workers", "progress")  # Those of `mw.sample`.
TERMS = "cobaya terms"  # A by-product: the log priors, the log likelihoods, then the derived parameters.
EXTENSION = "ckpt"


class Metrowalk(Sampler):
    """cobaya takes the public attributes of the class for its options."""

    sampler_type: str = "mcmc"  # GetDist reads this.
    supports_periodic_params: bool = True
    seed: int | None = None
    ess: float | None = None
    draws: int | None = None
    chains: int | None = None
    max_evaluations: int | None = None
    workers: int | None = None
    progress: bool | None = None

    _at_resume_prefer_new: ClassVar[list[str]] = ["version", *(name for name in OPTIONS if name != "chains")]

    def initialize(self) -> None:
        if mpi.more_than_one_process():
            raise LoggedError(self.log, "metrowalk runs in one process. In place of mpirun, set `workers`.")

    def get_version(self) -> str:
        return version("metrowalk")

    @classmethod
    def output_files_regexps(cls, output: Any, info: Any = None, minimal: bool = False) -> list[Any]:
        """What `resume` looks for, and `force` deletes."""
        checkpoint = re.compile(f"{output.prefix_regexp_str}{EXTENSION}$")
        return [(output.collection_regexp(name=None), None), (checkpoint, None)]

    def run(self) -> None:
        model, output = self.model, self.output
        name = f"{output.prefix}.{EXTENSION}" if output and output.prefix else EXTENSION
        self._result = mw.sample(
            _beyond_the_priors,
            _kinds(model),
            names=list(model.parameterization.sampled_params()),
            args=(model,),
            rng=self.seed,
            checkpoint=os.path.join(output.folder, name) if output else None,
            **{option: getattr(self, option) for option in OPTIONS},
        )
        self._collections = [self._collection(chain) for chain in range(len(self._result.log_density))]
        self.log.info("%s", replace(self._result, derived={}))  # The terms have no names to print.

    def samples(self, combined: bool = True, skip_samples: float = 0, to_getdist: bool = False) -> Any:
        """All the chains as one collection, or as GetDist's `MCSamples`. They hold no burn-in to skip."""
        first, *others = (each.skip_samples(skip_samples, inplace=False) for each in self._collections)
        if to_getdist:
            return first.to_getdist(combine_with=others)
        for other in others:
            first._append(other)  # As cobaya's MCMC does: it has no public way.
        return first

    def products(self, **options: Any) -> dict[str, Any]:
        """The evidence has the names that cobaya's PolyChord gives it, and is left out if it is not known."""
        products = {"sample": self.samples(**options), "result": self._result}
        try:
            products["logZ"], products["logZstd"] = self._result.log_evidence()
        except ValueError as error:
            self.log.warning("%s", error)
        return products

    def _collection(self, chain: int) -> SampleCollection:
        """One row for each place that the chain visited, weighted by its stay."""
        model, x, terms = self.model, self._result["x"][chain], self._result[TERMS][chain]
        collection = SampleCollection(model, self.output, name=str(chain + 1), sample_type=self.sampler_type)
        arrivals = np.flatnonzero(np.append(True, (x[1:] != x[:-1]).any(axis=1)))
        ends = np.cumsum([len(model.prior), len(model.likelihood)])
        for row, stay in zip(arrivals, np.diff(arrivals, append=len(x)), strict=True):
            priors, likelihoods, derived = np.split(terms[row], ends)
            collection.add(x[row], logpriors=priors, loglikes=likelihoods, derived=derived, weight=stay)
        collection.out_update()
        return collection


def _kinds(model: Any) -> list[mw.Real | mw.Circular]:
    """Each parameter's own prior, with the middle of its `ref` as its start."""
    kinds: list[mw.Real | mw.Circular] = []
    described = model.parameterization.sampled_params_info().values()
    for info, prior, ref in zip(described, model.prior.pdf, model.prior.ref_pdf, strict=True):
        middle = ref.median() if hasattr(ref, "median") else math.nan if ref is None else ref
        lower, upper = prior.support()
        kind = mw.Circular if info.get("periodic") else mw.Real
        kinds.append(kind(lower, upper, prior=prior, start=middle if lower < middle < upper else None))
    return kinds


def _beyond_the_priors(x: np.ndarray, model: Any) -> Any:
    """The likelihoods and the external priors. cobaya's first log prior is that of the parameters' own."""
    point = model.logposterior(x)
    if point.logpost == -np.inf:
        return -np.inf
    terms = np.concatenate([point.logpriors, point.loglikes, point.derived])
    return point.loglike + sum(point.logpriors[1:]), {TERMS: terms}
