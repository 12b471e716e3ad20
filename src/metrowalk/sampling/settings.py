"""What the user asked of a run, checked once."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from metrowalk.parameters.kinds import whole_number
from metrowalk.sampling.mcmc.random_walk import RandomWalk

CustomProposal = Callable[[Any, np.random.Generator], tuple[Any, float]]

DEFAULT_ESS = 2000
FIXED_LENGTH_ESS = (
    400  # With draws=, the least for which the diagnostics can be believed (Vehtari et al. 2021).
)
CALLS_PER_DRAW = 1000  # The default budget, for each effective draw asked for.
CHAINS = 4
MOST_CHAINS = 4096


@dataclass(frozen=True)
class Settings:
    ess: float
    draws: int | None
    chains: int | None
    burn_in: int | None
    proposal: RandomWalk | CustomProposal | None
    max_evaluations: int | None
    seed: int
    noisy: bool = False

    @property
    def learns(self) -> bool:
        return self.proposal is None

    @property
    def planned_ess(self) -> float:
        """What warm-up prepares for. It ignores `draws`, so that a longer run begins as a shorter one."""
        return self.ess if self.draws is None else DEFAULT_ESS

    @property
    def counted_steps(self) -> int:
        """The steps a chain that the user has counted out."""
        return (self.draws or 0) + (self.burn_in or 0)

    def budget(self, chains: int) -> int:
        """The most calls. By default, draws that the user has counted out come on top of it."""
        counted = (
            chains * self.counted_steps * (1 + self.learns)
        )  # The coverage check may call for them anew.
        return self.max_evaluations or int(CALLS_PER_DRAW * max(self.ess, 100)) + counted

    def stream(self, *key: int) -> np.random.Generator:
        """The random numbers for one purpose. No two keys share any."""
        return np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=key)))

    def record(self) -> dict[str, Any]:
        """As JSON can hold them."""
        own = self.proposal
        name = "learned" if own is None else repr(own) if isinstance(own, RandomWalk) else "custom"
        return vars(self) | {"proposal": name}


# The first part of each stream's key.
SEARCH, STEPS, FIT, CUSTOM_STEPS, TRIAL = range(5)


def checked_settings(
    ess: Any,
    draws: Any,
    chains: Any,
    burn_in: Any,
    proposal: Any,
    max_evaluations: Any,
    rng: Any,
    noisy: Any = False,
) -> Settings:
    if ess is None:
        ess = DEFAULT_ESS if draws is None else FIXED_LENGTH_ESS
    if not isinstance(ess, Real):
        raise TypeError(f"ess must be a number, not {ess!r}.")
    if not 1 <= float(ess) < np.inf:
        raise ValueError(f"ess must be finite and at least 1, not {ess!r}.")
    if (
        not (proposal is None or isinstance(proposal, RandomWalk) or callable(proposal))
        or proposal is RandomWalk
    ):
        raise TypeError(
            "proposal must be None, RandomWalk(scale), or a function (state, rng) -> (candidate, log "
            f"Hastings ratio), not {proposal!r}."
        )
    try:
        seed = int.from_bytes(np.random.default_rng(rng).bytes(16))
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, an integer from 0 up or a NumPy Generator, not {rng!r}."
        ) from None

    def count(value: Any, what: str, least: int) -> int | None:
        return None if value is None else whole_number(value, what, least)

    settings = Settings(
        float(ess),
        count(draws, "draws", 1),
        count(chains, "chains", 1),
        count(burn_in, "burn_in", 0),
        proposal,
        count(max_evaluations, "max_evaluations", 1),
        seed,
        bool(noisy),
    )
    if (settings.chains or 0) > MOST_CHAINS:
        raise ValueError(f"chains may be at most {MOST_CHAINS}, not {chains}. Ask for more draws instead.")
    counted = (settings.chains or CHAINS) * (settings.counted_steps + 1) + 2
    if settings.max_evaluations is not None and settings.max_evaluations < counted:
        raise ValueError(
            f"max_evaluations is {settings.max_evaluations:,}, but the starts, draws and burn-in alone take "
            f"{counted:,} calls. Raise it, or leave it out."
        )
    return settings
