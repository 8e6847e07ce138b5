"""Side-by-side timing, and tables."""

import multiprocessing
import time
from collections.abc import Callable
from typing import Any

import numpy as np

TIME_LIMIT = 10.0


def race(*calls: Callable[[], Any], budget: float = 2.0) -> list[float]:
    """Median seconds, taking turns: at least 3 rounds unless they are slow, and at most 101."""
    times: list[list[float]] = [[] for _ in calls]
    spent = 0.0
    while len(times[0]) < 101 and (spent < budget or (len(times[0]) < 3 and spent < 10 * budget)):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
            spent += own[-1]
    return [float(np.median(own)) for own in times]


def attempt(call: Callable[[], Any], limit: float = TIME_LIMIT) -> tuple[Any, float] | None:
    """The result and its seconds, from a child process; None if it fails or outlasts the limit."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        start = time.perf_counter()
        try:
            sender.send((call(), time.perf_counter() - start))
        except Exception:
            sender.send(None)

    child = context.Process(target=work)
    child.start()
    result = receiver.recv() if receiver.poll(limit) else None
    child.kill()
    child.join()
    return result


def ms(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:#.3g}".rstrip(".")


def times(ratio: float | None) -> str:
    return "—" if ratio is None else f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|")


def summarise(ratios: list[float]) -> None:
    if ratios:
        mean = float(np.exp(np.mean(np.log(ratios))))
        print(f"\nGeometric mean {times(mean)}, worst {times(min(ratios))}.")
