"""An array with a host side and a device side."""

import contextlib
import enum
import math
import operator
import sys
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from twinmem import _core
from twinmem._choices import choice
from twinmem._core import Access, InvalidPointer, Kind, OutOfMemory, Side
from twinmem._device_view import DeviceView, TrackedView
from twinmem._meaning import require_no_mask, require_whole_records
from twinmem._storage import Layout, Storage, queuing
from twinmem._streams import StreamLike, as_stream

_Part: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = _Part | tuple[_Part, ...]


class _Order(enum.Enum):
    C = enum.auto()
    F = enum.auto()


def _require_plain_bytes(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject or dtype.itemsize == 0 or dtype.subdtype is not None:
        raise TypeError(
            f"twinmem: the dtype {dtype} is refused, since elements are plain bytes of a fixed size and no shape"
        )


def _dense(shape: SupportsIndex | Sequence[SupportsIndex], dtype: np.dtype[Any], order: _Order) -> Layout:
    extents = tuple(map(operator.index, np.atleast_1d(np.array(shape, dtype=object))))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"twinmem: the shape {extents} has a negative extent")
    if math.prod(max(extent, 1) for extent in extents) * dtype.itemsize > sys.maxsize:
        raise OutOfMemory(f"twinmem: the size of {extents} elements of {dtype} overflows")
    faster = (extents[axis + 1 :] if order is _Order.C else extents[:axis] for axis in range(len(extents)))
    return Layout(extents, tuple(dtype.itemsize * math.prod(part) for part in faster), dtype)


