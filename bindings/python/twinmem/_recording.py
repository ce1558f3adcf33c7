"""Collects what a graph's function uses while the graph records it."""

import contextlib
import gc
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from twinmem import _core
from twinmem._core import Error, Stream

if TYPE_CHECKING:
    from twinmem._storage import Storage


class Recording:
    """Holds the arrays and the bound exchanges that one graph's function has used so far."""

    def __init__(self) -> None:
        self.keep_alive: set[object] = set()
        # Each event follows the array's latest use in the graph. The keys are weak, so that an array which is local to
        # the function is released there, and the graph can reuse its memory.
        self._latest_uses: weakref.WeakKeyDictionary[Storage, _core.Event | None] = weakref.WeakKeyDictionary()

    def order_before(self, storage: "Storage", stream: Stream | None) -> None:
        """Makes `stream` wait for the graph's earlier uses of the array."""
        if stream is None or not _core.is_capturing(stream):
            raise Error(
                f"twinmem: a Graph cannot replay a use of {storage.name} on the host, with no stream, or on a stream "
                "that has not joined the graph; do it outside the graph's work"
            )
        if (event := self._latest_uses.setdefault(storage, None)) is not None:
            event.order(stream)

    def record_use(self, storages: Sequence["Storage"], stream: Stream) -> None:
        """Records that the graph has just put work for these arrays on `stream`."""
        event = _core.Event()
        event.record(stream)
        self._latest_uses.update(dict.fromkeys(storages, event))

    def live_storages(self) -> list["Storage"]:
        """Returns the arrays that the function has used, and has not released."""
        return [storage for storage in self._latest_uses if not storage.released]


class _Thread(threading.local):
    recording: Recording | None = None


this_thread = _Thread()


@contextlib.contextmanager
def new_recording() -> Iterator[Recording]:
    """Gives this thread a recording. The garbage collector pauses, since freeing an older array spoils the graph."""
    outer, collects = this_thread.recording, gc.isenabled()
    gc.disable()
    this_thread.recording = recording = Recording()
    try:
        yield recording
    finally:
        this_thread.recording = outer
        if collects:
            gc.enable()
