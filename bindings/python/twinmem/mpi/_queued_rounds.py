"""Keeps the arrays of bound exchanges alive until their queued rounds have finished, without waiting for a peer."""

import atexit
import ctypes
import time
import weakref

from twinmem import _core


class QueuedRounds:
    """Tracks the rounds that one bound exchange has put on streams, and keeps alive the objects that they use."""

    def __init__(self, keep_alive: object) -> None:
        self._keep_alive, self._latest, self._recorded = keep_alive, _core.UncheckedEvent(), False
        drop_finished()
        _all.add(self)

    def add(self, stream: _core.Stream) -> None:
        """Records a round that has just been put on `stream`. Rounds run in order, so only the latest is kept."""
        self._recorded = self._latest.record(stream) or self._recorded

    def finished(self) -> bool:
        """Returns whether all rounds have finished. It does not block."""
        return not self._recorded or self._latest.done()

    def abandon(self) -> None:
        """Drops the objects of a closed exchange, at once if its rounds have finished, and otherwise later."""
        _abandoned.add(self)
        drop_finished()


_all: weakref.WeakSet[QueuedRounds] = weakref.WeakSet()
_abandoned: set[QueuedRounds] = set()


def drop_finished() -> None:
    """Drops the objects of abandoned exchanges whose rounds have finished."""
    _abandoned.difference_update([rounds for rounds in list(_abandoned) if rounds.finished()])


@atexit.register
def _finish_at_exit() -> None:
    """Gives queued rounds 3 seconds, so that twinmem's progress thread is out of MPI when mpi4py finalises it.

    The exit status is not known here, and a process that is failing must not wait for a peer for ever.
    """
    deadline = time.monotonic() + 3
    while (unfinished := [rounds for rounds in _all if not rounds.finished()]) and time.monotonic() < deadline:
        time.sleep(0.001)
    for rounds in unfinished:
        # MPI_Finalize completes these rounds after Python has ended, so their arrays must never be freed.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(rounds))
