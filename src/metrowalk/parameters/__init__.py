"""Names, shapes and bounds on one side; one unconstrained vector on the other."""

from metrowalk.parameters.kinds import Circular, Fixed, Integer, Ordered, Real, Simplex

__all__ = ["Circular", "Fixed", "Integer", "Ordered", "Real", "Simplex"]
