"""Numbers that carry a unit. Worker processes import this, so it needs no package."""

from typing import Any


def without_unit(value: Any, what: str) -> Any:
    """The plain number behind a quantity of astropy, Pint or unyt. NumPy would take 1 km/m for 1."""
    unit = getattr(value, "unit", getattr(value, "units", None))
    if unit is None or not hasattr(value, "to"):
        return value
    try:
        pure = value.to("")
    except Exception:  # Each package has an error of its own.
        raise TypeError(
            f"{what} has the unit {unit}, and must be a pure number. Divide it by the unit that you mean."
        ) from None
    return pure.magnitude if hasattr(pure, "magnitude") else pure.value
