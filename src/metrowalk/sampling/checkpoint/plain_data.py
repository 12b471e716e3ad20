"""The sampler's state as JSON and arrays, and back.

The file holds field names and values alone. The annotations say which class each one makes, so a class may
move or be renamed, and reading imports nothing and runs no code of the file's choosing.
"""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

COPIED_BYTES = 2**16  # A larger array is shared with the run, which replaces it and never changes it.
INLINE_BYTES = 2**12
SCALARS = (bool, int, float, str)


class OtherVersion(Exception):
    """The data has other fields than this release's classes."""


@cache
def _fields(kind: Any) -> dict[str, Any] | None:
    """The annotations of a dataclass's or a NamedTuple's fields. A cached property is no field."""
    names = [field.name for field in fields(kind)] if is_dataclass(kind) else getattr(kind, "_fields", None)
    if names is None:
        return None
    annotations = get_type_hints(kind)
    return {name: annotations[name] for name in names}


def _options(kind: Any) -> list[Any]:
    """What a union may be, other than None."""
    is_union = get_origin(kind) in (UnionType, Union)
    return [option for option in get_args(kind) if option is not NoneType] if is_union else []


def _item_kinds(kind: Any, count: int) -> tuple[Any, ...]:
    items = get_args(kind)
    return items[:1] * count if get_origin(kind) is list or items[-1] is ... else items


def _is_a(value: Any, kind: Any) -> bool:
    if kind in SCALARS:  # An int may stand for a float, and a NumPy scalar for either.
        return isinstance(value, (*SCALARS, np.generic))
    return kind is Any or isinstance(value, get_origin(kind) or kind)


def tree_of(value: Any, kind: Any) -> Any:
    """Lists, dicts, scalars and arrays that stand for `value` as it is now. `kind` is its annotation."""
    if value is None:
        return None
    options = _options(kind)
    if len(options) == 1:
        return tree_of(value, options[0])
    for index, option in enumerate(options):
        if _is_a(value, option):
            return {"option": index, "value": tree_of(value, option)}
    if not options and _is_a(value, kind):
        origin = get_origin(kind) or kind
        if kind is Any:  # Nothing would say how to read it back, unless JSON holds it as it is.
            return json.loads(json.dumps(value))
        if kind in SCALARS:  # NumPy's scalars divide by zero and negate otherwise than Python's.
            is_numpys = isinstance(value, np.generic)
            return {"dtype": value.dtype.name, "value": value.item()} if is_numpys else value
        if origin is np.ndarray:
            return value.copy("K") if value.nbytes <= COPIED_BYTES else value
        if (members := _fields(kind)) is not None:
            return {name: tree_of(getattr(value, name), member) for name, member in members.items()}
        if origin in (list, tuple) and get_args(kind):
            return [tree_of(*pair) for pair in zip(value, _item_kinds(kind, len(value)), strict=True)]
        if origin is dict and get_args(kind)[:1] == (str,):
            return {name: tree_of(item, get_args(kind)[1]) for name, item in value.items()}
    raise TypeError(f"A checkpoint cannot hold a {type(value).__name__} as {kind}.")


def npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def inline_array(text: str) -> np.ndarray:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)


def dumps(tree: Any, keep: Callable[[np.ndarray], str] | None = None) -> bytes:
    """With `keep`, large arrays go to it, and the names that it returns stand for them."""

    def array(value: np.ndarray) -> dict[str, Any]:
        # The order of the axes in memory decides the order of a sum, and so its rounding.
        order = sorted(range(value.ndim), key=lambda axis: -abs(value.strides[axis]))
        node: dict[str, Any] = {} if value.flags.c_contiguous else {"order": order}
        if keep and value.nbytes > INLINE_BYTES:
            return node | {"record": keep(value)}
        return node | {"npy": base64.b64encode(npy(value)).decode()}

    return json.dumps(tree, default=array).encode()


def loads(data: bytes, kind: Any, fetch: Callable[[str], np.ndarray]) -> Any:
    """The value that has the annotation `kind`. A field that the data lacks takes its default."""

    def value(node: Any, kind: Any) -> Any:
        if node is None or kind is Any:
            return node
        if options := _options(kind):
            if len(options) == 1:
                return value(node, options[0])
            return value(node["value"], options[node["option"]])
        origin = get_origin(kind) or kind
        if kind in SCALARS:
            return np.dtype(node["dtype"]).type(node["value"]) if isinstance(node, dict) else node
        if origin is np.ndarray:
            array = fetch(node["record"]) if "record" in node else inline_array(node["npy"])
            order = node.get("order")
            return array.transpose(order).copy().transpose(np.argsort(order)) if order else array
        if origin is dict:
            return {name: value(item, get_args(kind)[1]) for name, item in node.items()}
        if origin in (list, tuple):
            return origin(value(*pair) for pair in zip(node, _item_kinds(kind, len(node)), strict=True))
        members = _fields(kind) or {}
        if unknown := node.keys() - members.keys():
            raise OtherVersion(*unknown)
        given = {name: value(item, members[name]) for name, item in node.items()}
        try:
            return kind(**given)
        except TypeError as error:  # A field that has no default is missing.
            raise OtherVersion(*members.keys() - given.keys()) from error

    return value(json.loads(data), kind)
