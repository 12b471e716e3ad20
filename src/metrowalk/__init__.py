"""Draw samples from a distribution known only up to a constant, and know how far to trust them.

Names are imported on first use, so that the command line and worker processes start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metrowalk.binomial import proportion
    from metrowalk.finite.chain import FiniteChain
    from metrowalk.parameters import Circular, Fixed, Integer, Ordered, Real, Simplex
    from metrowalk.results.files import load
    from metrowalk.results.result import NotConverged, Result
    from metrowalk.sampling.mcmc.random_walk import RandomWalk
    from metrowalk.sampling.sample import sample

__all__ = [
    "Circular",
    "FiniteChain",
    "Fixed",
    "Integer",
    "NotConverged",
    "Ordered",
    "RandomWalk",
    "Real",
    "Result",
    "Simplex",
    "load",
    "proportion",
    "sample",
]

_HOMES = {
    "binomial": ["proportion"],
    "finite.chain": ["FiniteChain"],
    "parameters": ["Circular", "Fixed", "Integer", "Ordered", "Real", "Simplex"],
    "results.files": ["load"],
    "results.result": ["NotConverged", "Result"],
    "sampling.mcmc.random_walk": ["RandomWalk"],
    "sampling.sample": ["sample"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"metrowalk.{module}"), name)
    raise AttributeError(f"module 'metrowalk' has no attribute {name!r}")


def get_cobaya_class() -> type:
    """cobaya calls this to find the sampler that its input names `metrowalk`."""
    from metrowalk.integrations.cobaya import Metrowalk

    return Metrowalk


def __dir__() -> list[str]:
    return __all__
