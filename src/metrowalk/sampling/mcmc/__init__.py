"""The Metropolis-Hastings kernel, its moves, and who drives it."""
