"""Exposes the device side of an `Array` to other libraries."""

import sys
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from twinmem import _core
from twinmem._core import InvalidPointer, Stream
from twinmem._storage import Storage
from twinmem._streams import as_stream, order_streams

if TYPE_CHECKING:
    from typing_extensions import CapsuleType

# The DLPack standard defines these device types, type codes and the stream number that asks for no ordering.
_CPU, _CUDA = 1, 2
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_UNORDERED = -1


class DeviceView:
    """Views the device side of an `Array`. Get one from `Array.device` or `Array.on_device`.

    Pass the view to `from_dlpack` or `asarray` of CuPy, PyTorch or JAX, or to a halo plan. Nothing is copied. The
    consumer's work follows the work that twinmem has queued for the array, and the memory lives as long as the
    consumer's array. On `cpu` and `sim` the device side is in host memory, so NumPy accepts it too.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._ended = False
        # A consumer of an array interface keeps only this view alive, so the view must keep the block alive.
        self._exported_block: _core.Block | None = None
        self._consumers: list[Stream] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the array's shape."""
        return self._storage.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """Returns the type of the array's elements."""
        return self._storage.layout.dtype

    @property
    def ptr(self) -> int:
        """Returns the address of the first element, for your own kernels. It does not wait for pending work."""
        return self._live_storage().live_block().device

    def __repr__(self) -> str:
        return f"<the device side of {self._storage.name}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_CUDA, self._live_storage().live_block().device_id) if _core.backend() == "cuda" else (_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> "CapsuleType":
        storage, dtype = self._live_storage(), self.dtype
        if dtype.kind not in _TYPE_CODES or not dtype.isnative or dtype.char in "gG":
            raise BufferError(f"twinmem: DLPack has no type for the {dtype} of {storage.name}")
        device = self.__dlpack_device__()
        if device[0] == _CPU:
            storage.order_before(None)
        elif stream != _UNORDERED:
            consumer = as_stream(stream or 0)
            storage.order_before(consumer, device[1])
            if self._consumers is not None and consumer is not None:
                self._consumers.append(consumer)
        strides = [stride // dtype.itemsize for stride in storage.layout.strides]
        exported = _core.export_dlpack(
            storage.live_block(), self.ptr, self.shape, strides, _TYPE_CODES[dtype.kind], 8 * dtype.itemsize, *device
        )
        return exported.__dlpack__(max_version=max_version, dl_device=dl_device, copy=copy)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if _core.backend() != "cuda":
            raise AttributeError(f"twinmem: the {_core.backend()} backend has no CUDA arrays")
        if not self.dtype.isnative:
            raise TypeError(f"twinmem: a GPU cannot read the byte order of the {self.dtype} of {self._storage.name}")
        # PyTorch ignores the interface's stream, so the host waits instead.
        return self._interface() | {"stream": None}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if _core.backend() == "cuda":
            raise AttributeError("twinmem: a GPU's memory has no NumPy interface")
        return self._interface()

    def __array__(self, dtype: object = None, copy: bool | None = None) -> NoReturn:
        """Raises `TypeError`. NumPy calls this only on a GPU, and would otherwise make an array of objects."""
        raise TypeError(f"twinmem: NumPy cannot read the device side of {self._storage.name}; use its `host`")

    def __jax_array__(self) -> object:
        """Converts through DLPack, because JAX would not keep the memory alive through CUDA's array interface."""
        return sys.modules["jax.numpy"].from_dlpack(self)

    def _interface(self) -> dict[str, Any]:
        self._exported_block = self._live_storage().live_block()
        self._storage.order_before(None)
        return self._storage.layout.interface(self.ptr)

    def _live_storage(self) -> Storage:
        if self._ended:
            raise InvalidPointer(f"twinmem: this view of {self._storage.name} ended with its `with` block")
        return self._storage


class TrackedView(DeviceView):
    """Views an array inside `on_device`, and records the streams of the libraries that import it."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._consumers = []
        self._device = storage.live_block().device_id

    def end(self, stream: Stream | None) -> None:
        """Ends the view, and makes `stream` wait for the consumers' streams, since the access covers only `stream`.

        An access with no stream already covers every stream.
        """
        self._ended = True
        if stream is not None:
            for consumer in self._consumers or ():
                order_streams(consumer, stream, self._device)
