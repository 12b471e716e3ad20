import numpy as np
import pytest

from metrowalk.results.result import Result


@pytest.fixture
def make_result():
    def make(draws, **fields):
        layout = next(iter(draws.values())).shape[:2]
        usual = {
            "log_density": -np.arange(np.prod(layout), dtype=float).reshape(layout),
            "evaluations": 1234,
            "acceptance_rate": 0.5,
            "problems": [],
            "evidence": (-1.5, 0.01),
            "settings": {"ess": 2000, "draws": None, "vectorized": False},
        }
        return Result(draws=draws, **usual | fields)

    return make
