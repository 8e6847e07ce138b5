"""Refuses what cannot fit in memory, before the system kills the process for trying."""

from functools import cache

import psutil


@cache
def total_memory() -> float:
    """In bytes."""
    return float(psutil.virtual_memory().total)


def check_memory(n_values: float, what: str, advice: str) -> None:
    """`what` needs that many float64 values."""
    if 8 * n_values > total_memory():
        raise MemoryError(
            f"{what} needs {8 * n_values / 1e9:,.1f} GB, and this machine has "
            f"{total_memory() / 1e9:,.1f} GB. {advice}."
        )