class Array:
    """Uninitialised memory on the host, and its mirror on the device. It is a context manager for `release`.

    `kind` is "pinned", "aligned", "device", "unified", "mapped", "host_only" or "system", by default the setting's.
    Raises `OutOfMemory` if there is no room. Work on it follows its earlier work, whatever the streams.
    """

    def __init__(
        self,
        shape: SupportsIndex | Sequence[SupportsIndex],
        dtype: DTypeLike = float,
        *,
        order: str = "C",
        kind: str | None = None,
        label: str = "",
        device: int | None = None,
    ) -> None:
        _require_plain_bytes(np.dtype(dtype))
        self._enter(_dense(shape, np.dtype(dtype), choice("order", order, _Order)), None, kind, label, device)

    def _enter(
        self, layout: Layout, adopted: NDArray[Any] | None, kind: str | None, label: str, device: int | None
    ) -> None:
        block = _core.Block(
            math.prod(layout.shape) * layout.dtype.itemsize,
            adopted,
            0 if adopted is None else adopted.ctypes.data,
            None if kind is None else choice("kind", kind, Kind),
            label,
            device,
        )
        self._storage = Storage(block, layout, label)
        self._label = label

    @property
    def shape(self) -> tuple[int, ...]:
        """Of either side."""
        return self._storage.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of its elements."""
        return self._storage.layout.dtype

    @property
    def nbytes(self) -> int:
        """The size of one side."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def label(self) -> str:
        """Its name in errors and in the report."""
        return self._label

    @property
    def host(self) -> NDArray[Any]:
        """The host side, with no copy. It waits for twinmem's pending work on this array."""
        self._storage.order_before(None)
        return self._host_now()

    @property
    def device(self) -> DeviceView:
        """The device side, with no copy."""
        self._require(Side.device)
        return DeviceView(self._storage)

    def to_device(self, stream: StreamLike = None, *, index: Index = ...) -> None:
        """Always copies: all of it, or `index=np.s_[1:-1, 0]`.

        With no stream it waits for the device, and is complete on return.
        """
        self._sync(Side.device, stream, index)

    def to_host(self, stream: StreamLike = None, *, index: Index = ...) -> None:
        """As `to_device`."""
        self._sync(Side.host, stream, index)

    @contextlib.contextmanager
    def on_host(self, access: str = "read_write") -> Iterator[NDArray[Any]]:
        """Tracked access: waits for conflicting work, and copies what is stale. "write" must overwrite it all."""
        how = choice("access", access, Access)
        self._require(Side.host).on_host(how)
        view = self._host_now()
        view.flags.writeable = how is not Access.read
        yield view

    @contextlib.contextmanager
    def on_device(self, access: str = "read_write", stream: StreamLike = None) -> Iterator[DeviceView]:
        """As `on_host`, on the device. It covers the `with` block's work on `stream`, or with none on any stream."""
        how, on = choice("access", access, Access), as_stream(stream)
        block = self._require(Side.device)
        with queuing([self._storage], on):
            opened = block.on_device(how, on)
        view = TrackedView(self._storage)
        try:
            yield view
        finally:
            try:
                with queuing([self._storage], on):
                    view.end(on)
            finally:
                opened.end()

    def mark_modified(self, side: str) -> None:
        """Tells tracked access of a write through `host` or `device`."""
        self._storage.live_block().mark_modified(choice("side", side, Side))

    def is_current(self, side: str) -> bool:
        """Whether a tracked access on that side would find nothing stale."""
        return self._storage.live_block().is_current(choice("side", side, Side))

    def release(self) -> None:
        """Any later use raises `InvalidPointer`. The memory goes when other libraries' arrays over it have gone too."""
        self._storage.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __repr__(self) -> str:
        released = ", released" if self._storage.released else ""
        return f"twinmem.Array({self.shape}, {self.dtype}, label={self.label!r}{released})"

    def __reduce__(self) -> str:
        raise TypeError(f"twinmem: {self._storage.name} cannot be pickled or copied; do that to its `host`")

    def _require(self, side: Side) -> _core.Block:
        block = self._storage.live_block()
        if block.kind is (Kind.device if side is Side.host else Kind.host_only):
            raise InvalidPointer(
                f"twinmem: {self._storage.name} is of the kind {block.kind.name}, and has no {side.name} side"
            )
        return block

    def _host_now(self) -> NDArray[Any]:
        block = self._require(Side.host)
        return self._storage.layout.at(block.host, block, self._storage)

    def _sync(self, to: Side, stream: StreamLike, index: Index) -> None:
        self._require(Side.device)
        block = self._require(Side.host)
        origin, shape, strides = block.host, self.shape, self._storage.layout.strides
        if index is not ...:
            parts = index if isinstance(index, tuple) else (index,)
            if not all(
                isinstance(part, int | np.integer | slice | EllipsisType | None) and not isinstance(part, bool)
                for part in parts
            ):
                raise TypeError(f"twinmem: the index {index!r} is not made of integers and slices")
            part = self._host_now()[parts if ... in parts else (*parts, ...)]
            origin, shape, strides = part.ctypes.data, part.shape, part.strides
        if 0 not in shape:
            on = as_stream(stream)
            with queuing([self._storage], on):
                _core.sync(to, origin, self.dtype.itemsize, shape, strides, on)


def adopt(array: NDArray[Any], *, kind: str | None = None, label: str = "", device: int | None = None) -> Array:
    """Gives a contiguous NumPy array a mirror, and keeps it alive. With `kind="pinned"` it is pinned in place.

    Raises `ValueError` if it is read-only, has gaps or views only some members of its records, `TypeError` if it is
    masked, and `InvalidPointer` if it overlaps a block.
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"twinmem: adopt takes a NumPy array, not {type(array).__name__}")
    _require_plain_bytes(array.dtype)
    name = repr(label) if label else f"an array of shape {array.shape}"
    try:
        require_no_mask(array)
        require_whole_records(array)
    except (TypeError, ValueError) as error:
        raise type(error)(f"twinmem: adopt: {name} {error}") from None
    if not array.flags.writeable:
        raise ValueError(f"twinmem: adopt: {name} is read-only, and to_host would write it")
    if not array.flags.forc:
        raise ValueError(f"twinmem: adopt: {name} is not contiguous; adopt the array that it is a view of")
    made = Array.__new__(Array)
    made._enter(
        _dense(array.shape, array.dtype, _Order.C if array.flags.c_contiguous else _Order.F), array, kind, label, device
    )
    return made
