"""Save a result as netCDF, and load it again. docs/file-format.md describes the file."""

import json
import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import xarray as xr

from metrowalk.results.atomic import replacing
from metrowalk.results.checkpoint_file import NotACheckpoint, load_checkpoint
from metrowalk.results.checksum import verify_checksum, write_with_checksum
from metrowalk.results.datatree import GROUPS, read_arrays, variable_names
from metrowalk.results.labels import decode_label, encode_label
from metrowalk.results.result import Result

FORMAT_VERSION = 2
# A file with no other groups than these is marked as version 1, so that earlier releases open it.
GROUPS_OF_VERSION_1 = {"posterior", "sample_stats", "warmup_posterior"}
ATTRIBUTE = "metrowalk"  # The root attribute that holds, as JSON, everything but the arrays.
# A file picks its class from this table alone, so it cannot make the reader import anything else.
CLASSES = {"sample": "metrowalk.results.result:Result", "proportion": "metrowalk.binomial.result:Proportion"}
PLAIN_FIELDS = ("evaluations", "acceptance_rate", "problems", "notes", "burn_in", "settings")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    tree = result.to_arviz()
    version = 1 if set(tree.children) <= GROUPS_OF_VERSION_1 else FORMAT_VERSION
    tree.attrs[ATTRIBUTE] = json.dumps(_header(result, version), default=lambda array: array.tolist())
    if extras := {name: getattr(result, name) for name in _extra_fields(type(result))}:
        tree["constant_data"] = xr.Dataset({name: (f"{name}_dim_0", each) for name, each in extras.items()})
    with replacing(path) as file:
        # Through memory, because HDF5 crashes the process when a write of its own fails on a full disk.
        write_with_checksum(file, tree.to_netcdf(engine="h5netcdf"))


def load(path: str | os.PathLike[str]) -> Result:
    """Read a saved result or a checkpoint. The file is closed afterwards, and no code in it is run."""
    with suppress(NotACheckpoint):
        return load_checkpoint(Path(path).expanduser())
    with Path(path).expanduser().open("rb") as file:
        try:
            verify_checksum(file)
            with xr.open_datatree(file, engine="h5netcdf", phony_dims="access") as tree:
                return _read(tree, path)
        except _Refusal as refusal:
            raise ValueError(str(refusal)) from None
        except (OSError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{path} is not a saved metrowalk result, or is damaged ({error}).") from error


class _Refusal(Exception):
    """The file is sound, and is not one that this version reads."""


def _extra_fields(cls: type[Result]) -> list[str]:
    """The fields that a subclass adds, each a 1-D array."""
    return [field.name for field in fields(cls)[len(fields(Result)) :]]


def _header(result: Result, version: int) -> dict[str, Any]:
    return {
        "version": version,
        "kind": result.kind,
        "variables": variable_names(result),
        **{field: list(getattr(result, field)) for field in GROUPS},
        "labels": {name: [encode_label(label) for label in each] for name, each in result.labels.items()},
        "periods": result.periods,
        "evidence": result.evidence,
        **{name: getattr(result, name) for name in PLAIN_FIELDS},
    }


def _read(tree: xr.DataTree, path: str | os.PathLike[str]) -> Result:
    if ATTRIBUTE not in tree.attrs:
        raise _Refusal(f"{path} is a netCDF file that metrowalk did not save. Open it with ArviZ or xarray.")
    header = json.loads(tree.attrs[ATTRIBUTE])
    if header["version"] > FORMAT_VERSION or header["kind"] not in CLASSES:
        raise _Refusal(
            f"{path} was saved by a newer metrowalk, in format version {header['version']}; this one reads "
            f"up to version {FORMAT_VERSION}. Upgrade metrowalk."
        )
    cls = resolve_name(CLASSES[header["kind"]])
    labels = {name: [decode_label(label) for label in each] for name, each in header["labels"].items()}
    evidence = header["evidence"]
    return cls(
        labels=labels,
        periods={name: tuple(period) for name, period in header["periods"].items()},
        evidence=evidence if isinstance(evidence, str) else tuple(evidence),
        **read_arrays(tree, header, header["variables"], labels),
        **{name: header[name] for name in PLAIN_FIELDS},
        **{name: tree[f"constant_data/{name}"].values for name in _extra_fields(cls)},
    )
