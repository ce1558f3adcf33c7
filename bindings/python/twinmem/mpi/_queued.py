"""Keeps the arrays of bound exchanges alive until their queued runs are over, without waiting for a peer."""

import atexit
import ctypes
import time
import weakref

from twinmem import _core


class QueuedRuns:
    """The runs that one bound exchange has put on streams, and the objects that they use."""

    def __init__(self, used: object) -> None:
        self._used, self._latest, self._recorded = used, _core.Progress(), False
        drop_finished()
        _all.add(self)

    def add(self, stream: _core.Stream) -> None:
        """A run has just been put on the stream. Runs follow each other, so only the latest counts."""
        self._recorded = self._latest.record(stream) or self._recorded

    def over(self) -> bool:
        """Never blocks."""
        return not self._recorded or self._latest.done()

    def abandon(self) -> None:
        """The exchange has ended. Its objects are dropped now if its runs are over, and otherwise later."""
        _abandoned.add(self)
        drop_finished()


_all: weakref.WeakSet[QueuedRuns] = weakref.WeakSet()
_abandoned: set[QueuedRuns] = set()


def drop_finished() -> None:
    """Drops the objects of abandoned exchanges whose runs are over."""
    _abandoned.difference_update([runs for runs in list(_abandoned) if runs.over()])


@atexit.register
def _finish_at_exit() -> None:
    """Gives queued runs a few seconds, so that twinmem's thread is out of MPI when mpi4py finalises it.

    The exit status is not known here, and a process that is failing must not wait for a peer for ever.
    """
    deadline = time.monotonic() + 3
    while (unfinished := [runs for runs in _all if not runs.over()]) and time.monotonic() < deadline:
        time.sleep(0.001)
    for runs in unfinished:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runs))  # MPI_Finalize completes them after Python has ended
