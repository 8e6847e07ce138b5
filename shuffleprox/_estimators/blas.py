"""Holds BLAS to one thread while any fit runs, and leaves the process as it was.

The products here are too small for BLAS's threads to pay, and they would change the rounding.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

_WAIT_SECONDS = 0.05  # between looks at whether another thread's limit has ended


def _is_per_thread(library: dict[str, str]) -> bool:
    return library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp"


@cache
def _libraries(is_per_thread: bool) -> ThreadpoolController:
    """Those whose limit belongs to the calling thread, or those whose limit is the process's."""
    blas = ThreadpoolController().select(user_api="blas")
    paths = [each["filepath"] for each in blas.info() if _is_per_thread(each) == is_per_thread]
    return blas.select(filepath=paths)


def _counts() -> list[int]:
    return [library.num_threads for library in _libraries(False).lib_controllers]


def _set_counts(counts: list[int]) -> bool:
    """False if another thread's limit is in force, as threadpoolctl then ignores this one."""
    for library, count in zip(_libraries(False).lib_controllers, counts, strict=True):
        library.set_num_threads(count)
    # Setting a count reserves BLAS for this thread, and only the end of a `with` frees it.
    with _libraries(False).limit():
        return _counts() == counts


class _SharedLimit:
    """Overlapping fits share one limit: the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._owed: list[int] | None = None  # the counts to put back
        self._timer: threading.Timer | None = None

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)
            before = _counts()
            if any(count > 1 for count in before) and _set_counts([1] * len(before)):
                self._owed = self._owed or before

    def release(self, holder: object = None) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self._holders or self._owed is None:
                return
            if max(_counts()) == 1 and _set_counts(self._owed):
                self._owed = None
                return
            # Someone's own limit began during the fit. At its end it will put back our 1.
            if self._timer is not None:
                self._timer.cancel()
            self._timer = threading.Timer(_WAIT_SECONDS, self.release)
            self._timer.daemon = True
            self._timer.start()

    def follow_forks(self) -> None:
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._release_all,
        )

    def _release_all(self) -> None:
        """A child process has none of its parent's other threads, and so none of their fits."""
        self._lock.release()
        self._holders, self._timer = set(), None
        self.release()


_shared = _SharedLimit()
if os.name == "posix":
    _shared.follow_forks()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    holder, own = object(), _libraries(True)
    try:
        _shared.hold(holder)
        with own.limit(limits=1) if len(own) else nullcontext():
            yield
    finally:
        _shared.release(holder)
