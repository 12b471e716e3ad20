"""Refuse, before it is allocated, whatever would not fit in this machine's memory."""

from contextlib import suppress
from functools import cache
from pathlib import Path

# Where a container finds its own limit, under cgroups 2 and 1. psutil reports the host's memory there.
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
ALWAYS_FITS = 2**26  # Less than the imports take. Most calls ask for no more, and need not import psutil.


def require_memory(size: int, what: str, cure: str) -> None:
    """Raise ValueError if `size` bytes are over half of the memory. The rest is for copies and neighbours."""
    if size > ALWAYS_FITS and size > machine_memory() // 2:
        raise ValueError(
            f"{what} would take {_gibibytes(size)}, and this machine has {_gibibytes(machine_memory())}. "
            f"The limit is half of that. {cure}"
        )


@cache
def machine_memory() -> int:
    """In bytes: the machine's, or its container's if that is less."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _gibibytes(size: int) -> str:
    return f"{size / 2**30:.2g} GiB" if size < 10 * 2**30 else f"{(size + 2**29) // 2**30:,} GiB"
