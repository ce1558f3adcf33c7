"""Converts other libraries' streams to twinmem's."""

from typing import Protocol, TypeAlias

from twinmem import _core
from twinmem._core import Stream

_LEGACY = 1  # This is the value of cudaStreamLegacy.


class _CudaStream(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _CuPyStream(Protocol):
    @property
    def ptr(self) -> int: ...


class _TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


StreamLike: TypeAlias = Stream | _CudaStream | _CuPyStream | _TorchStream | int | None
"""A stream argument is a stream of twinmem, CuPy or PyTorch, a `cudaStream_t` as an integer, or `None`.

`None` means no stream: the call waits for the device, and is complete on return.
"""


def as_stream(given: StreamLike) -> Stream | None:
    if given is None or isinstance(given, Stream):
        return given
    if hasattr(given, "__cuda_stream__"):
        handle: object = given.__cuda_stream__()[1]
    else:
        handle = getattr(given, "cuda_stream", getattr(given, "ptr", given))
    if not isinstance(handle, int) or isinstance(handle, bool) or handle < 0 or hasattr(given, "__dlpack__"):
        raise TypeError(f"twinmem: {given!r} is not a stream of twinmem, CuPy or PyTorch, nor a handle")
    # To CuPy and PyTorch 0 is CUDA's default stream, but to twinmem it is no stream.
    if handle == 0:
        return _core.foreign_stream(_LEGACY, given) if _core.backend() == "cuda" else None
    return _core.foreign_stream(handle, given)


def order_streams(earlier: Stream, later: Stream, device: int | None = None) -> None:
    """Makes future work on `later` wait for the work that is on `earlier` so far."""
    if earlier.ptr != later.ptr and (event := _core.record_event(earlier, device)):
        _core.wait_event(event, later, device)
