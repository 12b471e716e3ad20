"""A result's arrays in ArviZ's schema, and back."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from metrowalk.results.digits import printable
from metrowalk.results.result import VECTOR, Result

# What netCDF refuses in a name: a slash, a control character, a symbol first or a space last.
FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f\ud800-\udfff]|\A\W|\s\Z|\A\Z")
DIMENSION = re.compile(r"chain|draw|.*_dim_\d+")
POINTWISE = "log_likelihood"  # A by-product or derived quantity of this name has a group of its own.
# The fields of a result that hold arrays by name, and the group of each.
GROUPS = {
    "draws": "posterior",
    "derived": "posterior",
    "predicted": "posterior_predictive",
    "observed": "observed_data",
    "prior": "prior",
    "warm_up": "warmup_posterior",
}

Arrays = dict[str, np.ndarray]
Variables = dict[str, list[str]]


def variable_names(result: Result) -> Variables:
    """The variables that hold each quantity: one, or one for each name of a named vector."""
    wanted = {name: [name] for name in [*result.quantities, *result.observed]}
    if VECTOR in result.labels:
        wanted[VECTOR] = [str(label) for label in result.labels[VECTOR]]
    # A name that is already legal must keep it, whatever the others turn into.
    reserved = {name for names in wanted.values() for name in names}
    taken: set[str] = set()

    def legal(name: str) -> str:
        new = FORBIDDEN.sub("_", name)
        while new in taken or DIMENSION.fullmatch(new) or (new != name and new in reserved):
            new += "_"
        taken.add(new)
        return new

    variables = {quantity: [legal(name) for name in names] for quantity, names in wanted.items()}
    if POINTWISE in result.derived:
        # ArviZ pairs a log likelihood with its data by name, as for LOO-PIT.
        shape = result.derived[POINTWISE].shape[2:]
        fitting = [name for name, values in result.observed.items() if values.shape == shape]
        fitting = [name for name in fitting if name in result.predicted] or fitting
        if len(fitting) == 1:
            variables[POINTWISE] = variables[fitting[0]]
    return variables


def to_datatree(result: Result) -> xr.DataTree:
    contents: dict[str, Arrays] = defaultdict(dict)
    for field in GROUPS:
        for name, values in getattr(result, field).items():
            contents[_group(field, name, result.derived)][name] = values
    variables = variable_names(result)
    groups = {group: _dataset(group, each, variables, result.labels) for group, each in contents.items()}
    for group, each in _densities(result).items():
        groups[group] = _dataset(group, each, {name: [name] for name in each}, {})
    return xr.DataTree.from_dict(groups)


def read_arrays(
    tree: xr.DataTree, names: Mapping[str, list[str]], variables: Variables, labels: dict[str, list[Any]]
) -> dict[str, Any]:
    """The fields of a result that hold arrays, from a tree that `to_datatree` made. `names` is by field."""

    def read(field: str, name: str) -> np.ndarray:
        # Format version 1 keeps the log likelihood with the other by-products.
        group = tree[_group(field, name, names["derived"] if POINTWISE in tree.children else ())]
        parts = [np.asarray(group[variable]) for variable in variables[name]]
        return np.stack(parts, axis=-1) if name == VECTOR and name in labels else parts[0]

    arrays = {field: {name: read(field, name) for name in names.get(field, [])} for field in GROUPS}
    if "log_prior" not in tree.children:
        return {**arrays, "log_density": tree["sample_stats/lp"].values}
    log_density, log_prior = tree["sample_stats/log_density"].values, tree["log_prior/log_prior"].values
    return {**arrays, "log_density": log_density, "log_prior": log_prior}


def _group(field: str, name: str, derived: Collection[str]) -> str:
    is_pointwise = name == POINTWISE and name in derived
    return GROUPS[field].replace("posterior", POINTWISE) if is_pointwise else GROUPS[field]


@np.errstate(all="ignore")
def _densities(result: Result) -> dict[str, Arrays]:
    """In ArviZ's schema `lp` is the log posterior, so with priors the user's own value goes beside it."""
    if result.log_prior is None:
        return {"sample_stats": {"lp": result.log_density}}
    return {
        "sample_stats": {"lp": result.log_density + result.log_prior, "log_density": result.log_density},
        "log_prior": {"log_prior": result.log_prior},
    }


def _dataset(
    group: str, quantities: Arrays, variables: Variables, labels: dict[str, list[Any]]
) -> xr.Dataset:
    leading = [] if group == GROUPS["observed"] else ["chain", "draw"]
    arrays = {}
    coordinates: Arrays = {}
    for name, values in quantities.items():
        is_named_vector = name == VECTOR and name in labels
        parts = list(np.moveaxis(values, 2, 0)) if is_named_vector else [values]
        for variable, part in zip(variables[name], parts, strict=True):
            axes = [*leading, *(f"{variable}_dim_{i}" for i in range(part.ndim - len(leading)))]
            arrays[variable] = (axes, part)
            coordinates |= {axis: np.arange(size) for axis, size in zip(axes, part.shape, strict=True)}
            if name in labels and not is_named_vector:
                coordinates[axes[2]] = _coordinate(labels[name])
    about = {"inference_library": "metrowalk", "inference_library_version": _version()}
    return xr.Dataset(arrays, coordinates, about)


@cache
def _version() -> str:
    return version("metrowalk")


def _coordinate(labels: list[Any]) -> np.ndarray:
    if all(isinstance(label, int | float | np.number) for label in labels):
        numbers = np.array(labels)
        if numbers.dtype.kind in "iuf":
            return numbers
    return np.array([printable(label) for label in labels])
