"""Defines `Array`, which has a host side and a device side, and `adopt`."""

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
from twinmem._array_checks import require_no_mask, require_whole_records
from twinmem._core import Access, InvalidPointer, Kind, OutOfMemory, Side
from twinmem._device_view import DeviceView, TrackedView
from twinmem._options import parse_option
from twinmem._queued_work import drop_finished
from twinmem._storage import Layout, Storage, ordered_access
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


def _dense_layout(shape: SupportsIndex | Sequence[SupportsIndex], dtype: np.dtype[Any], order: _Order) -> Layout:
    extents = tuple(map(operator.index, np.atleast_1d(np.array(shape, dtype=object))))
    if any(extent < 0 for extent in extents):
        raise ValueError(f"twinmem: the shape {extents} has a negative extent")
    if math.prod(max(extent, 1) for extent in extents) * dtype.itemsize > sys.maxsize:
        raise OutOfMemory(f"twinmem: the size of {extents} elements of {dtype} overflows")
    faster = (extents[axis + 1 :] if order is _Order.C else extents[:axis] for axis in range(len(extents)))
    return Layout(extents, tuple(dtype.itemsize * math.prod(part) for part in faster), dtype)


class Array:
    """Allocates uninitialised memory on the host, and its mirror on the device.

    `shape`, `dtype` and `order` ("C" or "F") have NumPy's meanings. `kind` is "pinned", "aligned", "device", "unified",
    "mapped", "host_only" or "system", and defaults to the setting `TWINMEM_KIND`. `label` names the array in errors and
    in the report. `device` defaults to the current device. Raises `OutOfMemory` if there is no room, and `TypeError`
    for a dtype that holds Python objects.

    twinmem's calls on an array run in order, whatever their streams. The end of a `with` block calls `release`.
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
        self._register(
            _dense_layout(shape, np.dtype(dtype), parse_option("order", order, _Order)), None, kind, label, device
        )

    def _register(
        self, layout: Layout, adopted: NDArray[Any] | None, kind: str | None, label: str, device: int | None
    ) -> None:
        drop_finished()
        block = _core.Block(
            math.prod(layout.shape) * layout.dtype.itemsize,
            adopted,
            0 if adopted is None else adopted.ctypes.data,
            None if kind is None else parse_option("kind", kind, Kind),
            label,
            device,
        )
        self._storage = Storage(block, layout, label)
        self._label = label

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the shape, which is the same on both sides."""
        return self._storage.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Returns the type of the elements."""
        return self._storage.layout.dtype

    @property
    def nbytes(self) -> int:
        """Returns the size of one side in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def label(self) -> str:
        """Returns the array's name in errors and in the report."""
        return self._label

    @property
    def host(self) -> NDArray[Any]:
        """Returns a NumPy view of the host side, without copying.

        Blocks until twinmem's pending work on this array is complete. Raises `InvalidPointer` if there is no host side.
        """
        self._storage.order_before(None)
        return self._host_view()

    @property
    def device(self) -> DeviceView:
        """Returns a view of the device side, without copying or blocking. Raises `InvalidPointer` if there is none."""
        self._block_with_side(Side.device)
        return DeviceView(self._storage)

    def to_device(self, stream: StreamLike = None, *, index: Index = ...) -> None:
        """Copies the host side to the device, whether it has changed or not.

        `index` selects a part by integers and slices, as in `np.s_[1:-1, 0]`. The copy is queued on `stream`. With no
        stream, the call waits for the device and is complete on return. Raises `InvalidPointer` unless the array has
        both sides.
        """
        self._sync(Side.device, stream, index)

    def to_host(self, stream: StreamLike = None, *, index: Index = ...) -> None:
        """Copies the device side to the host, whether it has changed or not.

        `index` selects a part by integers and slices, as in `np.s_[1:-1, 0]`. The copy is queued on `stream`, and
        `host` waits for it. With no stream, the call waits for the device and is complete on return. Raises
        `InvalidPointer` unless the array has both sides.
        """
        self._sync(Side.host, stream, index)

    @contextlib.contextmanager
    def on_host(self, access: str = "read_write") -> Iterator[NDArray[Any]]:
        """Opens a tracked access on the host, and gives the `with` block a NumPy view.

        `access` is "read", "read_write", or "write" if you will overwrite every element. The call blocks for
        conflicting device work, and copies what is stale. Raises `InvalidPointer` if there is no host side.
        """
        mode = parse_option("access", access, Access)
        self._block_with_side(Side.host).on_host(mode)
        view = self._host_view()
        view.flags.writeable = mode is not Access.read
        yield view

    @contextlib.contextmanager
    def on_device(self, access: str = "read_write", stream: StreamLike = None) -> Iterator[DeviceView]:
        """Opens a tracked access on the device, and gives the `with` block a `DeviceView`.

        `access` is "read", "read_write", or "write" if you will overwrite every element. Stale bytes are copied on
        `stream`, and the access covers the work that the block puts on that stream. With no stream, the call blocks
        until the array is ready, and the access covers work on any stream. Raises `InvalidPointer` if there is no
        device side.
        """
        mode, on = parse_option("access", access, Access), as_stream(stream)
        block = self._block_with_side(Side.device)
        with ordered_access([self._storage], on):
            guard = block.on_device(mode, on)
        view = TrackedView(self._storage)
        try:
            yield view
        finally:
            try:
                with ordered_access([self._storage], on):
                    view.end(on)
            finally:
                guard.end()

    def mark_modified(self, side: str) -> None:
        """Tells tracked access that you have written `side`, "host" or "device", through `host` or `device`.

        Raises `Error` if the other side has writes that have not been synced. It does not block.
        """
        self._storage.live_block().mark_modified(parse_option("side", side, Side))

    def is_current(self, side: str) -> bool:
        """Returns whether a tracked access on `side`, "host" or "device", would find nothing stale.

        It does not block.
        """
        return self._storage.live_block().is_current(parse_option("side", side, Side))

    def let_sides_differ(self) -> None:
        """Tells check mode that the two sides are meant to differ, so that it reports no forgotten sync."""
        self._storage.live_block().let_sides_differ()

    def release(self) -> None:
        """Releases the array, so that any later use raises `InvalidPointer`.

        The memory is freed once no array of another library views it.
        """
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

    def _block_with_side(self, side: Side) -> _core.Block:
        block = self._storage.live_block()
        if block.kind is (Kind.device if side is Side.host else Kind.host_only):
            raise InvalidPointer(
                f"twinmem: {self._storage.name} is of the kind {block.kind.name}, and has no {side.name} side"
            )
        return block

    def _host_view(self) -> NDArray[Any]:
        block = self._block_with_side(Side.host)
        return self._storage.layout.numpy_view(block.host, block, self._storage)

    def _sync(self, to: Side, stream: StreamLike, index: Index) -> None:
        self._block_with_side(Side.device)
        block = self._block_with_side(Side.host)
        origin, shape, strides = block.host, self.shape, self._storage.layout.strides
        if index is not ...:
            parts = index if isinstance(index, tuple) else (index,)
            if not all(
                isinstance(part, int | np.integer | slice | EllipsisType | None) and not isinstance(part, bool)
                for part in parts
            ):
                raise TypeError(f"twinmem: the index {index!r} is not made of integers and slices")
            part = self._host_view()[parts if ... in parts else (*parts, ...)]
            origin, shape, strides = part.ctypes.data, part.shape, part.strides
        if 0 not in shape:
            on = as_stream(stream)
            with ordered_access([self._storage], on):
                _core.sync(to, origin, self.dtype.itemsize, shape, strides, on)


def adopt(array: NDArray[Any], *, kind: str | None = None, label: str = "", device: int | None = None) -> Array:
    """Gives the contiguous NumPy `array` a mirror, and returns an `Array` that keeps it alive. Nothing is copied.

    With `kind="pinned"`, the memory is pinned in place. `label` names the array in errors and in the report. `device`
    defaults to the current device.

    Raises `ValueError` if the array is read-only, has gaps or views only some members of its records, `TypeError` if it
    is masked, and `InvalidPointer` if it overlaps a block.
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
    result = Array.__new__(Array)
    result._register(
        _dense_layout(array.shape, array.dtype, _Order.C if array.flags.c_contiguous else _Order.F),
        array,
        kind,
        label,
        device,
    )
    return result
