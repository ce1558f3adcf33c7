"""What an Array and its views share."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinmem import _core
from twinmem._core import InvalidPointer, Stream
from twinmem._streams import order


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

    def at(self, address: int, owner: object) -> NDArray[Any]:
        """A NumPy array over that memory, which keeps `owner` alive."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        opaque = dataclasses.replace(self, dtype=np.dtype((np.void, self.dtype.itemsize)))
        return np.asarray(_Memory(opaque.interface(address), owner)).view(self.dtype)


@dataclasses.dataclass
class _Memory:
    __array_interface__: dict[str, Any]
    owner: object


class Storage:
    """A block, until its array is released, and the stream that has its latest work."""

    def __init__(self, block: _core.Block, layout: Layout, label: str) -> None:
        self.layout = layout
        self.name = f"the array {label!r}" if label else f"the array of shape {layout.shape}"
        self._block: _core.Block | None = block
        self._last: Stream | None = None

    @property
    def block(self) -> _core.Block:
        if self._block is None:
            raise InvalidPointer(f"twinmem: {self.name} has been released")
        return self._block

    @property
    def released(self) -> bool:
        return self._block is None

    def release(self) -> None:
        self._block = self._last = None

    def order_before(self, stream: Stream | None) -> _core.Block:
        """Later work on the stream, or with none on the host, follows the block's."""
        block, last = self.block, self._last
        order(last, stream)
        if stream is None and self._last is last:
            self._last = None
        return block

    def use_on(self, stream: Stream | None) -> _core.Block:
        """The same, for work of twinmem's own, which what comes later must follow in turn."""
        block = self.order_before(stream)
        self._last = stream
        return block
