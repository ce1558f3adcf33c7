"""Refuses arrays whose values are not exactly the bytes that their strides describe."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twinmem._storage import Storage

# Each key is a property or a method of PyTorch's tensors.
_TENSOR_FLAGS = {
    "is_conj": "is a conjugate view, whose memory holds other values; pass its `resolve_conj()`",
    "is_neg": "is a negative view, whose memory holds other values; pass its `resolve_neg()`",
    "is_quantized": "is quantised, and its scale is not in its memory; pass its `dequantize()`",
    "is_nested": "is a nested tensor; pass each of its parts",
    "is_meta": "is a meta tensor, which has no memory",
    "requires_grad": "requires a gradient, and autograd cannot follow twinmem's writes; pass its `detach()`",
}


def require_no_mask(array: object) -> None:
    """Raises `TypeError` for a masked array of NumPy or PyTorch."""
    for module, name in (("numpy.ma", "MaskedArray"), ("torch.masked", "MaskedTensor")):
        if isinstance(array, getattr(sys.modules.get(module), name, ())):
            raise TypeError("is a masked array, whose mask would be left behind; pass its data and its mask")


def require_plain_tensor(array: object) -> None:
    """Raises `TypeError` for a PyTorch tensor that is not just strided memory."""
    if not hasattr(array, "is_conj"):
        return
    if (layout := str(getattr(array, "layout", "torch.strided"))) != "torch.strided":
        raise TypeError(f"has the layout {layout}, not that of a dense array; pass its `to_dense()`")
    for name, reason in _TENSOR_FLAGS.items():
        flag = getattr(array, name, False)
        if flag() if callable(flag) else flag:
            raise TypeError(reason)


def _member_bytes(dtype: np.dtype[Any]) -> int:
    """Returns how many bytes of an element belong to its members, which leaves out padding."""
    if dtype.subdtype is not None:
        return _member_bytes(dtype.base) * (dtype.itemsize // max(dtype.base.itemsize, 1))
    return dtype.itemsize if dtype.names is None else sum(_member_bytes(dtype[name]) for name in dtype.names)


def _aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns a dtype with the same members, laid out as in a C structure."""
    return np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)


def _underlying_dtypes(array: NDArray[Any]) -> Iterator[np.dtype[Any]]:
    if (storage := Storage.of_host_view(array)) is not None:
        yield storage.layout.dtype
    base = array.base
    while isinstance(base, np.ndarray):
        yield base.dtype
        base = base.base


def _records_in(dtype: np.dtype[Any]) -> Iterator[np.dtype[Any]]:
    """Yields the dtype if it is a record, and the records in its members and subarrays."""
    if (element := dtype.base).names is not None:
        yield element
        for name in element.names:
            yield from _records_in(element[name])


def require_whole_records(array: NDArray[Any]) -> None:
    """Raises `ValueError` for a view such as `cells[["rho", "energy"]]`, which has other members in its gaps."""
    dtype = array.dtype
    if dtype.names is None or (used := _member_bytes(dtype)) >= dtype.itemsize:
        return
    underlying = list(_underlying_dtypes(array))
    if records := [record for other in underlying for record in _records_in(other)]:
        hides_members = any(other.itemsize == dtype.itemsize and _member_bytes(other) > used for other in records)
    else:
        hides_members = bool(underlying) and dtype != _aligned(dtype)
    if hides_members:
        raise ValueError(
            f"views only the members {dtype.names} of its records, and the others would be overwritten; "
            "pass the whole records, or each member by itself"
        )
