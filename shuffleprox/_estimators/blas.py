"""Holds BLAS to one thread while any fit runs, and leaves the process as it was.

The products here are too small for BLAS's threads to pay, and they would change the rounding.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

_WAIT_SECONDS = 0.05  # between looks at whether another thread's limit has ended


def _is_per_thread(library: dict[str, str]) -> bool:
    return library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp"


@cache
def _libraries(is_per_thread: bool) -> ThreadpoolController:
    """Those whose limit belongs to the calling thread, or those whose limit is the process's."""
    blas = ThreadpoolController().select(user_api="blas")
    paths = [each["filepath"] for each in blas.info() if _is_per_thread(each) == is_per_thread]
    return blas.select(filepath=paths)


@cache
def _no_libraries() -> ThreadpoolController:
    return _libraries(False).select(filepath=[])


def _set_count(library: LibController, count: int) -> bool:
    """False if another thread's limit is in force, as threadpoolctl then ignores this one."""
    library.set_num_threads(count)
    # That reserves OpenBLAS for this thread, until a `with` ends. This one changes no count.
    with _no_libraries().limit():
        return library.num_threads == count


class _SharedLimit:
    """Overlapping fits share one limit: the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: set[object] = set()
        self._owed: dict[LibController, int] = {}  # the counts to put back
        self._timer: threading.Timer | None = None

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)
            for library in _libraries(False).lib_controllers:
                if (count := library.num_threads) > 1 and _set_count(library, 1):
                    self._owed.setdefault(library, count)

    def release(self, holder: object = None) -> None:
        with self._lock:
            self._holders.discard(holder)
            if self._holders:
                return
            for library, count in list(self._owed.items()):
                if library.num_threads == 1 and _set_count(library, count):
                    del self._owed[library]
            if self._timer is not None:
                self._timer.cancel()
            if self._owed:  # someone's own limit began during the fit, and will put back our 1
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
