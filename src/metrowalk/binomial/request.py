"""What the user asked of each group's run, and the size of run that follows from it."""

from dataclasses import dataclass
from typing import Any

CHAINS = 4
SHORTEST_CHAIN = 500  # R-hat of shorter chains exceeds 1.01 by chance.
# Draws for each ten effective ones: room enough for nearly every group to pass on its first run.
TABULATED_DRAWS, WALK_DRAWS = 12, 20


@dataclass(frozen=True)
class Request:
    ess: int | None  # None where `draws` alone sets the length.
    draws: int | None
    chains: int | None
    proposal: Any
    start: float | None
    burn_in: int | None
    progress: bool | None

    @property
    def shape(self) -> tuple[int, int]:
        """The chains, and the draws in each, of a run whose length is set beforehand."""
        chains = self.chains or CHAINS
        wanted = (TABULATED_DRAWS if self.proposal is None else WALK_DRAWS) * (self.ess or 0) // 10
        return chains, self.draws or max(-(-wanted // chains), SHORTEST_CHAIN)

    @property
    def hides_bar(self) -> bool | None:
        """As tqdm's `disable`, for which None shows it on a terminal."""
        return None if self.progress is None else not self.progress
