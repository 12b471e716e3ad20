"""The sampler's dataclasses and arrays as JSON, and back. Reading imports nothing and runs no code."""

import base64
import io
import json
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from metrowalk.sampling.checkpoint.migrations import STATE_VERSION, migrated

COPIED_BYTES = 2**16  # A larger array is shared with the run, which replaces it and never changes it.
INLINE_BYTES = 2**12


class OtherVersion(Exception):
    """The data is of classes that this release does not have."""


def _field_names(kind: Any) -> list[str] | None:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", None)


def tree_of(value: Any) -> Any:
    """Lists, dicts, scalars and arrays that stand for `value` as it is now."""
    if isinstance(value, np.ndarray):
        return value.copy("K") if value.nbytes <= COPIED_BYTES else value
    if isinstance(value, np.generic):
        return {"scalar": np.array(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    kind = type(value)
    if (names := _field_names(kind)) is not None:
        members = [[name, tree_of(getattr(value, name))] for name in names]
        return {"class": [kind.__module__, kind.__name__], "fields": members}
    if kind is list:
        return [tree_of(item) for item in value]
    if kind is tuple:
        return {"tuple": [tree_of(item) for item in value]}
    if kind is dict:
        return {"dict": [[tree_of(key), tree_of(item)] for key, item in value.items()]}
    raise TypeError(f"A checkpoint cannot hold a {kind.__name__}.")


def npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def dumps(tree: Any, keep: Callable[[np.ndarray], str] | None = None) -> bytes:
    """With `keep`, large arrays go to it, and the names that it returns stand for them."""

    def array(value: np.ndarray) -> dict[str, str]:
        if keep and value.nbytes > INLINE_BYTES:
            return {"record": keep(value)}
        return {"npy": base64.b64encode(npy(value)).decode()}

    return json.dumps(tree, default=array).encode()


def loads(data: bytes, fetch: Callable[[str], np.ndarray], version: int = STATE_VERSION) -> Any:
    def value(node: dict[str, Any]) -> Any:
        match node:
            case {"npy": text}:
                return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
            case {"record": name}:
                return fetch(name)
            case {"scalar": array}:
                return array[()]
            case {"tuple": items}:
                return tuple(items)
            case {"dict": pairs}:
                return dict(pairs)
        module, name = node["class"]
        return _instance(module, name, migrated(name, dict(node["fields"]), version))

    return json.loads(data, object_hook=value)


def _instance(module: str, name: str, members: dict[str, Any]) -> Any:
    ours = module.startswith("metrowalk.") and module in sys.modules
    kind: Any = vars(sys.modules[module]).get(name) if ours else None
    if (
        not isinstance(kind, type)
        or kind.__module__ != module
        or list(_field_names(kind) or ()) != list(members)
    ):
        raise OtherVersion(name)
    if issubclass(kind, tuple):
        return tuple.__new__(kind, members.values())
    instance: Any = object.__new__(kind)
    for field, member in members.items():
        object.__setattr__(instance, field, member)
    return instance
