"""Run a `numba.njit` density inside the compiled loop.

The loop is compiled once, for one signature, and cached. Each density gets a small adapter of that
signature, which unpacks a row of x into its arguments. `args` cross the loop behind an opaque pointer.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from time import perf_counter
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.experimental import structref
from numba.extending import intrinsic

from metrowalk.compiling import compiled
from metrowalk.parameters.slot import Slot
from metrowalk.sampling.evaluation.density import PART_SECONDS, Density, Part, Values, numba_turn
from metrowalk.sampling.evaluation.target import slots_of
from metrowalk.sampling.mcmc import kernel
from metrowalk.sampling.mcmc.scratch import ScratchWatch

_POINTER = types.MemInfoPointer(types.voidptr)
_ROW = types.float64[::1]
_PENDING = np.finfo(float).max  # Marks the rows that a compiled loop has yet to finish.
_ADAPTER = types.float64(_ROW, _ROW, _POINTER)  # (x, by-products to fill, args) -> log density


class _Address(int):
    """Where an adapter is. Numba would look a function's address up at each call, in Python and under a lock
    that Ctrl-C can leave held."""

    _numba_type_ = types.ExternalFunctionPointer(_ADAPTER, int)
    owner: Any  # Keeps the code alive.


def is_jitted(function: Any) -> bool:
    return isinstance(function, numba.core.registry.CPUDispatcher) and function.targetoptions.get(
        "nopython", False
    )


@structref.register
class _Box(types.StructRef):
    """Holds `args` for as long as a pointer to it lives."""


@intrinsic
def _pointer_to(_: Any, box: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = cgutils.create_struct_proxy(box)(context, builder, value=values[0]).meminfo
        context.nrt.incref(builder, _POINTER, pointer)
        return pointer

    return _POINTER(box), emit


@intrinsic
def _box_at(_: Any, pointer: Any, box_type: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        box = cgutils.create_struct_proxy(box_type.instance_type)(context, builder)
        box.meminfo = values[0]
        context.nrt.incref(builder, _POINTER, values[0])
        return box._getvalue()

    return box_type.instance_type(pointer, box_type), emit


@cache
def _packer(args_type: Any) -> Callable[[tuple[Any, ...]], Any]:
    box_type = _Box([("args", args_type)])

    def pack(args: tuple[Any, ...]) -> Any:
        box: Any = structref.new(box_type)  # type: ignore[call-arg]
        box.args = args
        return _pointer_to(box)

    pack.__module__ = "args"  # It is compiled in every process, as the density is, and needs no notice.
    return numba.njit(pack)


def _unpacking(slot: Slot) -> str:
    if not slot.shape:
        return f"np.{slot.dtype}(x[{slot.begin}])"
    source = f"x[{slot.begin}:{slot.end}]"
    if slot.dtype != "float64":
        source += f".astype(np.{np.dtype(slot.dtype).type.__name__})"
    return source + (f".reshape({slot.shape})" if len(slot.shape) > 1 else "")


@lru_cache(maxsize=32)
def _adapter(
    function: Any,
    args_type: Any,
    slots: tuple[Slot, ...],
    by_keyword: bool,
    by_products: tuple[Slot, ...],
    fixed: tuple[str, ...],
    transform: Any,
) -> Any:
    """Compile the adapter. Any exception becomes NaN in it. The `fixed` values are the last of the args."""
    keywords = [""] * (len(args_type) - 1 - len(fixed)) + [f"{name}=" for name in fixed]
    args = [f"{keyword}args[{n}]" for n, keyword in enumerate(keywords)]
    transforming = []
    if transform is not None:
        kept, by_products = f"out[:{by_products[0].end}]", by_products[1:]
        transforming = [f"        {kept} = np.asarray(transform(x))", f"        vector = {kept}.copy()"]
    if by_keyword:  # The first call, from Python, has shown that these are the function's own argument names.
        arguments = args + [f"{slot.name}={_unpacking(slot)}" for slot in slots]
    elif transform is not None:
        arguments = ["vector", *args]
    else:
        arguments = ["x" if _unpacking(slots[0]).endswith("]") else _unpacking(slots[0]), *args]
    number, returns = "returned", function.nopython_signatures[-1].return_type
    if isinstance(returns, types.BaseTuple):
        number, returns = "returned[0]", returns[0]  # type: ignore[index]
    number += ".item()" if isinstance(returns, types.Array) else ""
    call = f"function({', '.join(arguments)})"
    lines = [
        # Inside a `try`, Numba 0.68 drops the names of keyword arguments and passes them by position.
        f"by_name = njit(lambda x, args: {call})",
        "def adapter(x, out, pointer):",
        "    args = box_at(pointer, box_type).args" if args else "    args = 0",
        "    try:",
        *transforming,
        f"        returned = {'by_name(x, args)' if by_keyword else call}",
        f"        value = np.float64({number})",
        "        if not value > -np.inf: return value",
        *(
            f"        out[{s.begin}:{s.end}] = np.asarray(returned[1][{s.name!r}]).ravel()"
            for s in by_products
        ),
        "    except Exception:",
        "        value = np.nan",
        "    return value",
    ]
    names = {"np": np, "njit": numba.njit, "function": function, "transform": transform, "box_at": _box_at}
    names["box_type"] = _Box([("args", args_type)])
    exec("\n".join(lines), names)
    adapter: Any = numba.cfunc(_ADAPTER)(names["adapter"])  # It would swallow exceptions, but none gets out.
    address = _Address(adapter.address)
    address.owner = adapter
    return address


def _evaluate_rows(density: Any, args: Any, x: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(x)):
        values[row] = density(x[row], out[row], args)


@cache
def _loop(function: Callable[..., Any], *argument_types: Any) -> Any:
    """`function`, compiled for an adapter. One type for them all lets the disk cache find it again."""
    loop = compiled(_nrt=False)(function)
    loop.compile((_Address._numba_type_, _POINTER, *argument_types))
    loop.disable_compile()
    return loop


class Jitted:
    """A density's adapter, and the compiled loops that call it. Threads may share one."""

    def __init__(self, density: Density) -> None:
        args = tuple(numba.typed.List(arg) if isinstance(arg, list) else arg for arg in density.args)
        self._density, self._watch = replace(density, args=args), ScratchWatch(density.args)
        self._by_products: tuple[Slot, ...] | None = None
        self._box = (*args, *density.fixed.values(), 0)  # Never empty.
        self._cost = np.inf  # Seconds a row. The compiled loop cannot look at the clock.
        self._loops: dict[Callable[..., Any], Any] = {}

    def _ready(self, function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
        if function not in self._loops:
            density, box_type = self._density, numba.typeof(self._box)
            self._loops[function] = (
                _loop(function, *map(numba.typeof, arguments)),
                _adapter(
                    density.function,
                    box_type,
                    density.slots,
                    density.by_keyword,
                    self._by_products,
                    tuple(density.fixed),
                    density.transform,
                ),
                _packer(box_type),
            )
        loop, adapter, pack = self._loops[function]
        # A box for each call: threads that shared one would fight over its reference counts.
        return partial(loop, adapter, pack(self._box), *arguments)

    def attempt(self, x: np.ndarray, strict: bool = False, seconds: float = PART_SECONDS) -> Part:
        """As `Density.attempt`. Calls are from Python, for its plain errors, until one is finite."""
        slots = self._by_products
        if slots is None or strict:
            with self._watch.turn:
                part = self._density.attempt(x[:1], strict)
            if slots is None and np.isfinite(part.values.log_density).any():
                self._by_products = slots_of(part.values)
            return part._replace(seconds=0.0)  # Most of it may have gone on compiling.
        x = x[: 1 + int(seconds / self._cost)]
        log_density, out = np.full(len(x), _PENDING), np.full((len(x), slots[-1].end if slots else 0), np.nan)
        loop = self._ready(_evaluate_rows, x.copy(), log_density, out)
        with self._watch.turn, numba_turn():
            began = perf_counter()
            self._density.running.begin(lambda: x[log_density == _PENDING][:1])
            loop()
            self._density.running.end()
            seconds = perf_counter() - began
            self._watch.saw(x, log_density)
        self._cost = (seconds + 1e-9) / len(x)
        undefined = x[np.isnan(log_density)]
        try:
            self.raise_unless_arithmetic(undefined)
        except Exception as error:
            return Part(Values(np.empty(0)), len(x) + len(undefined), 0.0, error)
        values = Values(log_density, {slot.name: slot.take(out) for slot in slots})
        return Part(values, len(x) + len(undefined), seconds)

    def raise_unless_arithmetic(self, x: np.ndarray) -> None:
        """The adapter turns every exception into NaN. Repeats from Python let the others out."""
        if len(x) == 0:
            return
        with self._watch.turn:
            part = self._density.attempt(x, seconds=np.inf)
        if part.error is not None:
            raise part.error
        if np.isfinite(part.values.log_density).any() and slots_of(part.values) != self._by_products:
            raise ValueError("The density must return the same by-products wherever it is above -inf.")

    def walk(
        self, proposal: Any, moves: np.ndarray, state: np.ndarray, candidates: np.ndarray, *rest: Any
    ) -> tuple[int, int]:
        """`kernel.walk`, from its `proposal` to its `scratch`. An `attempt` must come first."""
        size = self._density.slots[-1].end
        argument = np.empty(size)
        loop = self._ready(kernel.walk, proposal, moves, state, candidates, *rest, argument)
        with self._watch.turn, numba_turn():
            self._density.running.begin(lambda: argument[None])
            counts = loop()
            self._density.running.end()
            self._watch.saw(candidates[:, kernel.X : kernel.X + size], candidates[:, kernel.VALUE])
        return counts
