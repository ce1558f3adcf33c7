"""Keeps objects alive until the queued work that uses them has finished, without waiting for a peer."""

import atexit
import ctypes
import gc
import time
import weakref

from twinmem import _core
from twinmem._recording import this_thread


class QueuedWork:
    """Tracks what one bound exchange, graph or call has put on streams, and keeps alive the objects that it uses."""

    def __init__(self, keep_alive: object) -> None:
        self._keep_alive, self._latest, self._recorded = keep_alive, _core.UncheckedEvent(), False
        drop_finished()
        _all.add(self)

    def add(self, stream: _core.Stream) -> None:
        """Records work that has just been put on `stream`. It follows the earlier work, so only the latest is kept."""
        self._recorded = self._latest.record(stream) or self._recorded

    def finished(self) -> bool:
        """Returns whether all the work has finished. It does not block."""
        return not self._recorded or self._latest.done()

    def abandon(self) -> None:
        """Drops the objects, at once if the work has finished, and otherwise later."""
        _abandoned.add(self)
        drop_finished()


_all: weakref.WeakSet[QueuedWork] = weakref.WeakSet()
_abandoned: set[QueuedWork] = set()


def drop_finished() -> None:
    """Drops the objects of abandoned work that has finished, except in a graph's function, which may free no array."""
    if _abandoned and this_thread.recording is None:
        _abandoned.difference_update([work for work in list(_abandoned) if work.finished()])


def _before_full_collection(phase: str, details: dict[str, int]) -> None:
    if phase == "start" and details["generation"] == 2:
        drop_finished()


gc.callbacks.append(_before_full_collection)


@atexit.register
def _finish_at_exit() -> None:
    """Gives queued work 3 seconds, so that twinmem's progress thread is out of MPI when mpi4py finalises it.

    The exit status is not known here, and a process that is failing must not wait for a peer for ever.
    """
    gc.callbacks.remove(_before_full_collection)
    deadline = time.monotonic() + 3
    while (unfinished := [work for work in _all if not work.finished()]) and time.monotonic() < deadline:
        time.sleep(0.001)
    for work in unfinished:
        # MPI_Finalize completes queued rounds after Python has ended, so their arrays must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(work))
