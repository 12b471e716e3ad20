"""One correlated target at several costs a call. Workers import this file, so it imports little."""

import time

import numpy as np

START = [1.0, 1.0, 1.0, 1.0]
SLEEP = 0.02


def regression(x: np.ndarray) -> float:
    """Shaped like a regression's posterior: three correlated slopes, whose spread the last parameter sets."""
    squares = x[0] ** 2 + (x[1] - 0.9 * x[0]) ** 2 * 5 + (x[2] + 0.5 * x[1]) ** 2 * 2
    return -0.5 * (squares + 50) * np.exp(-2 * x[3]) - 53 * x[3]


def normal(x: np.ndarray) -> float:
    return -0.5 * np.sum(x * x)


def busy(x: np.ndarray) -> float:
    """Takes 1 ms of its own thread's processor time, so sharing a core makes it slower."""
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass
    return regression(x)


def asleep(x: np.ndarray) -> float:
    time.sleep(SLEEP)
    return regression(x)
