"""Describes an array of any library as memory that twinmem may read or write."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from twinmem import _core
from twinmem._array import Array
from twinmem._array_checks import require_no_mask, require_plain_tensor, require_whole_records
from twinmem._core import Stream
from twinmem._device_view import DeviceView
from twinmem._storage import Layout, Storage, ordered_access
from twinmem._streams import as_stream, order_streams


@dataclasses.dataclass
class Operand:
    """Describes an array that an exchange or a reduction uses."""

    address: int
    layout: Layout
    owner: object  # The owner keeps the memory alive.
    on_host: bool = False
    storage: Storage | None = None  # Only twinmem's own arrays have a storage.
    producer: Stream | None = None  # Another library's array may have pending work on this stream.
    name: str = ""  # Errors call the array by this name.

    def address_range(self) -> range:
        if 0 in self.layout.shape:
            return range(0)
        reach = sum(
            (extent - 1) * stride for extent, stride in zip(self.layout.shape, self.layout.strides, strict=True)
        )
        return range(self.address, self.address + reach + self.layout.dtype.itemsize)

    def require_vector(self, dtype: type[np.generic], count: int) -> None:
        """Raises unless the array is a contiguous row of at least `count` numbers of `dtype`."""
        if self.layout.dtype != dtype:
            raise TypeError(f"twinmem: {self.name} has the dtype {self.layout.dtype}, not {np.dtype(dtype)}")
        size = math.prod(self.layout.shape)
        if len(self.layout.shape) > 1 or len(self.address_range()) != size * self.layout.dtype.itemsize:
            raise ValueError(f"twinmem: {self.name} is not a contiguous array of one dimension")
        if size < count:
            raise ValueError(f"twinmem: {self.name} has {size} element(s), but needs {count}")


def wait_for_producers(operands: Sequence[Operand], stream: Stream | None) -> None:
    for operand in operands:
        if operand.producer is not None and stream is not None:
            order_streams(operand.producer, stream)


def ordered_access_to(operands: Sequence[Operand], stream: Stream | None) -> contextlib.AbstractContextManager[None]:
    return ordered_access([operand.storage for operand in operands if operand.storage is not None], stream)


def _from_cuda(array: object, interface: dict[str, Any]) -> tuple[Operand, bool]:
    if _core.backend() != "cuda":
        raise ValueError(f"is on a GPU, but twinmem's backend is {_core.backend()}")
    if interface.get("mask") is not None:
        raise ValueError("has a mask")
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    names = [name for name, *_ in interface.get("descr") or ()]
    if any(names) and not all(names):
        raise ValueError("has gaps in its records, which may be other members; pass each member by itself")
    strides = interface.get("strides") or [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    address, read_only = interface["data"]
    return Operand(
        address, Layout(shape, tuple(strides), dtype), array, producer=as_stream(interface.get("stream"))
    ), read_only


def _describe(array: object) -> tuple[Operand, bool]:
    """Returns the array's description, and whether the array is read-only."""
    if isinstance(array, DeviceView):
        storage = array._live_storage()
        return Operand(array.ptr, storage.layout, storage.live_block(), storage=storage), False
    if isinstance(array, Array):
        raise TypeError("has two sides; pass its `device` or its `host`")
    require_no_mask(array)
    require_plain_tensor(array)
    if (interface := getattr(array, "__cuda_array_interface__", None)) is not None:
        return _from_cuda(array, interface)
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"is a {type(array).__name__}, not an array of NumPy, CuPy, PyTorch or twinmem")
    view = array if isinstance(array, np.ndarray) else np.from_dlpack(cast(Any, array), copy=False)
    require_whole_records(view)
    layout = Layout(view.shape, view.strides, view.dtype)
    return Operand(
        view.ctypes.data, layout, view, on_host=True, storage=Storage.of_host_view(view)
    ), not view.flags.writeable


def _require_distinct_elements(layout: Layout) -> None:
    covered = layout.dtype.itemsize
    for stride, extent in sorted(zip(layout.strides, layout.shape, strict=True)):
        if extent == 1:
            continue
        if stride < 0 or stride % layout.dtype.itemsize != 0:
            raise ValueError("goes backwards, or by part of an element")
        if stride < covered:
            raise ValueError("overlaps itself")
        covered += stride * (extent - 1)


def operand_of(name: str, array: object, *, writes: bool = True) -> Operand:
    """Describes an array for a call. Raises `TypeError` or `ValueError`, whose message calls the array `name`."""
    try:
        operand, read_only = _describe(array)
        if read_only and writes:
            raise ValueError("is read-only")
        if operand.layout.dtype.hasobject:
            raise TypeError("holds Python objects")
        if 0 not in operand.layout.shape:
            _require_distinct_elements(operand.layout)
    except (TypeError, ValueError, BufferError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"twinmem: {name} {error}") from None
    operand.name = name
    return operand


def overlap(a: Operand, b: Operand) -> bool:
    first, second = a.address_range(), b.address_range()
    # NumPy only does arithmetic on these addresses, which may be a GPU's.
    return max(first.start, second.start) < min(first.stop, second.stop) and np.shares_memory(
        a.layout.numpy_view(first.start), b.layout.numpy_view(second.start)
    )


def require_no_overlap(operands: Sequence[Operand]) -> None:
    """Raises `ValueError` if two arrays share an element. The sweep by address keeps thousands of patches cheap."""
    if len(operands) < 2:
        return
    reaching: list[tuple[int, Operand]] = []
    for operand in sorted(operands, key=lambda each: each.address):
        reaching = [(end, other) for end, other in reaching if end > operand.address]
        for _, other in reaching:
            if overlap(other, operand):
                raise ValueError(f"twinmem: {other.name} and {operand.name} overlap")
        reaching.append((operand.address_range().stop, operand))
