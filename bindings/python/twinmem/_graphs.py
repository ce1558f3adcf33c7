"""Defines `Event` and `Graph`, the counterparts of CUDA's on every backend."""

import sys
from collections.abc import Callable

from twinmem import _core
from twinmem._queued_work import QueuedWork
from twinmem._recording import new_recording
from twinmem._storage import ordered_access
from twinmem._streams import StreamLike, as_stream


class Event:
    """Marks a point on a stream. An event that has never been recorded counts as complete.

    Inside a `Graph`, an event forks and joins streams. If the graph records the event, each launch records it again at
    the launch's end. If the graph only waits for the event, each launch waits for the event's latest record.
    """

    def __init__(self) -> None:
        self._native = _core.Event()

    def record(self, stream: StreamLike = None) -> None:
        """Records the event after the work that is on `stream` so far. With no stream, it waits for the device."""
        self._native.record(as_stream(stream))

    def done(self) -> bool:
        """Returns whether the work before the event has finished, without blocking.

        Raises `Error` if that work has failed, or inside a `Graph`.
        """
        return self._native.done()

    def wait(self) -> None:
        """Blocks until the work before the event has finished. Raises `Error` if it has failed, or inside a `Graph`."""
        self._native.wait()

    def order(self, stream: StreamLike) -> None:
        """Makes later work on `stream` wait for the event, without blocking. With no stream, the host waits."""
        self._native.order(as_stream(stream))


class Graph:
    """Calls `work` once, and records what it puts on `stream`, so that all of it can be launched many times.

    The function takes no arguments. It may queue kernels of CuPy or PyTorch, syncs of pinned arrays, and rounds of
    bound exchanges, on `stream` or on a stream that has joined it through an `Event`. Its other code runs only once.
    On the `cpu` backend, the graph instead calls the function at each launch.

    Calls that cannot be replayed raise `Error` in the function, such as waits, `Array.host` and plain exchanges. An
    exception from the function reaches the caller, and the stream stays usable.

    The graph keeps the function alive until its last launch has finished, and with it the arrays and the bound
    exchanges of twinmem's calls there. One thread uses a graph at a time.
    """

    _launches: QueuedWork | None = None

    def __init__(self, stream: StreamLike, work: Callable[[], object]) -> None:
        if not callable(work):
            raise TypeError(f"twinmem: the work of a Graph is a {type(work).__name__}, not a function")
        with new_recording() as recording:
            self._native = _core.Graph(as_stream(stream), work)
        self._storages = recording.live_storages()
        self._launches = QueuedWork((work, self._storages, recording.keep_alive))

    def launch(self, stream: StreamLike = None) -> None:
        """Queues the recorded work on `stream`, which is any stream of the graph's device, after the previous launch.

        The launch runs in order with twinmem's other calls on each `Array` that it uses. With no stream, it follows all
        device work, and is complete on return. Raises `InvalidPointer` if such an array has been released, and `Error`
        if a bound exchange has failed or has been closed.
        """
        on = as_stream(stream)
        for storage in self._storages:
            storage.live_block()
        with ordered_access(self._storages, on):
            self._native.launch(on)
            if on is not None and self._launches is not None:
                self._launches.add(on)

    def __reduce__(self) -> str:
        raise TypeError("twinmem: a Graph cannot be pickled or copied")

    def __del__(self) -> None:
        if self._launches is not None:
            self._native.close()
            if not sys.is_finalizing():
                self._launches.abandon()
