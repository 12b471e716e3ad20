"""Fit a state-space model whose likelihood is only estimated, by a bootstrap particle filter.

The estimate is unbiased, so with `noisy=True` the draws and the evidence are exact. This is particle marginal
Metropolis-Hastings (Andrieu, Doucet and Holenstein 2010). The model is linear and Gaussian, so that the
Kalman filter can check the answer:

    state[0] = state_sd * normal
    state[t] = persistence * state[t - 1] + state_sd * normal
    y[t] = state[t] + noise_sd * normal

Run `python examples/particle_filter.py`.
"""

import numpy as np
from scipy import stats

import metrowalk as mw

STEPS = 30
PARTICLES = 100  # Enough to keep the SD of the log likelihood's noise below 1, which the result reports.
TRUTH = {"persistence": 0.8, "state_sd": 0.7, "noise_sd": 1.0}
PRIORS = {"persistence": stats.beta(2, 2), "state_sd": stats.lognorm(0.5), "noise_sd": stats.lognorm(0.3)}


def simulate(rng, persistence, state_sd, noise_sd):
    states = rng.normal(0, state_sd, STEPS)
    for t in range(1, STEPS):
        states[t] += persistence * states[t - 1]
    return rng.normal(states, noise_sd)


def resample(particles, weights, rng):
    """Systematic resampling, in each row."""
    below = np.cumsum(weights, axis=1)
    reached = np.floor(PARTICLES * (below / below[:, -1:]) + rng.random((len(weights), 1))).astype(int)
    copies = np.diff(reached, axis=1, prepend=0)
    return np.repeat(particles, copies.ravel()).reshape(particles.shape)


def particle_filter(y, rng, persistence, state_sd, noise_sd):
    """The log of an unbiased estimate of the likelihood. Each row of parameters has its own particles."""
    particles = np.zeros((len(persistence), PARTICLES))
    total = -len(y) * np.log(np.sqrt(2 * np.pi) * noise_sd)
    for value in y:
        particles = persistence[:, None] * particles + state_sd[:, None] * rng.normal(size=particles.shape)
        log_weights = -0.5 * ((value - particles) / noise_sd[:, None]) ** 2
        peak = log_weights.max(axis=1)
        weights = np.exp(log_weights - peak[:, None])
        total += peak + np.log(weights.mean(axis=1))
        particles = resample(particles, weights, rng)
    return total


def kalman_filter(y, persistence, state_sd, noise_sd):
    """The exact log likelihood."""
    mean = variance = total = 0.0
    for value in y:
        mean, variance = persistence * mean, persistence**2 * variance + state_sd**2
        innovation, spread = value - mean, variance + noise_sd**2
        total -= 0.5 * (innovation**2 / spread + np.log(2 * np.pi * spread))
        mean, variance = mean + variance / spread * innovation, variance * noise_sd**2 / spread
    return total


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    y = simulate(rng, **TRUTH)
    # With `workers`, make a fresh generator in each call instead: copies of this one would repeat its noise.
    result = mw.sample(particle_filter, PRIORS, args=(y, rng), vectorized=True, noisy=True, rng=1)
    exact = mw.sample(kalman_filter, PRIORS, args=(y,), vectorized=True, rng=2)
    for name, run in {"Particle filter": result, "Kalman filter": exact}.items():
        print(name, run, "Log evidence {:.3f} ± {:.3f}\n".format(*run.log_evidence()), sep="\n")
    print("Simulated with", TRUTH)
