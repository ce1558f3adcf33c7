"""Holds the state that an `Array` and its views share."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinmem import _core
from twinmem._core import Error, InvalidPointer, Stream
from twinmem._recording import this_thread


@dataclasses.dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # Strides are in bytes.
    dtype: np.dtype[Any]

    def interface(self, address: int) -> dict[str, Any]:
        """Returns NumPy's array interface, which is also most of CUDA's."""
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (address, False),
        }

    def numpy_view(
        self, address: int, block: _core.Block | None = None, storage: "Storage | None" = None
    ) -> NDArray[Any]:
        """Returns a NumPy array over the memory at `address`, which keeps `block` alive."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        opaque = dataclasses.replace(self, dtype=np.dtype((np.void, self.dtype.itemsize)))
        return np.asarray(_ArrayInterfaceOwner(opaque.interface(address), block, storage)).view(self.dtype)


@dataclasses.dataclass
class _ArrayInterfaceOwner:
    __array_interface__: dict[str, Any]
    block: _core.Block | None
    storage: "Storage | None"


class Storage:
    """Holds a block until its array is released, and the events that follow twinmem's pending work on it."""

    def __init__(self, block: _core.Block, layout: Layout, label: str) -> None:
        self.layout = layout
        self.name = f"the array {label!r}" if label else f"the array of shape {layout.shape}"
        self._block: _core.Block | None = block
        # The set has several events only if threads have queued work at once. Each change to it is one atomic call.
        self._events: set[_core.Event] = set()
        self._work_failed = False

    @staticmethod
    def of_host_view(array: NDArray[Any]) -> "Storage | None":
        """Returns the unreleased storage whose host side `array` views, if there is one."""
        base: object = array
        while isinstance(base, np.ndarray):
            base = base.base
        return (
            base.storage
            if isinstance(base, _ArrayInterfaceOwner) and base.storage and not base.storage.released
            else None
        )

    def live_block(self) -> _core.Block:
        if (block := self._block) is None:
            raise InvalidPointer(f"twinmem: {self.name} has been released")
        return block

    @property
    def released(self) -> bool:
        return self._block is None

    def release(self) -> None:
        self._block = None

    def order_before(self, stream: Stream | None, device: int | None = None) -> tuple[_core.Event, ...]:
        """Makes `stream`, or with no stream the host, wait for the pending work. Returns the events waited for."""
        if this_thread.recording is not None:
            this_thread.recording.order_before(self, stream)
            return ()
        events = tuple(self._events)
        if stream is None:
            self._wait_for(events)
        else:
            for event in events:
                _core.wait_event(event, stream, device)
        return events

    def _wait_for(self, events: Sequence[_core.Event]) -> None:
        # An event that follows a failed exchange raises for ever. A wait for the device raises only until that exchange
        # has been closed, after which the program may fill the array again.
        if self._work_failed:
            _core.synchronize()
            self._work_failed = False
        else:
            try:
                for event in events:
                    _core.wait_event(event, None)
            except Error:
                self._work_failed = True
                raise
        self._events.difference_update(events)


@contextlib.contextmanager
def ordered_access(storages: Sequence[Storage], stream: Stream | None) -> Iterator[None]:
    """Wraps a call that queues work on these blocks, so that the work follows earlier work and precedes later work."""
    awaited = [storage.order_before(stream) for storage in storages]
    yield
    if not storages or stream is None:
        return
    if this_thread.recording is not None:
        this_thread.recording.record_use(storages, stream)
    elif event := _core.record_event(stream):
        for storage, events in zip(storages, awaited, strict=True):
            storage._events.add(event)
            storage._events.difference_update(events)
