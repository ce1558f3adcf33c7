"""What an Array and its views share."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinmem import _core
from twinmem._core import Error, InvalidPointer, Stream


@dataclasses.dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]

    def interface(self, address: int) -> dict[str, Any]:
        """NumPy's array interface, which is also most of CUDA's."""
        return {
            "version": 3,
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (address, False),
        }

    def at(self, address: int, block: _core.Block | None = None, storage: "Storage | None" = None) -> NDArray[Any]:
        """A NumPy array over that memory, which keeps the block alive."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        opaque = dataclasses.replace(self, dtype=np.dtype((np.void, self.dtype.itemsize)))
        return np.asarray(_Memory(opaque.interface(address), block, storage)).view(self.dtype)


@dataclasses.dataclass
class _Memory:
    __array_interface__: dict[str, Any]
    block: _core.Block | None
    storage: "Storage | None"


class Storage:
    """A block, until its array is released, and the points behind twinmem's pending work on it."""

    def __init__(self, block: _core.Block, layout: Layout, label: str) -> None:
        self.layout = layout
        self.name = f"the array {label!r}" if label else f"the array of shape {layout.shape}"
        self._block: _core.Block | None = block
        # There is more than one only where threads have queued work at once. Each change is one atomic call.
        self._marks: set[_core.Mark] = set()
        self._work_failed = False

    @staticmethod
    def under(array: NDArray[Any]) -> "Storage | None":
        """The live one whose host side the array is a view of."""
        base: object = array
        while isinstance(base, np.ndarray):
            base = base.base
        return base.storage if isinstance(base, _Memory) and base.storage and not base.storage.released else None

    def live_block(self) -> _core.Block:
        if (block := self._block) is None:
            raise InvalidPointer(f"twinmem: {self.name} has been released")
        return block

    @property
    def released(self) -> bool:
        return self._block is None

    def release(self) -> None:
        self._block = None

    def order_before(self, stream: Stream | None, device: int | None = None) -> tuple[_core.Mark, ...]:
        """Later work on the stream, or with none on the host, follows the marks that this gives."""
        marks = tuple(self._marks)
        if stream is None:
            self._wait_for(marks)
        else:
            for mark in marks:
                _core.follow(mark, stream, device)
        return marks

    def _wait_for(self, marks: Sequence[_core.Mark]) -> None:
        # A mark behind a failed exchange raises for ever. A wait for the device raises only until that exchange has
        # been closed, after which the program may fill the array again.
        if self._work_failed:
            _core.synchronize()
            self._work_failed = False
        else:
            try:
                for mark in marks:
                    _core.follow(mark, None)
            except Error:
                self._work_failed = True
                raise
        self._marks.difference_update(marks)


@contextlib.contextmanager
def queuing(storages: Sequence[Storage], stream: Stream | None) -> Iterator[None]:
    """Around twinmem's own work, which follows earlier work on these blocks, and which later work will follow."""
    followed = [storage.order_before(stream) for storage in storages]
    yield
    if storages and stream is not None and (mark := _core.mark(stream)):
        for storage, marks in zip(storages, followed, strict=True):
            storage._marks.add(mark)
            storage._marks.difference_update(marks)
